"""No command writes over an input, a file in an input folder, or a file of another kind."""

import shutil
from pathlib import Path

import pandas as pd
import pytest


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "clean parts --is kind --out parts/a.parquet",
        "clean parts --is kind --out new.csv --labellers parts/a.parquet",
        "clean rows.csv --is kind --out new.csv --labellers ./new.csv",
        "clean rows.csv --is kind --classes names.txt --out names.txt",
        "clean rows.csv --is kind --out model",
        "simulate parts --truth kind --out parts/a.parquet",
        "simulate parts --truth kind --out parts/new.parquet",
        "predict model parts --out parts/a.parquet",
        "predict model rows.csv --out other",
        "fit rows.csv --is kind --out names.txt",
        "fit parts --is kind --out new --report parts/notes.html",
        "plan parts --is kind --report parts/notes.html",
        "evaluate model parts --truth kind --report parts/notes.html",
        "evaluate model rows.csv --truth kind --report other",
        "export model --onnx rows.csv",
        "export model --onnx other",
        "export model --onnx -",
    ],
)
def test_an_output_is_refused_before_anything_is_lost(ruleout, plants, command):
    Path("parts").mkdir()
    pd.read_csv(shutil.copy(plants.known, "rows.csv")).to_parquet("parts/a.parquet")
    Path("parts/notes.html").write_text("<!doctype html>")
    Path("names.txt").write_text("oak\npine\nfern\n")
    for name in ("model", "other"):
        shutil.copy(plants.model, name)
    before = contents()
    flag = [word for word in command.split() if word.startswith("--")][-1]
    assert flag in ruleout(*command.split(), status=2).err
    assert contents() == before


def test_a_long_list_of_classes_is_no_file(ruleout, plants):
    classes = ",".join(["oak", "pine", "fern", *(f"class_{n}" for n in range(60))])
    for _ in range(2):
        ruleout("simulate", plants.known, "--truth", "kind", "--classes", classes, "-o", "out.csv")
    assert len(pd.read_csv("out.csv")) == 600
