"""Every name in a trace is hostile here, and every output must keep it as text."""

import csv
import io
import json
import re
import subprocess
import unicodedata
from xml.etree import ElementTree

import pytest

# A formula, markup, quotes, both kinds of escape, a change of direction, a character that XML
# forbids, and broken UTF-8.
PREFIX = "=QZ</script><b>\"';\\\x1b[2J\x9b2J\u202e\r\n\ufffe".encode() + b"\xff"
NAMES = {
    "_actors": ["name", "command"],
    "_frames": ["function", "file"],
    "_modules": ["path"],
    "_resources": ["name", "peer"],
    "_calls": ["name"],
    "_lock_classes": ["name"],
    "_lock_facts": ["class", "type"],
    "request_groups": ["name"],
}
FOR_TERMINALS = [
    ["report"],
    ["report", "--request", "slowest"],
    ["path"],
    ["locks"],
    ["locks", "--by", "thread", "--inspect"],
    ["requests"],
    ["whatif"],
    ["diff", "ORIGINAL"],
    ["sql", "SELECT * FROM stacks"],
]


@pytest.fixture(autouse=True)
def hostile_trace(edit):
    edit("DELETE FROM _summaries")
    for table, columns in NAMES.items():
        for column in columns:
            edit(f"UPDATE {table} SET {column} = CAST(? AS TEXT) || {column}", PREFIX)


@pytest.fixture
def output(whywait, trace, root):
    def text(command, *words):
        words = [root / "demo/checkout.db" if word == "ORIGINAL" else word for word in words]
        printed = whywait.text(command, trace, *words)  # which must be valid UTF-8
        assert "QZ" in printed
        assert {c for c in printed if unicodedata.category(c) == "Cc"} <= {"\n"}
        return printed

    return text


@pytest.mark.parametrize("words", FOR_TERMINALS, ids=" ".join)
def test_a_terminal_gets_escapes_spelled_out(output, words):
    printed = output(*words)
    assert r"\x1b[2J\x9b2J\u202e\x0d\n" in printed
    assert "\u202e" not in printed


@pytest.mark.parametrize(
    "words",
    [
        *([*words, "--json"] for words in FOR_TERMINALS),
        ["export", "--format", "dag"],
        ["export", "--format", "perfetto"],
    ],
    ids=" ".join,
)
def test_json_keeps_each_name_whole(output, words):
    whole = json.dumps(PREFIX.decode(errors="replace"))[1:-1]
    assert whole in json.dumps(json.loads(output(*words)))


def test_folded_stacks_keep_their_lines_and_frames(output):
    for line in output("export", "--format", "folded").splitlines():
        stack, count = line.rsplit(" ", 1)
        assert count.isdigit()
        assert not any(frame.startswith("\\") for frame in stack.split(";"))


def test_graphviz_draws_no_markup(output):
    graph = output("export", "--format", "dot")
    drawn = subprocess.run(["dot", "-Tsvg"], input=graph.encode(), capture_output=True, check=True)
    texts = [element.text for element in ElementTree.fromstring(drawn.stdout).findall(".//{*}text")]
    assert any(text.startswith("=QZ</script><b>") for text in texts)


def test_the_html_file_has_names_only_in_its_data(whywait, trace):
    page = whywait.text("export", trace, "--format", "html")
    data = re.search('id="documents">(.*?)</script>', page)[1]
    assert page.count("QZ") == data.count("QZ") > 0
    assert json.loads(data)["graphs"]


def test_no_cell_of_csv_is_a_formula(whywait, trace):
    text = whywait.text("sql", trace, "SELECT * FROM stacks, actors LIMIT 200", "--csv")
    cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row if "QZ" in cell]
    assert cells and all(cell.startswith("'=") for cell in cells)
