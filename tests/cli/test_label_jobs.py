import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import ruleout as library

LABELS = "--labels", "log.csv", "--id", "key", "--is", "says", "--by", "who"


@pytest.fixture
def truth(plants, tmp_path):
    """Three people vote on all rows but the last, and one of them guesses."""
    rng, frame = np.random.default_rng(0), plants.frame[:150]
    keys = [f"{at:04}" for at in range(150)]
    frame.drop(columns="kind").assign(key=keys, label="x").to_csv(
        tmp_path / "rows.csv", index=False
    )
    says = {"p": frame["kind"], "q": frame["kind"], "<r>": rng.permutation(frame["kind"])}
    log = pd.DataFrame(says).assign(key=keys)[:-1].melt("key", var_name="who", value_name="says")
    log.to_csv(tmp_path / "log.csv", index=False)
    return frame["kind"].tolist()


def test_clean_writes_items_and_labellers_as_python_finds_them(ruleout, truth):
    files = "--out", "out.csv", "--labellers", "who.csv", "--proba"
    ruleout("clean", "rows.csv", *LABELS, "--model", "linear", *files)
    out, who = pd.read_csv("out.csv", dtype={"key": str}), pd.read_csv("who.csv")
    assert list(out)[-6:] == ["ruleout_label", "confidence", "doubt", "p_fern", "p_oak", "p_pine"]
    assert (out["key"][7], out["ruleout_label"].tolist()) == ("0007", truth)
    assert out["doubt"].isna().tolist() == [False] * 149 + [True]
    assert list(who) == ["labeller", "statements", "error_rate", "low", "high"]
    assert (who["labeller"][0], who["statements"][0]) == ("<r>", 149)
    data = library.read("rows.csv", labels="log.csv", id="key", is_="says", by="who")
    found = library.clean(data, model="linear")
    np.testing.assert_allclose(found.items["doubt"], out["doubt"], atol=1e-5)
    assert found.items.index.tolist() == out["key"].tolist()


def test_clean_spares_its_inputs(ruleout, truth):
    assert "overwrite" in ruleout("clean", "rows.csv", *LABELS, "--out", "log.csv", status=2).err


def test_the_report_shows_the_labellers_and_doubts_without_a_holdout(ruleout, truth, tmp_path):
    options = "--model", "linear", "--holdout", 0, "--report", "r.html", "--out", "model"
    printed = ruleout("fit", "rows.csv", *LABELS, *options)
    assert "on which the labels disagree" in printed.out
    assert "contradict" not in printed.err
    page = (tmp_path / "r.html").read_text()
    assert "&lt;r&gt;" in page.split('id="labellers"')[1].split("</tr>")[1]
    assert page.split('id="doubts"')[1].count("<tr>") == 26


def test_plan_measures_and_forecasts(ruleout, plants, tmp_path):
    command = "plan", plants.train, "--not", "not", "--model", "linear", "--target", "90%"
    found = ruleout(*command, "--json", "--report", "plan.html").json
    assert [one["labels"] for one in found["curve"]] == [73, 142, 270, 480]
    assert found["curve"][-1]["accuracy"] > 0.95
    assert [one["needed"] for one in found["forecasts"]] == [0, 0, 0]
    assert "<img" in (page := (tmp_path / "plan.html").read_text())
    assert f"<h1>{ruleout(*command).out.splitlines()[-1]}</h1>" in page
    assert "Extrapolated" in ruleout(*command).out
    assert "from 0 to 1" in ruleout(*command[:-1], "high", status=2).err


def test_clean_aggregates_a_log_alone_without_torch(truth, tmp_path):
    code = "import sys; from ruleout._cli import main; main(); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", code, "clean", "log.csv", *LABELS[2:], "--out", "out.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert pd.read_csv(tmp_path / "out.csv")["label"].tolist() == truth[:-1]
    assert ("on which the labels disagree" in done.stdout, done.stderr) == (True, "")
