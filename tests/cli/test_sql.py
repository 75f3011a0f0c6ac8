import csv
import io
import re
import subprocess

import pytest

PUBLIC = "select name from sqlite_master where type in ('table', 'view') and name not glob '_*'"


def stock_sqlite(trace, query):
    result = subprocess.run(["sqlite3", trace, query], capture_output=True, text=True, check=True)
    return result.stdout.splitlines()


def test_every_public_column_is_documented(trace, root):
    manual = (root / "docs/sql.md").read_text()
    names = stock_sqlite(trace, PUBLIC)
    assert {"capture", "events", "actors", "waits", "nodes", "edges", "critical_path"} <= set(names)
    for name in names:
        section = manual.split(f"### `{name}`\n")[1].split("\n#")[0]
        documented = re.findall(r"^\| `(\w+)` \| \S", section, re.M)
        assert documented == stock_sqlite(trace, f"select name from pragma_table_info('{name}')")


def test_every_cause_and_capture_key_is_documented(trace, root):
    manual = (root / "docs/sql.md").read_text()
    for word in stock_sqlite(trace, "select name from causes union all select key from capture"):
        assert f"`{word}`" in manual


def test_stock_sqlite_reads_what_whywait_does(whywait, trace):
    for name in stock_sqlite(trace, PUBLIC):
        rows = whywait.json("sql", trace, f"select * from {name}", "--json")["rows"]
        assert stock_sqlite(trace, f"select count(*) from {name}") == [str(len(rows))]


def test_the_manual_s_queries_find_something(whywait, trace, root):
    queries = re.findall(r"```sql\n(.*?)```", (root / "docs/sql.md").read_text(), re.S)
    assert queries
    for query in queries:
        assert whywait.json("sql", trace, query, "--json")["rows"], query


@pytest.mark.parametrize(
    "query",
    [
        "delete from capture",
        "update actors set name = 'x'",
        "create temp table t(x)",
        "attach 'other.db' as other",
        "vacuum into 'other.db'",
        "pragma user_version = 5",
        "pragma writable_schema = on",
        "select load_extension('x')",
        "select 1; delete from capture",
    ],
)
def test_sql_cannot_write(whywait, trace, tmp_path, query):
    before = trace.read_bytes()
    result = whywait.run("sql", trace, query, cwd=tmp_path)
    assert result.returncode == 1
    assert re.search(rb"read-only|one SQL statement|not authorized", result.stderr)
    assert trace.read_bytes() == before
    assert list(tmp_path.iterdir()) == [trace]


def test_a_mistake_is_named(whywait, trace):
    assert "no such column: duration" in whywait.refusal("sql", trace, "select duration from waits")


def test_table_valued_functions_work(whywait, trace):
    query = "select name from pragma_table_info('samples'), json_each('[1]')"
    assert whywait.text("sql", trace, query, "--csv").split() == [
        "name",
        "ts_ns",
        "actor_id",
        "stack_id",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_query_file_works_as_editors_save_it(whywait, trace, encoding):
    query = "-- how many\r\nselect 42 as n;\r\n".encode(encoding)
    assert whywait.text("sql", trace, "-", "--csv", input=query) == "n\n42\n"


@pytest.mark.parametrize(
    ("query", "value"),
    [
        (b"select 1 -- it's one\r+ 1 as n\r", "2"),
        ("select\xa0length('\xa0--\r')\xa0/* it's */ as\xa0n".encode(), "4"),
        ("-- café\nselect 3 as n".encode("cp1252"), "3"),
    ],
)
def test_only_quotes_keep_odd_spaces_and_line_ends(whywait, trace, query, value):
    assert whywait.text("sql", trace, "-", "--csv", input=query).split() == ["n", value]


@pytest.mark.parametrize(
    ("query", "cause"), [("select 'café'".encode("cp1252"), b"not UTF-8"), (b"select 1\0", b"NUL")]
)
def test_a_query_in_an_unknown_encoding_is_refused(whywait, trace, query, cause):
    result = whywait.run("sql", trace, "-", input=query)
    assert (result.returncode, cause in result.stderr) == (1, True)


def test_json_keeps_every_digit_and_every_column(whywait, trace):
    query = "select 5000000000000001 as n, 1.5 as n, null as z, x'00ff' as b"
    (row,) = whywait.json("sql", trace, query, "--json")["rows"]
    assert row == {"n": 5000000000000001, "n:1": 1.5, "z": None, "b": "00ff"}


def test_csv_keeps_text_as_text(whywait, trace, hostile_name):
    query = "select name, -1, null from actors where name like '=%'"
    _, row = csv.reader(io.StringIO(whywait.text("sql", trace, query, "--csv")))
    assert row == ["'" + hostile_name, "-1", ""]
