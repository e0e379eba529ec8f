"""Copies and serial numbers, which would flatter a figure."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import ruleout

pytestmark = pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")
TEXTS = [
    "My card has not arrived yet",
    "Hi team, my card has not arrived yet. Thanks!",
    "hello my card has not arrived yet thank you",
    "Dear Sam,\nMy  card has NOT arrived yet.\n\nBest, Kim",
    "My card has arrived",
    "Hello, how do I change my PIN?",
    "Hello, why was I charged twice?",
]


def test_a_text_under_another_greeting_is_a_copy():
    frame = pd.DataFrame({"text": TEXTS, "wrong": list("abababa")})
    assert ruleout.read(frame, not_="wrong", text="text").groups.tolist() == [0, 0, 0, 0, 1, 2, 3]
    model = ruleout.RuleOutClassifier(encoder="none", kinds={"text": "text"})
    model.fit(frame[["text"]].iloc[[1, 5]], ["a", "b"])
    assert model.trained_on(frame).tolist() == [True] * 4 + [False, True, False]


def test_a_picture_under_another_path_is_a_copy(tmp_path):
    for name, shade in (("a.png", 0), ("b.png", 200)):
        Image.new("L", (8, 8), shade).save(tmp_path / name)
    shutil.copy(tmp_path / "a.png", tmp_path / "c.png")
    (tmp_path / "rows.csv").write_text("image,wrong\na.png,x\nb.png,y\n./a.png,x\nc.png,x\n")
    assert ruleout.read(tmp_path / "rows.csv", not_="wrong").groups.tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("memory", [2, 1e-4])
def test_repeated_rows_stay_on_one_side(memory):
    rng = np.random.default_rng(0)
    items = rng.permutation(np.arange(6000) % 500)
    x, y = rng.normal(size=(500, 4))[items], ruleout.simulate(rng.integers(3, size=500)[items])
    model = ruleout.RuleOutClassifier("linear", "auto", "uniform", holdout=0.2, memory=memory)
    held = model.fit(x, y).held_out_[0]
    assert len(held) == 12 * len(set(items[held]))


def test_rows_of_a_few_categories_are_no_copies():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(list("pqrs"), (2000, 4)), columns=["a", "b", "c", "wrong"])
    assert ruleout.read(frame, not_="wrong").groups is None


@pytest.mark.parametrize("seed", range(3))
def test_serial_numbers_are_left_out_and_measurements_stay(seed):
    rng = np.random.default_rng(seed)
    truth = np.sort(rng.integers(4, size=1200))
    sparse = np.cumsum(rng.integers(1, 500, 1200))
    columns = {
        "counter": 7000 + np.arange(1200),
        "with_holes": sparse,
        "opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(sparse, "s"),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(1200) // 10, "D"),
        "area": (1e6 * (truth + rng.normal(size=1200) / 3)).round(),
        "weight": truth + rng.random(1200),
        "lot": rng.permutation(1200) * 2,
        "wrong": (truth + rng.integers(1, 4, 1200)) % 4,
    }
    frame = pd.DataFrame(columns).iloc[rng.permutation(1200), ::-1]
    data = ruleout.read(frame, not_="wrong")
    assert set(data.X) == {"area", "weight", "lot"}
    assert "'counter' looks like serial numbers" in " ".join(data.warnings)
    assert "counter" in ruleout.read(frame, not_="wrong", keep="counter").X
