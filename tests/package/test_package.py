"""Each way of installing gives a whywait that works away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
AS_ROOT = ["sudo"] if os.geteuid() else []
TASKS = """
import asyncio
async def main():
    await asyncio.create_task(asyncio.sleep(0.2), name="napper")
asyncio.run(main())
"""


def output(*command, **options):
    return subprocess.check_output([str(word) for word in command], text=True, **options)


@pytest.fixture(scope="module")
def from_clone(tmp_path_factory):
    root = tmp_path_factory.mktemp("installed")
    # After the README's `sudo meson install`, this belongs to root.
    (ROOT / "build/meson-logs/install-log.txt").unlink(missing_ok=True)
    output("meson", "install", "-C", ROOT / "build", "--no-rebuild", "--destdir", root)
    return root / "usr/local"


@pytest.fixture(scope="module")
def from_release(tmp_path_factory):
    """The .deb is built from the tarball, and here with no network."""
    out = tmp_path_factory.mktemp("release")
    output("unshare", "--net", "--map-current-user", ROOT / "packaging/release", out)
    (deb,) = out.glob("*.deb")
    assert "libbpf" in output("dpkg-deb", "--field", deb, "Depends")
    output(*AS_ROOT, "dpkg", "--dry-run", "--install", deb)
    output("dpkg-deb", "--extract", deb, out / "root")
    return out / "root/usr"


@pytest.fixture(params=["from_clone", "from_release"])
def prefix(request):
    return request.getfixturevalue(request.param)


def test_it_records_an_async_program_and_serves_it(prefix, tmp_path):
    whywait = prefix / "bin/whywait"
    if os.environ.get("WHYWAIT_BPF_REFUSED"):
        shutil.copy(ROOT / "tests/cli/format1.db", tmp_path / "trace.db")
    else:
        output(*AS_ROOT, whywait, "record", "--", sys.executable, "-c", TASKS, cwd=tmp_path)
    command = [whywait, "serve", "--no-open", "trace.db"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = urllib.parse.urlsplit(server.stdout.readline().strip())
            get = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
            assert b"app.js" in get(url.geturl()).read()
            graph = json.load(get(url._replace(path=url.path + "api/graph").geturl()))
        finally:
            server.terminate()
    assert "napper" in {node["name"] for node in graph["boxes"]}


def test_it_opens_a_trace_of_format_1(prefix, tmp_path):
    trace = shutil.copy(ROOT / "tests/cli/format1.db", tmp_path)
    assert "napper" in output(prefix / "bin/whywait", "report", trace, cwd=tmp_path)


def test_the_header_compiles_by_itself(prefix, tmp_path):
    command = ["cc", "-xc", "-fsyntax-only", "-Werror", "-H", "-I", prefix / "include", "-"]
    used = output(*command, input="#include <whywait.h>", stderr=subprocess.STDOUT, cwd=tmp_path)
    assert str(prefix / "include/whywait.h") in used


def commands_of(prefix):
    return re.findall(r"^  ([a-z]+) +[A-Z]", output(prefix / "bin/whywait", "--help"), re.M)


def test_the_man_page_has_every_command_and_flag(prefix):
    (source,) = (prefix / "share/man/man1").iterdir()
    shown = subprocess.run(
        ["man", "--warnings", "--nh", "--local-file", source],
        env=os.environ | {"MANWIDTH": "200", "LC_ALL": "C.UTF-8"},
        capture_output=True,
        text=True,
    )
    assert shown.stderr == ""
    assert {"record", "whatif", "experiment"} <= set(commands_of(prefix))
    for command in commands_of(prefix):
        assert f"whywait {command} " in shown.stdout
        for flag in re.findall(r"--[a-z-]+", output(prefix / "bin/whywait", command, "--help")):
            assert flag in shown.stdout


CASES = [
    (["re"], "requests"),
    (["record", "--inj"], "--inject-delay"),
    (["export", "-f", ""], "html"),
]


@pytest.mark.parametrize(("typed", "offered"), CASES)
def test_bash_completes(prefix, typed, offered):
    script = """source "$1"; COMP_WORDS=("${@:2}") COMP_CWORD=$(($# - 2))
                _whywait; echo "${COMPREPLY[@]}" """
    file = prefix / "share/bash-completion/completions/whywait"
    words = [prefix / "bin/whywait", *typed]
    assert offered in output("bash", "-c", script, "bash", file, *words).split()


@pytest.mark.parametrize(("typed", "offered"), CASES)
def test_zsh_completes(prefix, typed, offered):
    script = """compadd() { print -l -- $@ }; _describe() { print -l -- ${${(P)2}%%:*} }
                fpath=($1); autoload _whywait; words=("${@:2}") CURRENT=$(($# - 1)) PREFIX=$@[-1]
                _whywait"""
    words = [prefix / "bin/whywait", *typed]
    # Debian's zsh looks in the first under /usr/local, and in the second under /usr.
    name = {"local": "site-functions", "usr": "vendor-completions"}[prefix.name]
    folder = prefix / "share/zsh" / name
    assert offered in output("zsh", "-fc", script, "zsh", folder, *words).split()
