"""Models that a release wrote must open, and predict as they did, in every later release.

`saved/vN/` holds format version N. Its files are never made anew. For a new version, run this
file as a script, which adds that version's folder.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from torch import nn

import ruleout
from ruleout._io.model_file import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"
ROWS = np.arange(90)
WAVES = np.sin(np.outer(ROWS % 3 + 1, np.arange(36))) + np.cos(np.outer(ROWS, np.arange(36))) / 2
TABLE = pd.DataFrame(
    {
        "size": np.where(ROWS % 11, WAVES[:, 1], np.nan),
        "price": np.exp(ROWS / 9 + WAVES[:, 2]),
        "colour": np.array(["red", "Café", None, "red"], dtype=object)[ROWS % 4],
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(31 * ROWS, "h"),
    }
)
NUMBERS = WAVES[:, 1:4]
IMAGES = (80 * (WAVES + 1.5)).astype(np.uint8).reshape(-1, 6, 6)
TEXTS = [f"{['lost card', 'a loan', 'my app'][row % 3]} no {row}" for row in ROWS]
WIDE = sparse.csr_array((np.full(90, 20.0), (ROWS, ROWS % 6 * 100)), shape=(90, 600))
MODELS = {
    "linear": (TABLE, {"model": "linear", "holdout": 0.2}),
    "kernel": (NUMBERS, {"model": "kernel"}),
    "trees": (TABLE, {"model": "trees"}),
    "mlp": (IMAGES, {"model": "mlp"}),
    "cnn": (IMAGES, {"model": "cnn", "epochs": 8}),
    "larger-cnn": (IMAGES.repeat(3, axis=1).repeat(3, axis=2), {"model": "cnn", "epochs": 8}),
    "densenet22": (IMAGES, {"model": "densenet22", "epochs": 3}),
    "text": (TEXTS, {"encoder": "none"}),
    "sparse": (WIDE, {}),
    "cpe": (NUMBERS, {"model": "linear", "loss": "cpe"}),
    "own": (NUMBERS, {"model": nn.Linear(3, 3)}),
}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_predicts_as_it_did(version, name):
    folder = SAVED / f"v{version}"
    model = ruleout.load(folder / f"{name}.ruleout", nn.Linear(3, 3) if name == "own" else None)
    expected = json.loads((folder / "probabilities.json").read_text())[name]
    assert model.classes_.tolist() == ["01", "NA", "é"]
    np.testing.assert_allclose(model.predict_proba(MODELS[name][0])[:6], expected, atol=1e-3)


if __name__ == "__main__":
    (folder := SAVED / f"v{FORMAT_VERSION}").mkdir()
    y = ruleout.simulate(np.array(["01", "NA", "é"])[ROWS % 3])
    found = {}
    for name, (x, options) in MODELS.items():
        model = ruleout.RuleOutClassifier(**options).fit(x, y)
        model.save(folder / f"{name}.ruleout")
        found[name] = model.predict_proba(x)[:6].round(5).tolist()
    (folder / "probabilities.json").write_text(json.dumps(found) + "\n")
