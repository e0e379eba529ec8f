"""Run the sweeps behind docs/paper-results.md. Stop it at any time: it goes on where it was.

    OMP_NUM_THREADS=1 python benchmarks/papers_run.py [--data DIR]

Start one copy a core; each takes the next free sweep. The sweeps are in order of what they show
for their cost, so a list that is cut short still covers many cells. Each finished sweep adds its
rows to `trials.csv`, from which `papers_page.py` makes the page. Curves and checkpoints stay in
`work/`, which isn't committed.
"""

import argparse
import math
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from ruleout._io.atomic import atomic_write
from ruleout.papers import reproduce
from ruleout.papers._experiments import CELL, TABLES
from ruleout.papers._results import write_csv
from ruleout.papers._settings import Settings
from ruleout.papers._sweep import run_experiment

RESULTS = Path(__file__).parent / "results" / "papers"
TRIAL = [*CELL, "trial", "epochs"]
DIGITS = ["fashion-mnist", "kmnist", "mnist"]
UCI = ["yeast", "texture", "dermatology", "control"]
SET_LOSSES = ["exp", "log", "mae", "mse", "gce", "phuber", "cce"]
SHORT_MLP = 10


def part(table, trials=1, epochs=None, rates=None, **filters):
    """Some cells of a table, under its protocol with these changes."""
    experiment = TABLES[table].narrowed(filters)
    settings = Settings(trials=trials, epochs=epochs, learning_rates=rates)
    return replace(experiment, protocol=settings.applied(experiment.protocol))


def table1(dataset, model="linear", **options):
    return part("gao2021-table1", dataset=dataset, model=model, **options)


def table4(dataset, model="linear", **options):
    return part("gao2021-table4", dataset=dataset, model=model, **options)


def tables_1_and_4(dataset):
    """Both have one protocol, so their runs can share a stack."""
    return replace(table1(dataset), cells=table1(dataset).cells + table4(dataset).cells)


def table6(**options):
    return part("feng2020-table6", rates=1e-4, **options)


def table7(**options):
    return part("feng2020-table7", rates=1e-4, loss=["exp", "log"], **options)


def main_table(dataset, **options):
    return part("feng2020-main", dataset=dataset, model="linear", loss=SET_LOSSES, **options)


def network(model):
    return replace(part("feng2020-main", epochs=1, rates=1e-3, model=model, loss="log"), plots=())


SWEEPS = [
    # One trial of every linear cell. Decomposing before the shuffle multiplies an epoch's steps
    # by the set size, so those cells start short.
    table6(loss=SET_LOSSES),
    main_table(UCI, trials=5),
    *(tables_1_and_4(name) for name in DIGITS),
    table4("fashion-mnist", loss="l-w", trials=5),
    table6(decompose="after"),
    table6(decompose="before", labels="size=1"),
    main_table("20news", rates=[1e-3, 1e-2]),
    *(main_table(name, rates=1e-4) for name in DIGITS),
    *(
        table6(decompose="before", labels=f"size={size}", epochs=math.ceil(100 / size))
        for size in range(2, 9)
    ),
    # Short runs of the costly models.
    network("resnet32"),
    network("densenet22"),
    table7(labels=["size=1", "size=4", "size=8"], epochs=2 * SHORT_MLP),
    *(table1(name, "mlp", epochs=SHORT_MLP) for name in DIGITS),
    table4("fashion-mnist", "mlp", epochs=SHORT_MLP),
    # More trials, and then the papers' epochs for all that was short.
    *(table4(name, trials=3) for name in DIGITS),
    *(table1(name, trials=10) for name in DIGITS),
    *(table6(decompose="before", labels=f"size={size}") for size in range(2, 9)),
    *(table7(labels=f"size={size}") for size in (1, 4, 8)),
    *(table1(name, "mlp") for name in DIGITS),
    *(table4("fashion-mnist", "mlp", labels=f"set{number}") for number in (1, 2, 3)),
]


def read_trials(folder):
    """A row for each finished cell, trial and number of epochs."""
    if not (folder / "trials.csv").exists():
        return pd.DataFrame(columns=TRIAL)
    return pd.read_csv(folder / "trials.csv", keep_default_na=False)


def is_done(experiment, folder):
    have = set(read_trials(folder)[TRIAL].itertuples(index=False, name=None))
    protocol = experiment.protocol
    return all(
        (*cell, trial, protocol.epochs) in have
        for cell in experiment.cells
        for trial in range(protocol.trials)
    )


def run(experiment, data, folder):
    """Train, and record each trial's accuracy under both ways to pick."""
    settings = Settings(data=data, out=folder / "work")
    results = run_experiment(experiment, settings, {}, {})
    other = run_experiment(experiment, replace(settings, pick_by="ruled-out"), {}, {})
    trials = results.trials.assign(accuracy_by_ruled_out=other.trials["accuracy"])
    trials = trials.merge(results.table[[*CELL, "epochs", "grid", "note"]])
    curves = results.curves.assign(epochs=experiment.protocol.epochs)
    with FileLock(folder / "work" / "results.lock"):
        path = folder / "work" / "curves.parquet"
        curves = pd.concat([pd.read_parquet(path), curves]) if path.exists() else curves
        with atomic_write(path) as temporary:
            curves.drop_duplicates([*TRIAL, "epoch"], keep="last").to_parquet(temporary)
        trials = pd.concat([frame for frame in (read_trials(folder), trials) if len(frame)])
        write_csv(trials.drop_duplicates(TRIAL, keep="last"), folder / "trials.csv")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="a folder with the data sets; by default they download")
    parser.add_argument("--out", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    (arguments.out / "work").mkdir(parents=True, exist_ok=True)
    with FileLock(arguments.out / "work" / "bounds.lock"):
        if not (arguments.out / "bounds.csv").exists():
            trend = reproduce("bounds", data=arguments.data, out=arguments.out / "work")
            write_csv(trend.table, arguments.out / "bounds.csv")
    for number, experiment in enumerate(SWEEPS, 1):
        try:
            with FileLock(arguments.out / "work" / f"sweep-{number}.lock", timeout=0):
                if is_done(experiment, arguments.out):
                    continue
                name = f"{number}/{len(SWEEPS)}, {experiment.table} from {experiment.cells[0]}"
                print(time.strftime("%X"), "start", name, flush=True)
                started = time.process_time()
                run(experiment, arguments.data, arguments.out)
                minutes = (time.process_time() - started) / 60
                print(time.strftime("%X"), f"done in {minutes:.1f} core-minutes", flush=True)
        except Timeout:
            continue


if __name__ == "__main__":
    main()
