"""Builds the Go workloads in each way that is tested, once per version of their source."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = HERE.parents[2] / ".cache/go"
ENVIRONMENT = {
    "GOCACHE": str(CACHE / "objects"),
    "GOPATH": str(CACHE / "path"),
    "GOFLAGS": "-buildvcs=false",
}
STRIPPED = "-ldflags=-s -w"
# The toolchain, and its arguments.
BUILDS = {
    "new": ("new", []),
    "old": ("old", []),
    "stripped": ("new", [STRIPPED]),
    # After an external linker, this one's table of functions has no section of its own.
    "old-stripped-pie": ("old", ["-buildmode=pie", STRIPPED]),
}


def toolchain(age: str) -> Path:
    """The distribution's `go`, or a current one, which tools/install.sh fetches if need be."""
    if age == "old":
        return min(Path("/usr/lib").glob("go-1.*/bin/go"))
    fetched = CACHE.with_name("go-toolchain") / "current/bin/go"
    return fetched if fetched.exists() else Path(shutil.which("go") or "go")


def program(name: str, build: str) -> Path:
    age, arguments = BUILDS[build]
    sources = sorted([*HERE.rglob("*.go"), HERE / "go.mod", Path(__file__)])
    version = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    built = CACHE / version[:12] / build / name
    if not built.exists():
        unfinished = built.with_suffix(".part")
        command = [str(toolchain(age)), "build", *arguments, "-o", str(unfinished), f"./{name}"]
        subprocess.run(command, cwd=HERE, env=os.environ | ENVIRONMENT, check=True)
        unfinished.rename(built)
    return built


if __name__ == "__main__":
    for build in ("new", "old", "stripped"):
        print(program("scenes", build), program("web", build), sep="\n")
    for build in ("new", "old-stripped-pie"):
        print(program("mixed", build))
