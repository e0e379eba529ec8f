"""Time sweeps on a CUDA device beside the plain PyTorch loop there, and fit the default.

    python benchmarks/gpu.py [--data DIR]

A sweep's figure is the median epoch after the first two, and includes predicting the validation and
test rows. So it leaves out start-up, on both sides.
"""

import argparse
import json
import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from default import measure
from default_cases import images
from sweep_speed import CASES, plain_epoch, timed

from ruleout import losses, papers, simulate
from ruleout.papers._experiments import TABLES
from ruleout.papers._stack import train_stack
from ruleout.papers._sweep import plan

EPOCHS = 7


def stack_epoch(case, data):
    table = TABLES["gao2021-table1"].narrowed({"model": case.model})
    table = replace(
        table, protocol=replace(table.protocol, epochs=EPOCHS, trials=-(-case.runs // 6))
    )
    runs = [run for runs in plan(table, data, 0, {}).values() for run in runs][-case.runs :]
    named, ends = {run.loss: losses.get(run.loss) for run in runs}, []
    each = [named[run.loss] for run in runs]
    train_stack(data, runs, each, "cuda", advance=lambda _: ends.append(time.perf_counter()))
    return float(np.median(np.diff(ends)[2:]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="a folder with the data sets; by default they download")
    folder = parser.parse_args().data
    data = papers.load_dataset("fashion-mnist", folder)
    found = {}
    for name, case in CASES.items():
        epoch = plain_epoch(case.model, data, "cuda")
        plain = statistics.median([timed(epoch, time.perf_counter) for _ in range(5)][2:])
        ours = stack_epoch(case, data)
        found[name] = {
            "epoch_seconds": round(ours, 4),
            "plain_seconds": round(plain * case.runs, 3),
            "speedup": round(plain * case.runs / ours, 1),
        }
    record = {"device": torch.cuda.get_device_name(), "torch": torch.__version__, "cases": found}
    x, truth, *test = images("fashion-mnist", folder)
    record["default"] = measure(x, simulate(truth), *test, 0)
    print(text := json.dumps(record, indent=2))
    (Path(__file__).parent / "results" / "gpu.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
