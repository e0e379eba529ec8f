"""Time `ruleout predict` on one row from a cold start, and one row in a running process.

    python benchmarks/latency.py

Each figure is the median of CPU time, beside a baseline from the same run: a process that only
imports pandas and pyarrow, and scikit-learn's LogisticRegression on the same row. The results go
to benchmarks/results/latency.csv.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from scale import RESULTS, timed
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import ruleout
from ruleout._cli import main as command

MODELS = {"linear": {}, "mlp": {"epochs": 5}, "trees": {}, "cnn": {"epochs": 1}}


def start_seconds(*words):
    return round(statistics.median(timed(*words)[1] for _ in range(3)), 2)


def milliseconds(call):
    call()
    each = []
    for _ in range(7):
        started = time.process_time()
        for _ in range(30):
            call()
        each.append((time.process_time() - started) / 30)
    return round(1000 * statistics.median(each), 3)


def measure(name, frame, y, folder):
    model, data, graph = (str(folder / file) for file in ("model", "row.csv", "model.onnx"))
    ruleout.RuleOutClassifier(name, selection="uniform", **MODELS[name]).fit(frame, y).save(model)
    row, fitted = frame[:1], ruleout.load(model)
    row.to_csv(data, index=False)
    result = {
        "model": name,
        "command_seconds": start_seconds("-m", "ruleout", "predict", model, data, "-o", "-"),
        "array_ms": milliseconds(partial(fitted.predict_proba, row.to_numpy())),
        "frame_ms": milliseconds(partial(fitted.predict_proba, row)),
    }
    with redirect_stdout(sys.stderr):
        assert command(["export", model, "--onnx", graph]) == 0
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, settings, ["CPUExecutionProvider"])
    inputs = {"numbers": row.to_numpy(np.float64 if name == "trees" else np.float32)}
    result["onnx_ms"] = milliseconds(partial(session.run, None, inputs))
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--results", type=Path, default=RESULTS)
    results = parser.parse_args().results
    frame, truth = load_digits(return_X_y=True, as_frame=True)
    y = ruleout.simulate(truth, size=5)
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(name, frame, y, Path(folder)) for name in MODELS]
    row, plain = frame[:1], partial(LogisticRegression, tol=0.01)
    rows.append(
        {
            "model": "baseline",
            "command_seconds": start_seconds("-c", "import pandas, pyarrow.csv"),
            "array_ms": milliseconds(
                partial(plain().fit(frame.to_numpy(), truth).predict_proba, row.to_numpy())
            ),
            "frame_ms": milliseconds(partial(plain().fit(frame, truth).predict_proba, row)),
        }
    )
    table = pd.DataFrame(rows).assign(
        cores=os.cpu_count(),
        threads=os.environ.get("OMP_NUM_THREADS", ""),
        load=round(os.getloadavg()[1], 1),
    )
    table.to_csv(results / "latency.csv", index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
