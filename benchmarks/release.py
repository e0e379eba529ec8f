"""Fit the default with today's code or with the last release's, each in a process of its own."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import ruleout

RELEASE = "eb97903"
ROOT = Path(__file__).parents[1]


def both(x, y, x_test, truth, seed):
    """The two as methods of `Runs`. Classes are numbers from 0, and `y` rules some out."""
    arrays = {"y": np.asarray(y), "truth": truth}
    return {
        name: partial(measure, commit, x, x_test, arrays, seed)
        for name, commit in (("today", None), ("released", RELEASE))
    }


def measure(commit, x, x_test, arrays, seed):
    with tempfile.TemporaryDirectory() as folder:
        if commit:
            source = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
            with tarfile.open(fileobj=io.BytesIO(source)) as archive:
                archive.extractall(folder, filter="data")
        if isinstance(x, pd.DataFrame):
            pd.concat([x, x_test]).rename(columns=str).to_parquet(Path(folder, "x.parquet"))
        else:
            arrays = arrays | {"x": np.concatenate([x, x_test])}
        np.savez(Path(folder, "arrays"), **arrays)
        paths = {"PYTHONPATH": str(Path(folder if commit else ROOT, "src"))}
        command = [sys.executable, __file__, folder, str(seed)]
        return json.loads(subprocess.check_output(command, env=os.environ | paths))


def fit(folder, seed):
    arrays = np.load(folder / "arrays.npz")
    x = arrays["x"] if "x" in arrays else pd.read_parquet(folder / "x.parquet")
    n = len(y := arrays["y"])
    # Imports are no part of the fit's time.
    ruleout.RuleOutClassifier(epochs=1).fit(np.eye(90, 3), np.arange(90) % 3)
    started = time.process_time()
    model = ruleout.RuleOutClassifier(random_state=seed).fit(x[:n], y)
    seconds = time.process_time() - started
    return {"test": 100 * np.mean(model.predict(x[n:]) == arrays["truth"]), "seconds": seconds}


if __name__ == "__main__":
    print(json.dumps(fit(Path(sys.argv[1]), int(sys.argv[2]))))
