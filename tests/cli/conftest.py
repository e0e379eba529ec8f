import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ruleout._cli import main


@pytest.fixture
def ruleout(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*tokens, status=0):
        found = main([str(token) for token in tokens])
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(
            out=out, err=err, json="--json" in tokens and out and json.loads(out)
        )

    return run


@pytest.fixture(scope="session")
def plants(tmp_path_factory):
    """Three classes that size and soil tell apart: true labels, simulated ones, and a model."""
    folder = tmp_path_factory.mktemp("plants")
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=900)
    frame = pd.DataFrame(
        {
            "size": (10 * (truth == 0) + rng.normal(size=900)).round(4),
            "soil": np.where(truth == 1, "sand", rng.choice(["clay", "peat"], 900)),
            "age": np.where(rng.random(900) < 0.1, np.nan, rng.integers(50, size=900)),
            "kind": np.array(["oak", "pine", "fern"])[truth],
        }
    )
    names = ("all.csv", "test.csv", "train.csv", "model.ruleout")
    known, test, train, model = (str(folder / name) for name in names)
    frame[:600].to_csv(known, index=False)
    frame[600:].to_csv(test, index=False)
    assert main(["simulate", known, "--truth", "kind", "--out", train]) == 0
    assert main(["fit", train, "--not", "not", "--model", "linear", "--out", model]) == 0
    return SimpleNamespace(known=known, test=test, train=train, model=model, frame=frame[600:])
