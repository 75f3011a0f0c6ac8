"""Builds the Tokio workloads in each way that is tested, once per version of their source."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = HERE.parents[2] / ".cache/tokio"
# The folder of the manifest, the binary, and the arguments of `cargo rustc`. Generic code is
# compiled in the last crate, so builds differ only there and share their dependencies.
BUILDS = {
    "release": (".", "workloads", []),
    "lines": (".", "workloads", ["--", "-Cdebuginfo=2", "-Cstrip=none"]),
    "lto": (".", "workloads", ["--", "-Clto=fat", "-Ccodegen-units=1"]),
    "old": ("old", "workloads", []),
    "server": (".", "server", ["--features=axum"]),
}
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", CACHE / "target"))
ENVIRONMENT = {**os.environ, "CARGO_TARGET_DIR": str(TARGET), "RUSTFLAGS": "-Cembed-bitcode=yes"}


def program(build: str) -> Path:
    """One of BUILDS, or "stripped", which is the LTO build without its symbols."""
    sources = sorted([*HERE.rglob("*.rs"), *HERE.rglob("Cargo.*"), HERE / "build.py"])
    version = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    folder, name, arguments = BUILDS["lto" if build == "stripped" else build]
    built = CACHE / version[:12] / build / name
    if built.exists():
        return built
    built.parent.mkdir(parents=True, exist_ok=True)
    unfinished = built.with_suffix(".part")
    if build == "stripped":
        subprocess.run(["strip", "-o", unfinished, program("lto")], check=True)
    else:
        command = ["cargo", "rustc", "--release", "--locked", "--quiet", "--bin", name, *arguments]
        subprocess.run(command, cwd=HERE / folder, env=ENVIRONMENT, check=True)
        shutil.copy(TARGET / "release" / name, unfinished)
    return unfinished.rename(built)


if __name__ == "__main__":
    for name in [*BUILDS, "stripped"]:
        print(program(name))
