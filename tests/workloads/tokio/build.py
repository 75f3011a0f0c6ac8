"""Builds the Tokio workloads in each way that is tested, once per version of their source."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = HERE.parents[2] / ".cache/tokio"
FAT_LTO = ["--config", 'profile.release.lto="fat"', "--config", "profile.release.codegen-units=1"]
# The folder of the manifest, and cargo's arguments.
BUILDS = {
    "release": (".", []),
    # Generic code is compiled in the last crate, so that alone needs debug information.
    "lines": (".", ["--config", "profile.release.package.workloads.debug=2"]),
    "lto": (".", FAT_LTO),
    "old": ("old", []),
}


def program(build: str) -> Path:
    """A program that is named `workloads`. "stripped" is the LTO build without its symbols."""
    sources = sorted([*HERE.rglob("*.rs"), *HERE.rglob("Cargo.*"), Path(__file__)])
    version = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    built = CACHE / version[:12] / build / "workloads"
    if built.exists():
        return built
    built.parent.mkdir(parents=True, exist_ok=True)
    unfinished = built.with_suffix(".part")
    if build == "stripped":
        subprocess.run(["strip", "-o", unfinished, program("lto")], check=True)
    else:
        folder, arguments = BUILDS[build]
        target = Path(os.environ.get("CARGO_TARGET_DIR", CACHE / "target"))
        command = [
            "cargo",
            "build",
            *arguments,
            "--release",
            "--locked",
            "--quiet",
            "--target-dir",
            target,
        ]
        subprocess.run([str(word) for word in command], cwd=HERE / folder, check=True)
        shutil.copy(target / "release/workloads", unfinished)
    return unfinished.rename(built)


if __name__ == "__main__":
    for name in [*BUILDS, "stripped"]:
        print(program(name))
