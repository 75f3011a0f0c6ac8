"""--span: calls of a function as requests."""

import os
import runpy

import pytest
from harness import MS, SCALE, SOURCES, WHYWAIT, WORKLOADS, record, run, started, succeed
from servers import document, share

TICK_NS = 10 * MS * SCALE  # as in the workloads
NAMES = [
    "Cart::total",
    "shop::validate(const std::string &)",
    "pause_briefly()",
    "pause_by_pointer",
]


def span_flags(*names):
    return [word for name in names for word in ("--span", name)]


def calls(trace, name):
    return trace.rows("SELECT * FROM requests WHERE name = ? ORDER BY start_ns", name)


@pytest.fixture(scope="module")
def trace(folder):
    return record(folder / "spans.db", WORKLOADS / "spans", flags=span_flags(*NAMES))


def test_recursion_is_one_request_on_each_thread(trace):
    first, second = calls(trace, "shop::Cart::total")
    assert first.actor_id != second.actor_id
    assert min(first.dur_ns, second.dur_ns) >= 3 * TICK_NS
    path = trace.path("--request", "slowest@total")
    assert sum(step.cause == "timer" for step in path.steps) == 3


def test_an_exception_is_caught_as_usual_and_hides_no_later_call(trace):
    assert trace.measured["caught"] == 1
    thrown, returned = calls(trace, "shop::validate")
    assert thrown.dur_ns is None
    assert returned.dur_ns >= TICK_NS


def test_a_function_that_ends_in_a_jump_lasts_until_its_caller_goes_on(trace):
    assert calls(trace, "pause_briefly")[0].dur_ns >= TICK_NS
    assert calls(trace, "pause_by_pointer")[-1].dur_ns >= 10 * TICK_NS


def test_a_forked_child_is_probed(trace):
    first, *later = calls(trace, "pause_briefly")
    assert later[-1].pid != first.pid


def test_a_name_that_matches_nothing_is_an_error_with_near_names(folder):
    command = [WHYWAIT, "record", "-o", folder / "typo.db", "--span", "await_inptu"]
    with started(WORKLOADS / "stuck") as process:
        process.stdout.readline()
        attached = run(*command, "-p", process.pid)
        assert not (folder / "typo.db").exists()
    launched = run(*command, "--", WORKLOADS / "stuck", input="\n")
    for result in (attached, launched):
        assert result.returncode == 125
        assert "no function is called 'await_inptu'; the nearest are await_input" in result.stderr


def test_a_goroutine_s_call_survives_the_growth_of_its_stack(folder):
    source, program = SOURCES / "spans.go", folder / "spans-go"
    builder = runpy.run_path(SOURCES / "go/build.py")
    command = [builder["toolchain"]("new"), "build", builder["STRIPPED"], "-o", program, source]
    succeed(*command, env=os.environ | builder["ENVIRONMENT"])
    trace = record(folder / "go.db", program, flags=span_flags("Cart.Total"))
    found = calls(trace, "main.Cart.Total")
    assert len({call.actor_id for call in found}) == len(found) == 4
    assert all(call.dur_ns >= TICK_NS for call in found)
    path = trace.path("--request", "slowest")
    assert share(path, lambda step: step.cause == "timer" and step.actor.kind == "task") > 0


def test_rust_methods_are_found_by_type_and_name(folder):
    program = folder / "spans-rust"
    succeed("rustc", "-O", "-g", "-o", program, SOURCES / "spans.rs")
    trace = record(folder / "rust.db", program, flags=span_flags("Cart::total", "check_out"))
    groups = {group.name: group.count for group in document("requests", trace).groups}
    assert groups == {"spans::Cart::total": 2, "spans::check_out": 1}
