"""Files that version 0.1.0 wrote still mean what they meant."""

import json
import lzma
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import ruleout
from ruleout import papers

ANSWERS = "items.csv --classes a,b,c --answers answers.csv"
LABELLED = {
    "answers.csv": "--suggested suggested --answer answer --id id",
    "proposals.csv": "--not ruled_out --id id",
    "questions.csv": "--suggested suggested --answer answer --not not --id id",
}


def close(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def points():
    """Whole numbers, so that they hash alike on every machine."""
    with np.load("points.npz") as stored:
        return stored["x"].astype(float), stored["truth"].astype(int), stored["wrong"].astype(int)


def sweep(out):
    x, truth, _ = points()
    data = papers.Dataset("points", x[:100], truth[:100], standardize=True)
    settings = {"trials": 2, "epochs": 3, "learning_rates": 0.1, "jobs": 1, "device": "cpu"}
    results = papers.sweep(data, ["l-w", "forward"], out=out, **settings)
    return results.curves["train_loss"].to_numpy()


def sweep_rounding_alike(out):
    """A run's name hashes its loss's values, whose last bits follow the processor.

    MKL can round alike on all of them, if a process starts that way.
    """
    if not torch.backends.mkl.is_available():
        pytest.skip("the stored runs are named by MKL's rounding")
    command, alike = [sys.executable, __file__, out], os.environ | {"MKL_CBWR": "COMPATIBLE"}
    return json.loads(subprocess.check_output(command, env=alike))


def predicted(run, model, data):
    run(f"predict {model} {data} --proba --out predicted.jsonl")
    return pd.read_json("predicted.jsonl", lines=True).filter(regex="^p_").to_numpy()


def understood(run, name):
    line = f"fit {name} {LABELLED[name]} --classes a,b,c --model linear --out new.ruleout --json"
    found = json.loads(run(line))
    return {key: found[key] for key in ("rows", "items", "classes", "labels", "features")}


def test_a_model_reads_numbers_and_dates_as_its_training_file_wrote_them(run, expected):
    """By themselves, 1,250 and 01/02/2024 could each be read in two ways."""
    close(predicted(run, "european.ruleout", "ambiguous.csv"), expected["european"])
    days = pd.to_datetime(["2024-02-01", "2024-01-02", "2024-11-03"])
    plain = pd.DataFrame({"amount": [1.25, 2.5, 4.125], "day": days})
    close(ruleout.load("european.ruleout").predict_proba(plain), expected["european"])


def test_a_model_with_an_encoder(expected):
    pytest.importorskip("transformers", reason="the encoders extra isn't installed")
    texts = list(expected["encoder"])
    close(ruleout.load("encoder.ruleout").predict_proba(texts), list(expected["encoder"].values()))


def test_a_resnet(expected):
    Path("resnet.ruleout").write_bytes(lzma.decompress(Path("resnet.ruleout.xz").read_bytes()))
    close(ruleout.load("resnet.ruleout").predict_proba(np.load("images.npy")), expected["resnet"])


@pytest.mark.parametrize("name", ["given", "learned"])
def test_a_selection_matrix(name, expected):
    x, _, wrong = points()
    model = ruleout.load(f"{name}.ruleout")
    assert model.selection_ == name
    close(model.selection_matrix_, expected[name]["matrix"], 1e-7)
    close(model.predict_proba(x[:5]), expected[name]["probabilities"])
    close(model.score(x[-300:], wrong[-300:]), expected[name]["score"])


def test_a_review_goes_on_from_its_answers(reviewing, expected):
    before = pd.read_csv("answers.csv", dtype=str)
    with reviewing(ANSWERS) as send:
        _, state = send("GET /state")
        assert state["counts"] == expected["counts"]
        _, state = send("POST /answer", {"turn": state["turn"], "answer": "no"})
    assert state["counts"] == expected["counts"] | {"no": expected["counts"]["no"] + 1}
    after = pd.read_csv("answers.csv", dtype=str)
    pd.testing.assert_frame_equal(after[before.columns][:-1], before)
    assert after["answer"].iloc[-1] == "no"


@pytest.mark.parametrize("name", LABELLED)
def test_fit_reads_answers_and_question_sheets(name, run, expected):
    assert understood(run, name) == expected[name]


def test_an_audit_sheet_measures_its_model(run, expected):
    line = "evaluate items.ruleout audit.csv --suggested suggested --answer answer --json"
    found = json.loads(run(line))
    close([found["rows"], found["accuracy"], *found["interval"]], expected["audit"])


def test_finished_paper_runs_are_not_trained_again(expected):
    def runs():
        return {path.name: path.stat().st_mtime_ns for path in Path("sweep/runs").iterdir()}

    before = runs()
    close(sweep_rounding_alike("sweep"), expected["sweep"], 1e-9)
    assert runs() == before


if __name__ == "__main__":
    print(sweep(sys.argv[1]).tolist())
