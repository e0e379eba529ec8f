"""Give the default a thirtieth of the time that a plain loop takes for 300 MLP epochs on Fashion.

    python benchmarks/default_speed.py [--data DIR]

Run it on a quiet machine. Exits 1 if the fit overruns that time or fails to pass 83.40%.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch
from default_cases import images
from sweep_speed import plain_epoch, timed

import ruleout

PAPERS_BEST = 83.40


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="a folder with the data sets; by default they download")
    folder = parser.parse_args().data
    epoch = plain_epoch("mlp", ruleout.papers.load_dataset("fashion-mnist", folder))
    epoch()
    plain = 300 * statistics.median(timed(epoch, time.perf_counter) for _ in range(3))

    x, truth, x_test, truth_test = images("fashion-mnist", folder)
    y = ruleout.simulate(truth)
    model = ruleout.RuleOutClassifier(time_limit=plain / 30)
    seconds = timed(lambda: model.fit(x, y), time.perf_counter)
    accuracy = 100 * np.mean(model.predict(x_test) == truth_test)
    found = {
        "plain_seconds": round(plain, 1),
        "fit_seconds": round(seconds, 1),
        "ratio": round(plain / seconds, 1),
        "accuracy": round(accuracy, 2),
        "threads": torch.get_num_threads(),
        "chosen": model.summary_[-1],
    }
    print(text := json.dumps(found, indent=2))
    (Path(__file__).parent / "results" / "default_speed.json").write_text(text + "\n")
    return 0 if seconds <= plain / 30 and accuracy > PAPERS_BEST else 1


if __name__ == "__main__":
    sys.exit(main())
