"""Time `ruleout reproduce` beside a plain PyTorch loop, and beside the bare matrix products.

    python benchmarks/sweep_speed.py [--data DIR] [--threads N] [--case NAME] [--cpu-time]

Run it on a quiet machine. The command is timed whole, from its start to its last figure. The plain
loop does the same work for each epoch: it trains, and predicts the validation and test rows. Its
runs are alike and follow one another, so a few epochs of one run are timed and multiplied, and
none of its start-up is counted. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import ruleout
from ruleout._training.matmul import product

BATCH, TRAINING_ROWS, HIDDEN, CLASSES = 256, 54_000, 500, 10
MOST_GB = 3
COMMAND = "import sys; from ruleout._cli import main; sys.exit(main())"


class Case(NamedTuple):
    model: str
    runs: int
    epochs: int
    target: float
    filters: str


CASES = {
    "60 linear runs": Case("linear", 60, 30, 28, "--trials 10"),
    "6 MLP runs": Case("mlp", 6, 10, 3, "--trials 1"),
    "one linear run": Case("linear", 1, 100, 4, "--trials 1 --loss l-w"),
}


def time_command(case, arguments):
    """Seconds and peak gigabytes."""
    with tempfile.TemporaryDirectory() as out:
        words = (
            f"gao2021-table1 --dataset fashion-mnist --model {case.model} {case.filters}".split()
        )
        words += ["--epochs", str(case.epochs), "--device", "cpu", "--out", out]
        words += ["--data", arguments.data] if arguments.data else []
        started = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, "-c", COMMAND, "reproduce", *words],
            env={**os.environ, "OMP_NUM_THREADS": str(arguments.threads)},
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        if status or len(list(Path(out, "runs").glob("*.json"))) != case.runs:
            raise SystemExit(f"The command didn't finish {case.runs} runs: {' '.join(words)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return usage.ru_utime + usage.ru_stime if arguments.cpu_time else seconds, peak


def plain_epoch(model_name, data):
    """A function that does one epoch of `l-w`, as research code would."""
    x, x_test = (torch.from_numpy(part).flatten(1) for part in (data.x, data.x_test))
    ruled_out = torch.from_numpy(ruleout.simulate(data.y).mask.argmax(1))
    rows = TensorDataset(x[:TRAINING_ROWS], ruled_out[:TRAINING_ROWS])
    loader = DataLoader(rows, BATCH, shuffle=True)
    model = nn.Linear(x.shape[1], CLASSES)
    if model_name == "mlp":
        model = nn.Sequential(nn.Linear(x.shape[1], HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, CLASSES))
    adam = torch.optim.Adam(model.parameters(), lr=5e-5, weight_decay=1e-4)

    def epoch():
        for inputs, label in loader:
            p_not = 1 - model(inputs).softmax(1)
            weight = 1 + p_not.gather(1, label[:, None])[:, 0] / (CLASSES - 1)
            loss = (weight * nn.functional.cross_entropy(p_not, label, reduction="none")).mean()
            adam.zero_grad()
            loss.backward()
            adam.step()
        with torch.no_grad():
            for held_out in (x[TRAINING_ROWS:], x_test):
                model(held_out).argmax(1)

    return epoch


def products_epoch(case, data):
    """A function that does one epoch's products with the first layer, for all runs at once."""
    x = torch.from_numpy(data.x[:BATCH]).flatten(1)
    weights = torch.randn(case.runs * (HIDDEN if case.model == "mlp" else CLASSES), x.shape[1])
    held_out = len(data.x) - TRAINING_ROWS + len(data.x_test)

    def epoch():
        for _ in range(round(TRAINING_ROWS / BATCH)):
            product(product(weights, x), x.T)
        for _ in range(round(held_out / BATCH)):
            product(weights, x)

    return epoch


def timed(function, clock):
    started = clock()
    function()
    return clock() - started


def measure(case, data, arguments):
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    plain = plain_epoch(case.model, data)
    plain()
    # Epochs on both sides of the command even out a drift in the machine's speed.
    epochs = [timed(plain, clock) for _ in range(2)]
    command, peak = time_command(case, arguments)
    epochs += [timed(plain, clock) for _ in range(2)]
    loop = statistics.median(epochs) * case.epochs * case.runs
    bare = timed(products_epoch(case, data), clock) * case.epochs
    return {
        "epochs": case.epochs,
        "command_seconds": round(command, 1),
        "plain_seconds": round(loop, 1),
        "products_seconds": round(bare, 1),
        "speedup": round(loop / command, 2),
        "limit": round(loop / bare, 2),
        "target": case.target,
        "peak_gb": round(peak, 2),
        "met": loop / command >= case.target and peak < MOST_GB,
    }


def processor():
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.processor()}, {torch.backends.cpu.get_cpu_capability()}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="a folder with the data sets; by default they download")
    parser.add_argument("--threads", type=int, default=1, help="for all three; by default 1")
    parser.add_argument("--case", choices=CASES, action="append", help="run only this; no record")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "papers")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    data = ruleout.papers.load_dataset("fashion-mnist", arguments.data)
    found = {}
    for name in arguments.case or CASES:
        found[name] = measure(CASES[name], data, arguments)
        print(name, found[name], flush=True)
    if not arguments.case:
        record = {
            "processor": processor(),
            "torch": torch.__version__,
            "threads": arguments.threads,
            "clock": "CPU time" if arguments.cpu_time else "wall-clock time",
            "cases": found,
        }
        arguments.out.mkdir(parents=True, exist_ok=True)
        (arguments.out / "speed.json").write_text(json.dumps(record, indent=2) + "\n")
    return 0 if all(one["met"] for one in found.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
