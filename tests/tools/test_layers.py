from pathlib import Path

import pytest

from layers import wrong_way_includes


@pytest.mark.parametrize(
    ("folder", "header", "forbidden"),
    [
        ("causal", '"store/db.h"', None),
        ("causal", '"causal/path.h"', None),
        ("bpf", "<bpf/bpf_helpers.h>", None),
        ("store", "<sys/mman.h>", None),
        ("tests", '"cli/cli.h"', None),
        ("causal", '"collector/names.h"', "collector"),
        ("causal", '"bpf/records.h"', "bpf"),
        ("store", "<causal/units.h>", "causal"),
        ("bpf", '"../store/vocabulary.h"', "store"),
        ("cli", '"tests/unit/fixture.h"', "tests"),
    ],
)
def test_includes_go_one_way(tmp_path, monkeypatch, folder, header, forbidden):
    monkeypatch.chdir(tmp_path)
    file = Path(folder, "some.c")
    file.parent.mkdir()
    file.write_text(f"// A file.\n#include {header}\n")
    expected = [f"{file}:2: {folder}/ may not use {forbidden}/"] if forbidden else []
    assert wrong_way_includes([file]) == expected
