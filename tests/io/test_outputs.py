"""No output destroys an input, or a file of another kind."""

import os
from pathlib import Path

import pytest

from ruleout._io.model_file import write_model
from ruleout._io.outputs import check_output
from ruleout.errors import InputError

KINDS = ["table", "model", "onnx", "report"]
SUFFIXES = {"table": ".csv", "model": ".ruleout", "onnx": ".onnx", "report": ".html"}
CONTENTS = {
    "table": b"a,b\n1,2\n",
    "onnx": b"\x08\x08\x12\x07ruleout",
    "report": b"<!DOCTYPE html>",
}
posix = pytest.mark.skipif(os.name != "posix", reason="links and devices are POSIX's")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts/year=1").mkdir(parents=True)
    for name in ("parts/year=1/a.parquet", "parts/notes.csv", "data.csv"):
        Path(name).write_text("x")


@pytest.mark.parametrize("written", KINDS)
@pytest.mark.parametrize("held", KINDS)
@pytest.mark.parametrize("suffix", [True, False])
def test_a_file_is_replaced_only_by_its_own_kind(held, written, suffix):
    path = Path("old" + SUFFIXES[held] if suffix else "old")
    write_model(path, []) if held == "model" else path.write_bytes(CONTENTS[held])
    if held == written:
        check_output(path, kind=written)
    else:
        with pytest.raises(InputError, match="would overwrite a"):
            check_output(path, kind=written)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_table_is_safe_under_any_name(kind):
    (path := Path("mine" + SUFFIXES[kind])).write_bytes(CONTENTS["table"])
    with pytest.raises(InputError, match="would overwrite a file of another kind"):
        check_output(path, flag="--out", kind=kind)


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("./parts/../data.csv", "table", "overwrite the input data.csv"),
        ("data.csv", "answers", "overwrite the input data.csv"),
        ("other.out", "table", "overwrite the input other.out"),
        ("parts/year=1/a.parquet", "table", "a file of the input folder parts"),
        ("parts/notes.csv", "table", "a file of the input folder parts"),
        ("parts/new/b.PQ", "table", "would be read as a part of its table"),
        ("parts", "table", "is a folder"),
        ("new.csv.gz", "onnx", "named like a table"),
        ("new.ruleout", "onnx", "named like a model"),
        ("new.png", "table", "named like a picture"),
        ("new.xls", "table", "can't write the format"),
        ("data.csv/new.csv", "table", "can't be written"),
        ("-", "model", "standard output"),
    ],
)
def test_refusals(name, kind, message):
    with pytest.raises(InputError, match=message):
        check_output(name, ["data.csv", None, "parts", "other.out"], "--out", kind=kind)


def test_what_loses_nothing_is_allowed():
    for name, kind in [("-", "table"), ("parts/new.csv", "table"), ("parts/notes.csv", "answers")]:
        check_output(name, ["data.csv", "parts", "-"], "--out", kind=kind)
    check_output("model.json", kind="model")
    assert Path("parts/notes.csv").read_text() == "x"


@posix
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_links_hide_no_input(link):
    link(Path("data.csv").absolute(), "parts/linked.csv")
    with pytest.raises(InputError, match="input folder"):
        check_output("data.csv", ["parts"], kind="table")
    with pytest.raises(InputError, match="the input data"):
        check_output("parts/linked.csv", ["data.csv"], kind="table")
    check_output(os.devnull, [os.devnull], "--out", kind="model")


@pytest.mark.parametrize(
    ("pattern", "name", "message"),
    [
        ("da*.csv", "data.csv", "overwrite the input data.csv"),
        ("da*.csv", "./parts/../days.csv", "fits the pattern"),
        ("**/*.parquet", "parts/new/deep/b.parquet", "fits the pattern"),
        ("parts/**/*.parquet", "parts/b.parquet", "fits the pattern"),
    ],
)
def test_a_pattern_guards_its_files_and_gains_none(pattern, name, message):
    with pytest.raises(InputError, match=message):
        check_output(name, [pattern], "--out", kind="table")
    check_output("parts/days.csv", [pattern], "--out", kind="table")
