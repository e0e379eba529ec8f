import io
import re
import shlex
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ruleout import RuleOutClassifier, load

LINEAR = ("--model", "linear", "--out", "model.ruleout")


def test_check(ruleout, plants):
    found = ruleout("check", plants.train, "--not", "NOT", "--drop", "age", "--json").json
    assert (found["rows"], found["classes"]) == (600, ["fern", "oak", "pine"])
    assert found["features"] == {"size": "number", "soil": "category"}
    assert (found["left_out"], found["warnings"]) == ({"age": "named by --drop"}, [])
    assert "600 with classes ruled out" in ruleout("check", plants.train, "--not", "not").out


def test_fit_says_what_it_learned_from_and_how_well(ruleout, plants):
    out = ruleout("fit", plants.train, "--not", "not", *LINEAR).out
    assert "600 with classes ruled out" in out
    assert all(sentence in out for sentence in load("model.ruleout").summary_)
    assert re.search(r"Estimated accuracy is (9\d|100)\.\d% \(95% interval .*from 120 rows", out)


def test_fit_gives_the_warnings_that_check_does(ruleout, plants):
    ruleout("simulate", plants.known, "--truth", "kind", "--keep-truth", "--out", "leaky.csv")
    checked = ruleout("check", "leaky.csv", "--not", "not", "--json")
    fitted = ruleout("fit", "leaky.csv", "--not", "not", *LINEAR, "--json")
    assert "'kind' gives the label away" in checked.err
    assert set(checked.json["warnings"]) <= set(fitted.json["warnings"])


def test_predict_keeps_every_row_as_typed(ruleout, plants):
    Path("new.csv").write_text(
        'Age;note;SOIL;size;prediction\n;=1+1;clay;10,20;mine\n07;"a\nb";sand;0,1;\n3;NA;lava;9,9;\n'
    )
    done = ruleout("predict", plants.model, "new.csv", "--proba", "--out", "out.csv")
    out = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert out.iloc[:, :5].to_numpy().tolist() == [
        ["", "'=1+1", "clay", "10,20", "mine"],
        ["07", "a\nb", "sand", "0,1", ""],
        ["3", "NA", "lava", "9,9", ""],
    ]
    assert list(out)[5:] == ["ruleout_prediction", "confidence", "p_fern", "p_oak", "p_pine"]
    assert "'ruleout_prediction'" in done.err
    assert out["ruleout_prediction"].tolist() == ["oak", "pine", "oak"]
    rows = pd.DataFrame(
        {"size": [10.2, 0.1, 9.9], "soil": ["clay", "sand", "lava"], "age": [None, 7, 3]}
    )
    meant = load(plants.model).predict_proba(rows)
    np.testing.assert_allclose(out.iloc[:, 7:].astype(float), meant, atol=1e-7)
    np.testing.assert_allclose(out["confidence"].astype(float), meant.max(axis=1), atol=1e-7)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.xlsx", partial(pd.read_excel, engine="openpyxl")),
        ("out.parquet", pd.read_parquet),
        ("out.json", pd.read_json),
    ],
)
def test_predict_writes_other_formats(ruleout, plants, name, read):
    ruleout("predict", plants.model, plants.test, "--out", name)
    out = read(name)
    np.testing.assert_allclose(out["size"], plants.frame["size"])
    assert (out["prediction"] == out["kind"]).mean() > 0.97


def test_one_row_through_standard_input_and_output(ruleout, plants, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"size\tsoil\tage\n0\tsand\t\n")))
    out = ruleout("predict", plants.model, "-", "--out", "-").out
    assert re.fullmatch(r"size\tsoil\tage\tprediction\tconfidence\n0\tsand\t\tpine\t[\d.]+\n", out)


def test_evaluate_against_the_truth(ruleout, plants):
    frame = plants.frame.copy()
    frame.iloc[:30, 3] = "moss"
    frame.to_csv("test.csv", index=False)
    found = ruleout("evaluate", plants.model, "test.csv", "--truth", "kind", "--json").json
    right = (load(plants.model).predict(frame) == frame["kind"]).mean()
    assert (found["rows"], found["basis"], found["accuracy"]) == (
        300,
        "truth",
        pytest.approx(right),
    )
    assert found["interval"][0] < right < found["interval"][1]
    assert "doesn't know 'moss'" in found["warnings"][0]


def test_evaluate_from_ruled_out_labels(ruleout, plants):
    frame = plants.frame.assign(kind=np.roll(plants.frame["kind"], 1))
    pd.concat([frame[:90], plants.frame[90:]]).to_csv("mixed.csv", index=False)
    ruleout("simulate", "mixed.csv", "--truth", "kind", "--out", "not.csv")
    command = ("evaluate", plants.model, "not.csv", "--not", "not", "--json")
    rows = pd.read_csv("not.csv")
    hits = (load(plants.model).predict(rows) == rows["not"]).mean()
    found = ruleout(*command, "--label-errors", 0).json
    assert (found["basis"], found["accuracy"]) == ("estimate", pytest.approx(1 - 2 * hits))
    low, high = ruleout(*command).json["interval"]  # Sure mistakes, or wrong labels.
    assert (low, high > 0.95) == (pytest.approx(found["interval"][0]), True)
    found = ruleout(*command, "--selection", "unknown").json
    assert (found["basis"], found["accuracy"]) == ("bounds", None)


def test_evaluate_warns_of_training_rows(ruleout, plants):
    assert "trained on" in ruleout("evaluate", plants.model, plants.known, "--truth", "kind").err


def test_simulate(ruleout, plants):
    command = ("simulate", plants.known, "--truth", "kind", "--keep-truth", "--out", "-")
    rows = pd.read_csv(io.StringIO(ruleout(*command, "--size", "2").out))
    for kind, cell in zip(rows["kind"], rows["not"], strict=True):
        assert {*cell.split(";")} == {"oak", "pine", "fern"} - {kind}
    assert ruleout(*command).out == ruleout(*command).out != ruleout(*command, "--seed", "1").out
    assert list(pd.read_csv(plants.train)) == ["size", "soil", "age", "not"]
    Path("q.csv").write_text(",oak,pine,fern\noak,0,1,0\npine,0,0,1\nfern,1,0,0")
    rows = pd.read_csv(io.StringIO(ruleout(*command, "--selection", "q.csv").out))
    assert {*(rows["kind"] + " " + rows["not"])} == {"oak pine", "pine fern", "fern oak"}


def test_arrays_with_labels_in_a_file_of_their_own(ruleout):
    truth = np.arange(300) % 3
    x = np.eye(3)[truth] + np.random.default_rng(0).normal(0, 0.1, (300, 3))
    np.save("x.npy", x)
    np.save("truth.npy", truth)
    np.save("not.npy", (truth + 1 + np.arange(300) % 2) % 3)
    ruleout("fit", "x.npy", "--not", "not.npy", *LINEAR)
    RuleOutClassifier("linear").fit(x, np.load("not.npy")).save("python.ruleout")
    for model in ("model.ruleout", "python.ruleout"):
        found = ruleout("evaluate", model, "x.npy", "--truth", "truth.npy", "--json").json
        assert found["accuracy"] == 1


def test_images_in_an_archive_from_start_to_end(ruleout):
    truth = np.arange(150) % 3
    images = np.random.default_rng(0).integers(50, size=(150, 3, 4), dtype=np.uint8)
    images[np.arange(150), truth] += 200
    np.savez("digits.npz", X=images, y=truth)
    ruleout("simulate", "digits.npz", "--truth", "y", "--size", "2", "--out", "train.parquet")
    ruleout("fit", "train.parquet", "--not", "not", "--encoder", "none", *LINEAR)
    ruleout("predict", "model.ruleout", "digits.npz", "--out", "out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == truth.tolist()


def test_a_model_from_python_reads_a_file(ruleout):
    frame = pd.DataFrame({"wet": [True, False] * 30, "zone": pd.Categorical([1, 1, 2] * 20)})
    RuleOutClassifier("linear").fit(frame, np.where(frame["wet"], "dry", "wet")).save("m.ruleout")
    frame.to_csv("new.csv")
    ruleout("predict", "m.ruleout", "new.csv", "--out", "out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == ["wet", "dry"] * 30


def test_the_demo_leaves_files_to_run_its_commands_on(ruleout):
    out = ruleout("demo", "--out", "my demo").out
    assert float(re.findall(r"^Accuracy is ([\d.]+)%", out, re.MULTILINE)[-1]) > 90
    commands = [shlex.split(line)[2:] for line in out.splitlines() if line.startswith("$ ")]
    assert [command[0] for command in commands] == ["simulate", "fit", "predict", "evaluate"]
    assert ruleout(*commands[-1]).out in out


def test_hpc_data_from_one_label_a_row(ruleout, data_folder):
    frame = pd.read_csv(data_folder / "tables" / "hpc_data.csv").sample(frac=1, random_state=0)
    frame[:3400].to_csv("known.csv", index=False)
    frame[3400:].to_csv("test.csv", index=False)
    ruleout("simulate", "known.csv", "--truth", "class", "--out", "train.csv")
    ruleout("fit", "train.csv", "--not", "not", *LINEAR)
    found = ruleout("evaluate", "model.ruleout", "test.csv", "--truth", "class", "--json").json
    assert found["accuracy"] > 0.67
