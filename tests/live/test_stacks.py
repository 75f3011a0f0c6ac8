"""Stacks are whole and named, however the program was built and whatever became of it."""

import shutil
from pathlib import Path

import pytest
from harness import SOURCES, WORKLOADS, in_sequence, record, succeed

SORTER = SOURCES / "sorter.c"
BUILDS = {
    "with_gcc": ["gcc"],
    "with_clang": ["clang"],
    "static": ["gcc", "-static"],
    "not_pie": ["gcc", "-no-pie"],
    "no_tables": ["gcc", "-fno-asynchronous-unwind-tables"],
    "plugin_a": ["gcc", "-shared", "-fPIC"],
    "plugin_b": ["gcc", "-shared", "-fPIC", "-Dcompare=weigh"],
}
COPIES = ["deleted", "overwritten", "linked_debug", "stripped"]


def line_of(function):
    lines = SORTER.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"// line of {function}"))


@pytest.fixture(scope="module")
def programs(folder):
    for name, compiler in BUILDS.items():
        succeed(*compiler, "-O2", "-g", "-fomit-frame-pointer", SORTER, "-o", folder / name)
    succeed("g++", "-O2", "-g", SOURCES / "shelf.cpp", "-o", folder / "in_cpp")
    succeed("rustc", "-g", SOURCES / "shelf.rs", "-o", folder / "in_rust")
    for name in COPIES:
        shutil.copy(folder / "with_gcc", folder / name)
    succeed("objcopy", "--only-keep-debug", "with_gcc", "apart.debug", cwd=folder)
    succeed("objcopy", "-S", "--add-gnu-debuglink=apart.debug", "linked_debug", cwd=folder)
    succeed("objcopy", "-S", "stripped", cwd=folder)


@pytest.fixture(scope="module")
def trace(folder, programs):
    alone = [name for name in [*BUILDS, *COPIES, "in_cpp", "in_rust"] if "plugin" not in name]
    commands = [
        *([f"./{name}"] for name in alone if name not in ("deleted", "overwritten")),
        [WORKLOADS / "plugins", "./plugin_a", "./plugin_b"],
        [WORKLOADS / "callers"],
        [WORKLOADS / "jit"],
        ["./deleted"],
        ["rm", "deleted"],
        ["./overwritten"],
        ["cp", "in_cpp", "overwritten"],
    ]
    trace = record(folder / "stacks.db", *in_sequence(*commands))
    Path(f"/tmp/perf-{trace.measured['jit.pid']}.map").unlink()
    return trace


def sleeping_frames(trace, name):
    (wait,) = (wait for wait in trace.waits(name) if wait.cause == "timer")
    return trace.frames(wait.stack_id)


@pytest.mark.parametrize(
    "name", [name for name in [*BUILDS, *COPIES] if "plugin" not in name and name != "stripped"]
)
def test_a_stack_is_whole_through_qsort_with_inlined_frames(trace, name):
    frames = sleeping_frames(trace, name)
    own = [(f.function, f.line, f.inlined) for f in frames if f.file == str(SORTER)]
    inlined = {"innermost": 1, "middle": 1, "compare": 0, "sort_numbers": 0, "main": 0}
    assert own == [(function, line_of(function), flag) for function, flag in inlined.items()]
    assert frames[-1].function == "_start"


def test_a_stripped_program_gets_addresses_and_no_wrong_names(trace):
    def own(name):
        frames = sleeping_frames(trace, name)
        return [frame for frame in frames if frame.module.endswith(name) and not frame.inlined]

    assert [f.address for f in own("stripped")] == [f.address for f in own("with_gcc")]
    assert {frame.function for frame in own("stripped")} == {None}


@pytest.mark.parametrize(("name", "callback"), [("plugin_a", "compare"), ("plugin_b", "weigh")])
def test_a_library_loaded_where_another_was_has_its_own_names(trace, name, callback):
    frames = sleeping_frames(trace, name)
    own = [frame.function for frame in frames if frame.module.endswith(name)]
    assert own == ["innermost", "middle", callback, "sort_numbers"]
    assert "run_plugin" in [frame.function for frame in frames]


@pytest.mark.parametrize(
    ("name", "site"),
    [
        ("in_cpp", "shop::Shelf<int>::restock (shelf.cpp:9)"),
        ("in_rust", "shelf::shop::Shelf::restock (shelf.rs:8)"),
    ],
)
def test_names_are_demangled(trace, name, site):
    assert [wait.site for wait in trace.waits(name) if wait.cause == "timer"] == [site]


def test_generated_code_is_named_by_its_perf_map(trace):
    functions = [frame.function for frame in sleeping_frames(trace, "jit")]
    assert functions[functions.index("called_back") :][1:3] == ["JS:*generated code.js:1", "main"]


def test_callers_at_the_same_depth_are_told_apart(trace):
    calls = [(trace.moment(k), k.split(".")[0]) for k in trace.measured if k.startswith("from_")]
    sleeps = [wait for wait in trace.waits("callers") if wait.cause == "timer"]
    stacks = {stack: trace.functions(stack) for stack in {wait.stack_id for wait in sleeps}}
    assert len(sleeps) > 50
    for wait in sleeps:
        _, caller = max(call for call in calls if call[0] < wait.start_ns)
        assert caller in stacks[wait.stack_id]
        assert stacks[wait.stack_id].count("descend") == 41


def test_programs_have_their_arguments_parents_and_statuses(trace):
    shell, child = trace.actor("sh"), trace.actor("cp")
    assert (child.command, child.exit_status) == ("cp in_cpp overwritten", 0)
    assert child.parent_id == shell.id
    assert shell.start_ns < child.start_ns < child.end_ns
