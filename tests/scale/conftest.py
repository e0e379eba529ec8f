import json
from types import SimpleNamespace

import numpy as np
import pytest

import ruleout
from ruleout._cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        found = main(line.split())
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(out=out, err=err, json="--json" in line and json.loads(out))

    return run


@pytest.fixture(scope="session")
def clouds():
    """6,000 rows of four overlapping classes, sorted by class, with one ruled-out class each."""
    truth = np.repeat(np.arange(4), 1500)
    x = 2.5 * np.eye(4, 6)[truth] + np.random.default_rng(0).normal(size=(6000, 6))
    return 100 + 10 * x, truth, ruleout.simulate(truth)


@pytest.fixture(scope="session")
def pictures(draw_pictures):
    return draw_pictures(1300)
