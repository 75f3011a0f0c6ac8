import pytest

READERS = [["report"], ["path"], ["sql", "select 1"], ["export", "--format=dag"], ["serve"]]
READERS += [["finish"]]


@pytest.mark.parametrize("command", READERS)
def test_a_file_that_is_no_trace_gets_one_message(whywait, trace, edit, tmp_path, command):
    def message(path):
        return whywait.refusal(command[0], path, *command[1:])

    def message_for(contents):
        (tmp_path / "file").write_bytes(contents)
        return message(tmp_path / "file")

    assert "No such file" in message(tmp_path / "absent")
    assert "not a regular file" in message(tmp_path)
    assert "it is empty" in message_for(b"")
    assert "not a SQLite database" in message_for(b"PERFILE2" * 100)
    assert "cut short" in message_for(trace.read_bytes()[:20000])
    edit("PRAGMA user_version = 999")
    assert "upgrade whywait" in message(trace)
    edit("PRAGMA application_id = 7")
    assert "another program's database" in message(trace)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["report", "--from", "soon"], "'soon' is not a time"),
        (["report", "--from", "1.5"], "'1.5' is not a time"),
        (["report", "--from", "2ms", "--to", "1ms"], "must start before it ends"),
        (["report", "--colour"], "unknown option --colour"),
        (["report", "second.db"], "one trace file"),
        (["export"], "needs --format"),
        (["export", "--format", "png"], "no format 'png'"),
        (["sql"], "one query"),
        (["sql", " ; "], "empty"),
        (["sql", "select 1", "--json", "--csv"], "not both"),
        (["serve", "--port", "70000"], "not a port"),
    ],
)
def test_wrong_usage_exits_with_2(whywait, trace, arguments, expected):
    assert expected in whywait.refusal(arguments[0], trace, *arguments[1:], status=2)


def test_an_unknown_actor_gets_suggestions(whywait, trace):
    assert "has pricing" in whywait.refusal("report", trace, "--actor", "Pric")


def test_an_interval_past_the_end_says_where_the_end_is(whywait, trace):
    assert "outside the subject" in whywait.refusal("path", trace, "--from", "5s")


def test_every_command_has_help(whywait):
    commands = ["record", "report", "path", "serve", "sql", "export", "doctor"]
    overview = whywait.text("--help")
    for command in commands:
        assert f"\n  {command} " in overview
        assert whywait.text(command, "--help").startswith(f"Usage: whywait {command} ")
    assert "no command 'reprot'" in whywait.refusal("reprot", status=2)


def test_a_query_file_given_by_name_gets_the_right_form(whywait, trace, tmp_path):
    file = tmp_path / "slow.sql"
    file.write_text("select 1")
    assert f"- < {file}" in whywait.refusal("sql", trace, file, status=2)
