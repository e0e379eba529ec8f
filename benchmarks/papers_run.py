"""Run the sweeps behind docs/paper-results.md. Stop it at any time: it goes on where it was.

    OMP_NUM_THREADS=1 python benchmarks/papers_run.py [SWEEP ...] [--data DIR] [--device NAME]
        [--bfloat16] [--list]

Together the sweeps hold every cell of both papers. Start one copy a core; each takes the next free
sweep, and trains only the cells that have no result yet. It adds their rows to `trials.csv` and
`curves.parquet`, from which `papers_page.py` makes the page. Checkpoints stay in `work/`, which
isn't committed.

On a processor with AMX or AVX-512 BF16, `--bfloat16` makes MLPs quicker. The products with their
first layer are then in bfloat16, while the weights stay in float32. The column `device` records it.
"""

import argparse
import itertools
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from ruleout._devices import pick_device
from ruleout._io.atomic import atomic_write
from ruleout._messages import did_you_mean
from ruleout._training import dense
from ruleout._training.matmul import product
from ruleout.errors import RuleOutError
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
BOUNDED = ["exp", "log"]
DECOMPOSED = ["ga", "nn", "free", "pc", "forward"]
MLP_DATA = ["20news", "kmnist", "fashion-mnist", "mnist"]
# The authors' default. For `exp` and `log`, validation rows chose it over 1e-4 wherever both ran.
RATE = 1e-3
# Most of the other losses overfit an MLP at that rate, so validation rows need a low one to choose.
RATES = (1e-5, RATE)
# Each model's case in speed.json, and its number of runs.
TIMED = {"linear": ("60 linear runs", 60), "mlp": ("6 MLP runs", 6)}


def part(table, trials=1, epochs=None, rates=None, **filters):
    """Some cells of a table, under its protocol with these changes."""
    experiment = TABLES[table].narrowed(filters)
    settings = Settings(trials=trials, epochs=epochs, learning_rates=rates)
    return replace(experiment, protocol=settings.applied(experiment.protocol))


def gao(number, dataset, model, trials, **filters):
    return part(f"gao2021-table{number}", trials, dataset=dataset, model=model, **filters)


def table6_unexpanded():
    """The cells that take a row's set whole, or decompose it after the shuffle."""
    experiment = part("feng2020-table6", rates=1e-4)
    kept = [c for c in experiment.cells if c.decompose != "before" or c.labels == "size=1"]
    return replace(experiment, cells=tuple(kept))


def main_table(dataset, trials, losses=SET_LOSSES):
    return part("feng2020-main", trials, dataset=dataset, model="linear", loss=losses)


def network(model):
    return replace(part("feng2020-main", 1, 3, RATE, model=model, loss="log"), plots=())


def pieces(table, rates=None, **axes):
    """A sweep of one trial for each combination of the axes. A list in an axis trains together."""
    sweeps = {}
    for values in itertools.product(*axes.values()):
        name = "-".join([table, *("+".join(np.atleast_1d(value)) for value in values)])
        sweeps[name] = part(table, rates=rates, **dict(zip(axes, values, strict=True)))
    return sweeps


def main_tables(model, datasets, losses, rates=None):
    return pieces("feng2020-main", rates, model=[model], dataset=datasets, loss=losses)


def table7(sizes, losses, rates=RATE):
    labels = [f"size={size}" for size in sizes]
    return pieces("feng2020-table7", rates, labels=labels, loss=losses)


SWEEPS = {
    "main-uci": main_table(UCI, 5),
    "main-20news": main_table("20news", 3),
    **{f"main-{name}": main_table(name, 1) for name in DIGITS},
    **{f"table1-{name}": gao(1, name, "linear", 10) for name in DIGITS},
    **{f"table4-{name}": gao(4, name, "linear", 3) for name in DIGITS},
    "table6": table6_unexpanded(),
    # Decomposing before the shuffle multiplies an epoch's steps by the set size.
    **{
        f"table6-before-{size}": part(
            "feng2020-table6", rates=1e-4, decompose="before", labels=f"size={size}"
        )
        for size in range(2, 9)
    },
    **{name: network(name) for name in ("resnet32", "densenet22")},
    **{f"table1-mlp-{name}": gao(1, name, "mlp", 1) for name in DIGITS},
    # The cheapest tests of each claim come first.
    **{f"main-{name}-decomposed": main_table(name, 5, DECOMPOSED) for name in UCI},
    **main_tables("mlp", MLP_DATA, BOUNDED, RATE),
    **table7(range(1, 9), BOUNDED),
    **table7((1, 2), [SET_LOSSES[2:], DECOMPOSED]),
    **pieces("gao2021-table4", model=["mlp"], dataset=DIGITS, labels=["set1", "set2", "set3"]),
    **main_tables("linear", MLP_DATA, [DECOMPOSED]),
    **main_tables("mlp", MLP_DATA, SET_LOSSES[2:] + DECOMPOSED, RATES),
    **table7(range(3, 9), SET_LOSSES[2:] + DECOMPOSED, RATES),
    **main_tables("resnet32", ["cifar10"], SET_LOSSES + DECOMPOSED, RATE),
    **main_tables("densenet22", ["cifar10"], SET_LOSSES + DECOMPOSED, RATE),
}


def read_trials(folder):
    """A row for each finished cell, trial and number of epochs."""
    if not (folder / "trials.csv").exists():
        return pd.DataFrame(columns=TRIAL)
    return pd.read_csv(folder / "trials.csv", keep_default_na=False)


def remaining(experiment, folder):
    """The experiment without the cells that have all their trials."""
    have = set(read_trials(folder)[TRIAL].itertuples(index=False, name=None))
    trials, epochs = range(experiment.protocol.trials), experiment.protocol.epochs
    cells = [c for c in experiment.cells if any((*c, t, epochs) not in have for t in trials)]
    return replace(experiment, cells=tuple(cells))


def hours(experiment):
    """Its cost on one core, as timed on Fashion-MNIST's rows. None if its model wasn't timed."""
    cases = json.loads((RESULTS / "speed.json").read_text())["cases"]
    protocol, seconds = experiment.protocol, 0
    for cell in experiment.cells:
        if cell.model not in TIMED:
            return None
        name, runs = TIMED[cell.model]
        # Decomposing before the shuffle makes a row of each label: five, at random sizes.
        size = cell.labels.removeprefix("size=").replace("random", "5")
        rows = int(size) if cell.decompose == "before" else 1
        epochs = protocol.trials * protocol.epochs * len(protocol.learning_rates) * rows
        seconds += epochs * cases[name]["command_seconds"] / cases[name]["epochs"] / runs
    return seconds / 3600


def add_curves(curves, experiment, folder):
    """Keep only what the figures show, so that the file is small."""
    measures = list(dict.fromkeys(plot.measure for plot in experiment.plots))
    curves = curves[[*TRIAL, "epoch", *measures]].round(3).astype(dict.fromkeys(measures, "f4"))
    if losses := experiment.plots[0].losses:
        curves = curves[curves["loss"].isin(losses)]
    if curves.empty:
        return
    if (path := folder / "curves.parquet").exists():
        curves = pd.concat([pd.read_parquet(path), curves])
    curves = curves.drop_duplicates([*TRIAL, "epoch"])
    with atomic_write(path) as temporary:
        curves.to_parquet(temporary, index=False, compression="zstd")


def rounded_product(a, b):
    return (a.bfloat16() @ b.bfloat16().T).float()


def run(experiment, data, folder, device, bfloat16=False):
    """Train, and record each trial's accuracy under both ways to pick."""
    rounds = bfloat16 and all(cell.model == "mlp" for cell in experiment.cells)
    dense.product = rounded_product if rounds else product
    settings = Settings(data=data, out=folder / "work", device=device, verbose=sys.stderr.isatty())
    results = run_experiment(experiment, settings, {}, {})
    other = run_experiment(experiment, replace(settings, pick_by="ruled-out"), {}, {})
    trials = results.trials.assign(accuracy_by_ruled_out=other.trials["accuracy"])
    trials = trials.merge(results.table[[*CELL, "epochs", "grid", "note"]])
    trials["device"] = pick_device(device).type + "-bfloat16" * rounds
    with FileLock(folder / "work" / "results.lock"):
        if experiment.plots:
            add_curves(results.curves.assign(epochs=experiment.protocol.epochs), experiment, folder)
        trials = pd.concat([frame for frame in (read_trials(folder), trials) if len(frame)])
        write_csv(trials.drop_duplicates(TRIAL), folder / "trials.csv")


def list_left(names, folder):
    for name in names:
        if (experiment := remaining(SWEEPS[name], folder)).cells:
            cost = hours(experiment)
            needs = "needs a GPU" if cost is None else f"up to {cost:.1f} hours of one core"
            print(f"{name}: {len(experiment.cells)} cell(s), {needs}")


def run_bounds(data, folder):
    with FileLock(folder / "work" / "bounds.lock"):
        if not (folder / "bounds.csv").exists():
            trend = reproduce("bounds", data=data, out=folder / "work")
            write_csv(trend.table, folder / "bounds.csv")


def run_free(names, data, folder, device, bfloat16):
    """Run the sweeps that no other copy has taken."""
    for name in names:
        try:
            with FileLock(folder / "work" / f"{name}.lock", timeout=0):
                if not (experiment := remaining(SWEEPS[name], folder)).cells:
                    continue
                print(time.strftime("%X"), "start", name, flush=True)
                run(experiment, data, folder, device, bfloat16)
                print(time.strftime("%X"), "done", name, flush=True)
        except Timeout:
            continue
    print(f"Nothing is left for this copy. The results are in {folder / 'trials.csv'}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sweeps", nargs="*", help="names from --list; by default all, in its order")
    parser.add_argument("--list", action="store_true", help="show what is left, and its cost")
    parser.add_argument("--device", default="auto", help="cpu or cuda; by default a GPU if any")
    parser.add_argument("--bfloat16", action="store_true", help="quicker products on a CPU")
    parser.add_argument("--data", help="a folder with the data sets; by default they download")
    parser.add_argument(
        "--out", type=Path, default=RESULTS, help="a folder apart from the page's results"
    )
    arguments = parser.parse_args()
    names = arguments.sweeps or SWEEPS
    for name in names:
        if name not in SWEEPS:
            parser.error(f"No sweep is named {name!r}.{did_you_mean(name, SWEEPS)} See --list.")
    if arguments.list:
        list_left(names, arguments.out)
        return
    (arguments.out / "work").mkdir(parents=True, exist_ok=True)
    try:
        if not arguments.sweeps:
            run_bounds(arguments.data, arguments.out)
        run_free(names, arguments.data, arguments.out, arguments.device, arguments.bfloat16)
    except RuleOutError as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        parser.exit(130, "Stopped. Repeat the command to go on.\n")


if __name__ == "__main__":
    main()
