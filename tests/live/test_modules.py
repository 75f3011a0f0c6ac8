"""Programs that cannot read the modules which their environment names."""

import shutil

from harness import WHYWAIT, in_private_mounts, record, run

HIDDEN = in_private_mounts(
    "for f in /run/whywait /tmp/whywait-0; do [ ! -d $f ] || mount -t tmpfs none $f; done"
)
NODE = ["node", "-p", "6 * 7"]


def test_python_and_erlang_run_without_a_word(folder):
    python = "python3 -c 'import asyncio; print(asyncio.run(asyncio.sleep(0, 42)))'"
    erlang = """erl -noshell -eval 'io:format("42~n"), halt().'"""
    trace = record(folder / "hidden.db", *HIDDEN, "sh", "-c", f"({python}; {erlang}) 2>&1")
    assert trace.output == "42\n42\n"


def test_a_program_runs_without_the_counting_library(folder):
    trace = record(folder / "uncounted.db", *HIDDEN, "/bin/echo", "42", flags=["--locks", "all"])
    assert trace.output == "42\n"
    assert "did not load the counting library" in trace.errors


def test_node_is_told_to_do_without_when_the_command_changes_its_root(folder):
    trace = record(folder / "chroot.db", *HIDDEN, shutil.which("chroot"), "/", *NODE)
    assert trace.output == "42\n"


def test_otherwise_one_line_names_the_flag_that_lets_node_start(folder):
    failed = record(folder / "refused.db", *HIDDEN, *NODE, status=1)
    assert "if Node did not start, record with --no-modules" in failed.errors
    assert record(folder / "bare.db", *HIDDEN, *NODE, flags=["--no-modules"]).output == "42\n"


def test_with_no_modules_the_environment_is_untouched(folder):
    trace = record(folder / "untouched.db", "env", flags=["--no-modules"])
    assert trace.output == run("env").stdout
    refused = run(WHYWAIT, "record", "--no-modules", "--locks", "all", "true", cwd=folder)
    assert (refused.returncode, "forbids" in refused.stderr) == (125, True)
