"""`whatif` and `diff`, on the bundled capture."""

import pytest


def predicted(whywait, trace, *speedups):
    return whywait.json("whatif", trace, "--json", *(f"--speedup={one}" for one in speedups))


@pytest.mark.parametrize(
    "typed",
    ["50 %@actor:pricing", " 50,0% @ Actor: pricing ", "2x@actor:pricing", "50%@thread:pricing"],
)
def test_a_speed_up_works_as_people_type_it(whywait, trace, typed):
    usual = predicted(whywait, trace, "50%@actor:pricing")
    assert predicted(whywait, trace, typed) == usual
    assert usual["gain_ns"] == pytest.approx(41e6 / 2, rel=0.1)


def test_the_gain_curve_flattens_where_the_next_call_takes_over(whywait, trace):
    curve = whywait.json("whatif", trace, "--json", "--curve", "-s", "1%@actor:pricing")["curve"]
    gains = [point["gain_ns"] for point in curve]
    assert gains[0] == 0
    assert gains[4] == pytest.approx(4 * gains[1], rel=0.05)
    assert gains[10] == pytest.approx(gains[8], rel=0.05)
    assert curve[10]["bottleneck"]["name"] == "stock-svc"


@pytest.mark.parametrize(
    "typed", ["", "50%", "50@actor:a", "101%@a", "-5%@a", "0.5x@a", "5%@func:"]
)
def test_a_wrong_speed_up_is_wrong_usage(whywait, trace, typed):
    assert whywait.refusal("whatif", trace, f"--speedup={typed}", status=2)


def test_a_name_that_matches_nothing_gets_near_ones(whywait, trace):
    assert "query_database" in whywait.refusal("whatif", trace, "-s", "5%@func:query_databse")


def test_names_cannot_drive_the_terminal(whywait, trace, root, hostile_name):
    for command in (["whatif", trace], ["diff", root / "demo/checkout.db", trace]):
        text = whywait.text(*command)
        assert "\x1b" not in text and "\\x1b" in text


def test_a_trace_does_not_differ_from_itself(whywait, trace):
    answer = whywait.json(
        "diff", trace, trace, "--vs", trace, trace, "--json", "--fail-above", "0 %"
    )
    assert (answer["verdict"], answer["changes"], answer["change_high_ns"]) == ("no change", [], 0)
    assert answer["counts"]["round_trips"]["after"] == 3


@pytest.mark.parametrize("words", [["T"], ["T", "T", "T"], ["T", "--vs"], ["--vs", "T"]])
def test_diff_needs_a_trace_on_each_side(whywait, trace, words):
    arguments = [trace if word == "T" else word for word in words]
    assert "each side" in whywait.refusal("diff", *arguments, status=2)


def test_diff_warns_of_a_trace_that_was_cut_short(whywait, trace, root, edit):
    edit("REPLACE INTO capture VALUES ('complete', 0)")
    (warning,) = whywait.run("diff", root / "demo/checkout.db", trace).stderr.decode().splitlines()
    assert f"{trace} was cut short" in warning
