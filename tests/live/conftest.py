import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import IN_GUEST


def is_left_out(item):
    variants = item.callspec.id.split("-") if hasattr(item, "callspec") else []
    unwanted = os.environ.get("WHYWAIT_WITHOUT_VARIANTS", "").split()
    unsafe = item.get_closest_marker("whole_system") and not IN_GUEST
    return unsafe or set(variants) & set(unwanted)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if is_left_out(item)])
    items[:] = [item for item in items if not is_left_out(item)]


@pytest.fixture(scope="session", autouse=True)
def as_plain_root():
    """Under sudo, whywait would run every workload as the invoking user."""
    for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER"):
        os.environ.pop(name, None)


@pytest.fixture(scope="module")
def folder():
    """On a disk, and open to other users, unlike pytest's own temporary folders."""
    path = Path(tempfile.mkdtemp(prefix="whywait-", dir="/var/tmp"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)
