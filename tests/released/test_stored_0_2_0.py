"""Files that version 0.2.0 wrote still mean what they meant."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ruleout

CLASSES = ["a", "b", "c"]
POINTS = pd.DataFrame({"x": [0.5, 1.9, 2.1, 3.0, 3.9, 4.1, 5.5, 40.0], "shade": list("pqpqpqpq")})
# What is said of those rows: the labellers contradict each other, and the model never met one.
LATER = {
    "voters": {
        "is_": list("babacbcabcacab"),
        "by": ["careful", "swaps", "careless", "careful", "swaps", "careful", "careless"] * 2,
        "item": [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7],
    },
    "answers": {
        "suggested": list("aabbbbccbccc"),
        "answer": [True, False] * 6,
        "by": ["careful", "careless", "careless", "careful", "new", "careful"] * 2,
        "item": [0, 0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 6],
    },
    "rules": {
        "is_": list("acacb"),
        "by": ["low", "high", "low", "high", "middle"],
        "item": [1, 1, 3, 5, 5],
    },
}
TEAM = "items.csv --labels 0.2.0/one.csv --labels 0.2.0/two.csv"
REVIEW = "items.csv --classes a,b,c --name agent_1 --answers 0.2.0/one.csv"


@pytest.fixture
def expected():
    return json.loads(Path("0.2.0/expected.json").read_text())


def close(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def later_labels(name):
    return ruleout.labels(**LATER[name], n_items=len(POINTS), classes=CLASSES)


def read_team(run):
    line = f"fit {TEAM} --model linear --out new.ruleout --json"
    found = json.loads(run(line))
    labellers = ruleout.load("new.ruleout").labellers_.sort_values("labeller")
    return {
        **{key: found[key] for key in ("rows", "items", "classes", "labels", "features")},
        "statements": dict(zip(labellers["labeller"], labellers["statements"], strict=True)),
    }


@pytest.mark.parametrize("name", LATER)
def test_a_model_keeps_its_labellers(name, expected):
    model, stored = ruleout.load(f"0.2.0/{name}.ruleout"), pd.DataFrame(expected[name]["labellers"])
    labellers = model.labellers_.reset_index(drop=True)[stored.columns]
    pd.testing.assert_frame_equal(labellers, stored, check_dtype=False, atol=1e-6)
    assert model.summary_ == expected[name]["summary"]
    close(model.predict_proba(POINTS), expected[name]["probabilities"])


@pytest.mark.parametrize("name", LATER)
def test_a_model_weighs_later_statements_as_it_did(name, expected):
    model, labels = ruleout.load(f"0.2.0/{name}.ruleout"), later_labels(name)
    assert model.predict(POINTS, labels=labels).tolist() == expected[name]["given_labels"]
    close(model.predict_proba(POINTS, labels=labels), expected[name]["posterior"], 1e-3)


@pytest.mark.parametrize("name", LATER)
def test_a_model_with_labellers_is_saved_again_whole(name):
    model, labels = ruleout.load(f"0.2.0/{name}.ruleout"), later_labels(name)
    model.save("again.ruleout")
    again = ruleout.load("again.ruleout")
    pd.testing.assert_frame_equal(again.labellers_, model.labellers_)
    close(again.predict_proba(POINTS, labels=labels), model.predict_proba(POINTS, labels=labels))


@pytest.mark.parametrize("name", ["true", "ruled-out"])
def test_shortlists_and_familiarity(name, expected):
    model, stored = ruleout.load(f"0.2.0/{name}.ruleout"), expected[name]
    close(model.predict_proba(POINTS), stored["probabilities"])
    close(model.familiarity(POINTS), stored["familiarity"], 0.01)
    for coverage, sets in stored["sets"].items():
        assert model.predict_sets(POINTS, float(coverage)).tolist() == sets
    close([model.estimate_.low, model.estimate_.value, model.estimate_.high], stored["estimate"])


def test_familiarity_with_texts_beside_numbers(expected):
    model, stored = ruleout.load("0.2.0/notes.ruleout"), expected["notes"]
    rows = pd.DataFrame(stored["rows"])
    close(model.predict_proba(rows), stored["probabilities"])
    close(model.familiarity(rows), stored["familiarity"], 0.02)


def test_fit_reads_a_teams_answers(run, expected):
    assert read_team(run) == expected["team"]
    data = ruleout.read("items.csv", labels=["0.2.0/one.csv", "0.2.0/two.csv"])
    assert data.y.mask.astype(int).tolist() == expected["team_mask"]


def test_a_named_review_goes_on_from_its_answers_and_picks(reviewing, expected):
    before = pd.read_csv("0.2.0/one.csv", dtype=str)
    with reviewing(REVIEW) as send:
        _, state = send("GET /state")
        assert state["counts"] == expected["counts"]
        send("POST /answer", {"turn": state["turn"], "answer": "no"})
    after = pd.read_csv("0.2.0/one.csv", dtype=str)
    pd.testing.assert_frame_equal(after[before.columns][:-1], before)
    assert after[["answer", "by"]].iloc[-1].tolist() == ["no", "agent_1"]
