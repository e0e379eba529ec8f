"""`predict --coverage` and `--familiarity`."""

import numpy as np
import pandas as pd
import pytest

import ruleout as package
from ruleout._cli import predict


def test_the_command_gives_what_python_does_in_any_chunks(ruleout, plants, monkeypatch):
    options = "--coverage", 0.9, "--familiarity", "--min-confidence", 0.9999, "--not", "not"
    told = ruleout("predict", plants.model, plants.train, *options, "-o", "whole.csv", "--json")
    assert told.json["columns"] == ["prediction", "confidence", "candidates", "familiarity"]
    assert told.json["warnings"] == []
    model, data = package.load(plants.model), package.read(plants.train, not_="not")
    sets, written = model.predict_sets(data, 0.9, labels=data.y), pd.read_csv("whole.csv")
    assert [sorted(cell.split(";")) for cell in written["candidates"]] == [
        model.classes_[row].tolist() for row in sets
    ]
    assert told.json["mean_candidates"] == pytest.approx(sets.sum(axis=1).mean())
    assert written["prediction"].isna().any()
    np.testing.assert_allclose(written["familiarity"], model.familiarity(data), atol=1e-8)
    monkeypatch.setattr(predict, "_MOST_CELLS", 400)
    ruleout("predict", plants.model, plants.train, *options, "-o", "parts.csv")
    pd.testing.assert_frame_equal(pd.read_csv("parts.csv"), written, atol=1e-5)


@pytest.mark.parametrize(
    "names", [["oak", "pine", "fern"], ["a", "a;b", "b"], ["Café, bar", "=1|2", 'say "C#"']]
)
def test_one_of_reads_the_candidates_back(ruleout, names):
    truth = np.arange(300) % 3
    frame = pd.DataFrame({"size": (truth + np.random.default_rng(0).normal(size=300) / 2).round(3)})
    frame.to_csv("rows.csv", index=False)
    model = package.RuleOutClassifier("linear")
    model.fit(frame, package.labels(is_=np.array(names)[truth])).save("model")
    told = ruleout("predict", "model", "rows.csv", "--coverage", 0.95, "-o", "out.csv")
    sets = model.predict_sets(frame)
    assert f"with {sets.sum(axis=1).mean():.1f} of 3 classes as candidates" in told.out
    assert {1, 2} <= {*sets.sum(axis=1)}
    y = package.read("out.csv", one_of="candidates", drop=["prediction", "confidence"]).y
    assert sorted(y.classes) == sorted(names)
    np.testing.assert_array_equal(~y.with_classes(model.classes_).mask, sets)


def test_a_file_of_strangers_is_told_of_once(ruleout, plants, monkeypatch):
    monkeypatch.setattr(predict, "_MOST_CELLS", 90)
    plants.frame.assign(size=plants.frame["size"] + 40 * (np.arange(300) < 150)).to_csv("new.csv")
    told = ruleout("predict", plants.model, "new.csv", "-o", "out.csv").err
    assert told.count("warning") == 1
    assert "% of the rows look unfamiliar" in told


def test_a_percentage_is_refused_before_anything_is_written(ruleout, plants, tmp_path):
    told = ruleout("predict", plants.model, plants.test, "--coverage", 95, "-o", "o.csv", status=2)
    assert "such as 0.95, not 95" in told.err
    assert not (tmp_path / "o.csv").exists()
