import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import IN_GUEST


def pytest_collection_modifyitems(config, items):
    unsafe = [item for item in items if item.get_closest_marker("whole_system") and not IN_GUEST]
    config.hook.pytest_deselected(items=unsafe)
    items[:] = [item for item in items if item not in unsafe]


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
