"""Measure what docs/paper-results.md shows. `papers_page.py` then writes the page.

    OMP_NUM_THREADS=1 python benchmarks/papers_run.py JOB [NAME ...] [--data DIR] [--device NAME]

cells   Train the papers' cells that are missing or out of date, into trials.csv and curves.parquet.
        Stop it at any time: it goes on where it was. Several copies share out the sweeps.
list    Show the sweeps that `cells` has left, in its order.
reruns  Train far cells again with one thing changed, to test a cause, into reruns.csv.
speed   Time `ruleout reproduce` beside a plain PyTorch loop, into speed.json. Use a quiet machine.
"""

import argparse
import itertools
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from filelock import FileLock, Timeout
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import ruleout
from ruleout import losses, papers
from ruleout._devices import pick_device
from ruleout._io.outputs import atomic_write
from ruleout._io.table import frame_table
from ruleout._io.write import write_table
from ruleout._messages import check_choice
from ruleout.errors import RuleOutError
from ruleout.papers._experiments import CELL, FULL_GRID, TABLES
from ruleout.papers._loaders import files_of, read_posts, reduce_texts
from ruleout.papers._results import grid_text
from ruleout.papers._sweep import run_experiment

RESULTS = Path(__file__).parent / "results" / "papers"
WORK = RESULTS / "work"
PICTURE_SETS = ["mnist", "fashion-mnist", "kmnist"]
SMALL_TABLES = ["dermatology", "yeast", "texture", "control"]
# Values of the column `device` for cells whose matrix products the package can't reproduce exactly.
OTHER_ARITHMETIC = ["cpu-other-bfloat16", "cpu-skip-zeros"]


def column_protocol(table, dataset, model):
    """The table, with the trials and the grid that every method of one column gets.

    Feng et al. search 36 settings. A column gets more of them where cells fell well short on fewer.
    """
    protocol = TABLES[table]
    if table.startswith("gao"):
        linear_trials = 10 if table == "gao2021-table1" else 3
        return replace(protocol, trials=linear_trials if model == "linear" else 1)
    rates, decays = protocol.learning_rates, protocol.weight_decays
    if dataset in ("dermatology", "yeast", "texture"):
        rates, decays = FULL_GRID, FULL_GRID
    elif table == "feng2020-table6":
        rates = (1e-5, 1e-4)
    elif dataset == "cifar10":
        rates = (1e-3,)
    elif dataset == "20news":
        rates, decays = (rates[1:], (1e-6, 1e-4)) if model == "mlp" else (rates, FULL_GRID[:4])
    elif model == "mlp":
        rates, decays = rates[:3], (1e-5, 1e-3)
    trials = 5 if dataset in SMALL_TABLES else 1
    return replace(protocol, learning_rates=rates, weight_decays=decays, trials=trials)


def settings_in(grid):
    """The pairs of a learning rate and a weight decay that the text of a grid names."""
    axes = (map(float, re.findall(r"\d[\d.e-]*", axis)) for axis in grid.split(" and "))
    return frozenset(itertools.product(*axes))


def tuning_cell_of(cell):
    """The cell whose search gives this one its setting. Only an MLP's may be another cell.

    Each method searches once, on random sizes, and the picture sets share KMNIST's search.
    `before` multiplies an epoch's steps by the set size, so `after` searches for it.
    """
    if cell.model != "mlp" or not cell.labels.startswith("size"):
        return cell
    dataset = "kmnist" if cell.dataset in PICTURE_SETS else cell.dataset
    decompose = cell.decompose and "after"
    return cell._replace(dataset=dataset, labels="size=random", decompose=decompose)


def settings_due(table, cell, trials):
    """What a cell must have tried: its column's grid, or else what its tuning cell picked.

    None while that cell has yet to search.
    """
    grid = settings_in(grid_text(column_protocol(table, cell.dataset, cell.model)))
    if (tuning := tuning_cell_of(cell)) == cell:
        return grid
    for row in rows_of(tuning, trials).itertuples():
        if has_tried(row.grid, grid):
            pick = row.learning_rate_by_ruled_out, row.weight_decay_by_ruled_out
            return frozenset([tuple(map(float, pick))])
    return None


def has_tried(grid, due):
    return due is not None and due <= settings_in(grid)


def sweep_of(table, cell):
    """The rank and name of the sweep that trains a cell. Searches come first, and CIFAR-10 last."""
    name = f"{table}-{cell.dataset}-{cell.model}-{cell.labels}"
    searches = tuning_cell_of(cell) == cell
    is_before = cell.decompose == "before" and cell.labels != "size=1"
    if is_before:
        name += "-before"
    elif searches and cell.model == "mlp" and table.startswith("feng"):
        name += f"-{cell.loss}"  # A whole column would take hours to give a result.
    return (cell.dataset == "cifar10", is_before, not searches), name


def all_sweeps():
    """Experiments by name, in the order to run them."""
    sweeps, cells_by_sweep = {}, {}
    for table, experiment in TABLES.items():
        for cell in experiment.cells:
            cells_by_sweep.setdefault((*sweep_of(table, cell), table), []).append(cell)
    for (_, name, table), cells in sorted(cells_by_sweep.items()):
        protocol = column_protocol(table, cells[0].dataset, cells[0].model)
        sweeps[name] = replace(protocol, cells=tuple(cells))
        if not any(cell.loss in plotted_losses(protocol) for cell in cells):
            # Measuring the training rows would take a quarter of the time, for no figure.
            sweeps[name] = replace(sweeps[name], plots=(), extras=())
    return sweeps


def plotted_losses(experiment):
    every = [cell.loss for cell in experiment.cells]
    return {loss for plot in experiment.plots for loss in plot.losses or every}


def read_trials():
    """A row for each cell and trial that ran for all epochs on all of the data."""
    trials = pd.read_csv(RESULTS / "trials.csv", keep_default_na=False)
    return trials[~trials["note"].str.contains("short|partial")]


def rows_of(cell, trials):
    return trials[(trials[CELL] == list(cell)).all(axis=1)]


def remaining(sweep):
    """The sweep's cells that lack trials or settings, by their `settings_due`."""
    trials, cells_by_due = read_trials(), {}
    for cell in sweep.cells:
        due, rows = settings_due(sweep.table, cell, trials), rows_of(cell, trials)
        grids = rows.loc[~rows["device"].isin(OTHER_ARITHMETIC), "grid"]
        if sum(has_tried(grid, due) for grid in grids) < sweep.trials:
            cells_by_due.setdefault(due, []).append(cell)
    return cells_by_due


def experiment_of(sweep, cells, due):
    rates, decays = zip(*sorted(due), strict=True)
    experiment = replace(sweep, cells=tuple(cells))
    return experiment.with_settings(learning_rates=rates, weight_decays=decays)


def device_text(name, bfloat16):
    return pick_device(name).type + ("-bfloat16" if bfloat16 else "")


def train_cells(experiment, arguments):
    """Train, and replace the cells' rows. Columns without a suffix are as true labels pick."""
    settings = {"data": arguments.data, "device": arguments.device, "verbose": sys.stderr.isatty()}
    settings["bfloat16"] = arguments.bfloat16
    by_truth, by_ruled_out = (
        run_experiment(experiment.with_settings(**settings, out=WORK, pick_by=by))
        for by in ("truth", "ruled-out")
    )
    picks = by_ruled_out.trials[["accuracy", "learning_rate", "weight_decay"]]
    trials = by_truth.trials.join(picks.add_suffix("_by_ruled_out"))
    trials = trials.merge(by_truth.table[[*CELL, "epochs", "grid", "note"]])
    trials["device"] = device_text(arguments.device, arguments.bfloat16)

    def replace_cells(old, new):
        kept = ~old.set_index(CELL).index.isin(experiment.cells)
        return pd.concat([old[kept], new])

    with FileLock(WORK / "results.lock"):
        if len(curves := plotted_curves(by_truth.curves, experiment)):
            curves = replace_cells(pd.read_parquet(RESULTS / "curves.parquet"), curves)
            with atomic_write(RESULTS / "curves.parquet") as temporary:
                curves.to_parquet(temporary, index=False, compression="zstd")
        old = pd.read_csv(RESULTS / "trials.csv", keep_default_na=False)
        write_table(RESULTS / "trials.csv", frame_table(replace_cells(old, trials)))


def plotted_curves(curves, experiment):
    """Only what the experiment's figures show, so that the file stays small."""
    measures = list(dict.fromkeys(plot.measure for plot in experiment.plots))
    shown = curves["loss"].isin(plotted_losses(experiment))
    curves = curves.loc[shown, [*CELL, "trial", "epoch", *measures]]
    curves = curves.round(3).astype(dict.fromkeys(measures, "f4"))
    return curves.assign(epochs=experiment.epochs)


def chosen(what, named, names):
    for name in names:
        check_choice(what, name, named)
    return {name: named[name] for name in names or named}


def run_cells(arguments):
    if not (RESULTS / "bounds.csv").exists():
        bounds = papers.reproduce("bounds", data=arguments.data, out=WORK)
        write_table(RESULTS / "bounds.csv", frame_table(bounds.table))
    for name, sweep in chosen("sweep", all_sweeps(), arguments.names).items():
        with suppress(Timeout), FileLock(WORK / f"{name}.lock", timeout=0):
            for due, cells in remaining(sweep).items():
                if due is None:
                    print(name, "waits for a search. Repeat the command after it.", flush=True)
                    continue
                print(time.strftime("%X"), "start", name, flush=True)
                train_cells(experiment_of(sweep, cells, due), arguments)
                print(time.strftime("%X"), "done", name, flush=True)


def list_sweeps(arguments):
    for name, sweep in chosen("sweep", all_sweeps(), arguments.names).items():
        for due, cells in remaining(sweep).items():
            grid = grid_text(experiment_of(sweep, cells, due)) if due else "a setting yet to pick"
            print(f"{name}: {', '.join(dict.fromkeys(cell.loss for cell in cells))} at {grid}")


def equal_shares(*names, decompose="after"):
    return {name: losses.get(name, decompose=decompose, shares=np.full(10, 0.1)) for name in names}


def news_without_headers(folder):
    posts, groups = read_posts(*files_of("20news", folder))
    bodies = [text.decode("latin-1").partition("\n\n")[2] for text in posts]
    return papers.Dataset("20news", reduce_texts(bodies), groups)


def unscaled(name, folder):
    data = papers.load_dataset(name, folder)
    return papers.Dataset(name, data.x, data.y)


def shared_split(name, n_classes, seed):
    """Gao and Zhang's matrix if one order of the classes serves every row."""
    order = np.random.default_rng(seed).permutation(n_classes)
    descending = -np.sort(-ruleout.selection_matrix(name)[0])[:-1]
    matrix = np.zeros((n_classes, n_classes))
    for true in range(n_classes):
        matrix[true, order[order != true]] = descending
    return matrix


def rotated_split(name, n_classes, seed):
    """Gao and Zhang's matrix if each row is the one above, moved by a class."""
    first = ruleout.selection_matrix(name, n_classes, seed)[0]
    return np.array([np.roll(first, true) for true in range(n_classes)])


def all_reruns():
    """The arguments of each rerun's sweep. `matrix` stands in for `selection_matrix`."""
    table1 = {"loss": equal_shares("ga", "nn")}
    table4 = {"dataset": "fashion-mnist", "labels": ["set1", "set2", "set3"], "trials": 1}
    table4["loss"] = {name: name for name in ("forward", "l-w", "ga")}
    table4["loss"]["ga, equal shares"] = equal_shares("ga")["ga"]
    feng = {"protocol": "feng2020", "trials": 1, "pick_by": "truth"}
    table6 = feng | {"dataset": "kmnist", "labels": "size=1", "full_grid": True}
    table7 = feng | {"dataset": "kmnist", "model": "mlp", "labels": "size=4", "loss": "exp"}
    table7["learning_rates"] = 1e-3
    main = feng | {"labels": "size=random"}
    yeast = {"dataset": "yeast", "trials": 5, "pick_by": "ruled-out"}
    mlp = main | {"model": "mlp", "pick_by": "ruled-out", "bfloat16": True, "learning_rates": 1e-4}
    more_decay = {"dataset": "kmnist", "weight_decays": (1e-4, 1e-3, 1e-2)}
    small = main | {"trials": 5, "pick_by": "ruled-out", "full_grid": True}
    control = {"dataset": partial(unscaled, "control"), "loss": ["exp", "log", "mae", "cce"]}
    texture = {"dataset": partial(unscaled, "texture"), "loss": ["cce", "free", "ga"]}
    return {
        "control-unscaled": small | control,
        "texture-unscaled": small | texture,
        "table1-linear-equal-shares": table1 | {"dataset": PICTURE_SETS, "trials": 10},
        "table1-mlp-equal-shares": table1 | {"dataset": "kmnist", "model": "mlp", "trials": 1},
        "table4-own-split": table4,
        "table4-shared-split": table4 | {"matrix": shared_split},
        "table4-rotated-split": table4 | {"matrix": rotated_split},
        "table6-full-grid": table6 | {"loss": ["ga", "nn", "free", "pc"]},
        "table6-full-grid-equal-shares": table6 | {"loss": equal_shares("ga", "nn", "free")},
        "table7-more-decay": table7 | {"weight_decays": (1e-4, 1e-3)},
        "table7-high-rate": table7 | {"learning_rates": 1e-2},
        "table7-other-trials": table7 | {"seed": 1, "trials": 2},
        "main-more-decay": mlp | more_decay | {"loss": ["mse", "gce", "phuber"]},
        "yeast-equal-shares": main | yeast | {"loss": equal_shares("ga", decompose="before")},
        "news-no-headers": main | {"dataset": news_without_headers, "loss": "log", "trials": 3},
    }


def run_reruns(arguments):
    path = RESULTS / "reruns.csv"
    for name, sweep in chosen("rerun", all_reruns(), arguments.names).items():
        if name in set(pd.read_csv(path)["rerun"]):
            continue
        if callable(sweep["dataset"]):
            sweep["dataset"] = sweep["dataset"](arguments.data)
        matrix = sweep.get("matrix", ruleout.selection_matrix)
        sweep = {key: value for key, value in sweep.items() if key != "matrix"}
        with patch(f"{ruleout.simulate.__module__}.selection_matrix", matrix):
            results = papers.sweep(
                **sweep, data=arguments.data, out=WORK / name, device=arguments.device
            )
        rows = results.table[["dataset", "model", "labels", "loss", "mean", "std", "trials"]]
        rows = rows.assign(rerun=name, device=device_text(arguments.device, sweep.get("bfloat16")))
        write_table(path, frame_table(pd.concat([pd.read_csv(path), rows])))


BATCH, TRAINING_ROWS, HIDDEN, CLASSES = 256, 54_000, 500, 10
# Each case's model, runs, epochs, and the flags that give so many runs.
SPEED_CASES = {
    "60 linear runs": ("linear", 60, 300, "--trials 10"),
    "60 linear runs, `--bfloat16`": ("linear", 60, 300, "--trials 10 --bfloat16"),
    "one linear run": ("linear", 1, 300, "--trials 1 --loss l-w"),
    "6 MLP runs": ("mlp", 6, 10, "--trials 1"),
    "6 MLP runs, `--bfloat16`": ("mlp", 6, 10, "--trials 1 --bfloat16"),
}


def time_command(flags, runs, folder):
    """Seconds and peak gigabytes of `ruleout reproduce`, from its start to its last figure."""
    program = "import sys; from ruleout._cli import main; sys.exit(main())"
    with tempfile.TemporaryDirectory() as out:
        words = f"reproduce gao2021-table1 --dataset fashion-mnist --device cpu {flags}".split()
        words += ["--out", out, *(["--data", folder] if folder else [])]
        started = time.perf_counter()
        child = subprocess.Popen([sys.executable, "-c", program, *words], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        if status or len(list(Path(out, "runs").glob("*.json"))) != runs:
            raise SystemExit(f"The command didn't finish {runs} runs: {' '.join(words)}")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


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


def run_speed(arguments):
    """The plain loop's runs are alike, so four epochs of one are timed and multiplied."""
    data = papers.load_dataset("fashion-mnist", arguments.data)
    cases = {}
    for name, (model, runs, epochs, flags) in chosen("case", SPEED_CASES, arguments.names).items():
        epoch = plain_epoch(model, data)
        epoch()
        # Epochs on both sides of the command even out a drift in the machine's speed.
        times = timeit.repeat(epoch, number=1, repeat=2)
        flags += f" --model {model} --epochs {epochs}"
        seconds, peak = time_command(flags, runs, arguments.data)
        times += timeit.repeat(epoch, number=1, repeat=2)
        plain = statistics.median(times) * epochs * runs
        cases[name] = {
            "epochs": epochs,
            "command_seconds": round(seconds, 1),
            "plain_seconds": round(plain, 1),
            "peak_gb": round(peak, 2),
        }
        print(name, cases[name], flush=True)
    if not arguments.names:
        record = {"processor": processor(), "torch": torch.__version__}
        record |= {"threads": torch.get_num_threads(), "cases": cases}
        (RESULTS / "speed.json").write_text(json.dumps(record, indent=2) + "\n")


def processor():
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.processor()}, {torch.backends.cpu.get_cpu_capability()}"


def main():
    jobs = {"cells": run_cells, "list": list_sweeps, "reruns": run_reruns, "speed": run_speed}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=jobs)
    parser.add_argument("names", nargs="*", help="sweeps, reruns or cases; by default all")
    parser.add_argument("--data", help="a folder with the data sets; by default they download")
    parser.add_argument("--device", default="auto", help="cpu or cuda; by default a GPU if any")
    parser.add_argument("--bfloat16", action="store_true", help="as for `ruleout reproduce`")
    arguments = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    try:
        jobs[arguments.job](arguments)
    except RuleOutError as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        parser.exit(130, "Stopped. Repeat the command to go on.\n")


if __name__ == "__main__":
    main()
