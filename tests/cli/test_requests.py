"""The demo's seven services each answer one request."""


def test_each_address_is_a_group_and_the_largest_comes_first(whywait, trace):
    groups = whywait.json("requests", trace, "--json")["groups"]
    assert [group["count"] for group in groups] == [1] * 7
    totals = [group["total_ns"] for group in groups]
    assert totals == sorted(totals, reverse=True)
    assert groups[0]["all"]["parts"][0]["text"].startswith("pricing-svc slept on a timer")
    assert groups[0]["contrast"] is None


def test_a_request_s_path_tiles_it_whichever_way_it_is_named(whywait, trace):
    query = "select * from requests order by dur_ns desc"
    slowest = whywait.json("sql", trace, query, "--json")["rows"][0]
    names = [slowest["id"], "slowest", " P99 ", "p999", f"median@{slowest['group_id']}"]
    for which in names:
        path = whywait.json("path", trace, "--request", which, "--json")
        assert path["subject"]["request"] == slowest["id"]
        assert path["steps"][0]["start_ns"] == slowest["start_ns"]
        assert sum(step["end_ns"] - step["start_ns"] for step in path["steps"]) == slowest["dur_ns"]


def test_the_lives_of_a_task_are_requests(whywait, trace, edit):
    edit("UPDATE _actors SET name = 'call' WHERE name IN ('cart', 'pricing', 'stock')")
    query = "select id, end_ns - start_ns as ns from actors where name = 'call' order by ns"
    _, middle, longest = whywait.json("sql", trace, query, "--json")["rows"]
    (group,) = whywait.json("requests", trace, "--task", "call", "--json")["groups"]
    assert (group["count"], group["p50_ns"], group["max_ns"]) == (3, middle["ns"], longest["ns"])
    report = whywait.json("report", trace, "--request", "p50@call", "--json")
    assert report["subject"]["actor"]["id"] == middle["id"]


def test_what_is_not_there_is_refused_with_what_is(whywait, trace, edit):
    assert "pricing" in whywait.refusal("requests", trace, "--task", "pricin")
    assert "services on" in whywait.refusal("requests", trace, "--group", "nginx")
    assert "not both" in whywait.refusal("path", trace, "--request", 1, "--actor", 1, status=2)
    edit("DELETE FROM _requests")
    edit("DELETE FROM request_groups")
    assert "--span" in whywait.refusal("report", trace, "--request", "p99")
    assert whywait.text("requests", trace).startswith("No requests")


def test_names_stay_text_and_wrong_figures_do_no_harm(whywait, trace, edit, hostile_name):
    edit("UPDATE request_groups SET name = ?, count = 1e18, p50_ns = -5", "\x1b[2J")
    edit("UPDATE _requests SET start_ns = -9e18, queued_ns = 9e18 WHERE id = 1")
    assert "\x1b" not in whywait.text("requests", trace)
    assert "\x1b" not in whywait.text("report", trace, "--request", 1)
