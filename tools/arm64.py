"""Cross-compiles for arm64, against the packages that tests/guest/fetch-arm64 unpacks."""

import functools
import shlex
import subprocess
from pathlib import Path

from commands import succeeds

BUILD = Path("build-arm64").absolute()
TRIPLET = "aarch64-linux-gnu"
# The guest's root has Python, but no compiler, server or other runtime.
LIVE_TESTS = (
    "(test_paths.py or test_waits.py or test_locks.py or test_header.py"
    " or test_asyncio.py and (fan_out_over_sockets or await_stack)"
    " or delay_is_spent_while_it_is_held)"
    " and not (rust_s_locks or stripped_program or strict_builds)"
)


@functools.cache
def root() -> str:
    return subprocess.check_output(["tests/guest/fetch-arm64"], text=True).strip()


def emulator() -> list[str]:
    return ["qemu-aarch64", "-cpu", "cortex-a72", "-L", root()]


def cross_file() -> str:
    # The sysroot is part of the compiler, since the embedded libraries are built without c_args.
    sysroot = f"--sysroot={root()}"
    return f"""
[binaries]
c = {[f"{TRIPLET}-gcc", sysroot]}
cpp = {[f"{TRIPLET}-g++", sysroot]}
ar = '{TRIPLET}-ar'
strip = '{TRIPLET}-strip'
pkgconfig = 'pkg-config'
exe_wrapper = {emulator()}

[properties]
sys_root = '{root()}'
pkg_config_libdir = {[f"{root()}/usr/lib/{TRIPLET}/pkgconfig", f"{root()}/usr/share/pkgconfig"]}

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""


def configure() -> bool:
    if not succeeds("bash", "-ec", "source tools/install.sh; install_arm64_tools"):
        return False
    root()  # .cache/ may have been emptied since
    if (BUILD / "build.ninja").exists():
        return True
    BUILD.mkdir(exist_ok=True)
    description = BUILD / "cross.ini"
    description.write_text(cross_file())
    return succeeds("meson", "setup", "-Dwerror=true", "--cross-file", description, BUILD)


def emulated_build() -> Path:
    """A build folder whose whywait runs on this machine, under qemu-user."""
    whywait = BUILD / "emulated/whywait"
    whywait.parent.mkdir(exist_ok=True)
    command = shlex.join([*emulator(), str(BUILD / "whywait")])
    whywait.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    whywait.chmod(0o755)
    return whywait.parent
