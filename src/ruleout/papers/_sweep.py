"""Run a paper's table, or its protocol on your own losses and data: plan, train and pick."""

import shutil
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ruleout import losses
from ruleout._devices import pick_device
from ruleout._io.outputs import check_output
from ruleout._messages import check_choice, progress, shown
from ruleout._training.objective import OwnLoss
from ruleout.errors import InputError
from ruleout.papers import _runs
from ruleout.papers._bounds import summarize_bounds
from ruleout.papers._dataset import Dataset
from ruleout.papers._experiments import EXPERIMENTS, PROTOCOLS, Cell, Experiment, Plot
from ruleout.papers._loaders import files_of, load_dataset
from ruleout.papers._results import Results, picked_curves, save, summarize
from ruleout.papers._runs import MODELS, NETWORKS, Curves, Run, label_process
from ruleout.papers._workers import train_locally, train_on_cluster

Names = str | Iterable[str]


def reproduce(
    table: str,
    *,
    dataset: Names | None = None,
    model: Names | None = None,
    labels: Names | None = None,
    loss: Names | None = None,
    decompose: Names | None = None,
    **settings: Any,
) -> Results:
    """Run one of the papers' tables or figures, or the part of it that the filters name.

    Args:
        table: Such as "gao2021-table1", "feng2020-main" or "bounds".
        dataset: Keep only the cells with this value, or one of several.
        model: The same, for models.
        labels: For kinds of label.
        loss: For losses.
        decompose: For decompositions.
        **settings: `data`: a folder with the data sets; by default they are downloaded.
            `out`: a folder for the results, from which a stopped sweep also goes on.
            `trials`, `epochs`: by default the paper's. `learning_rates`, `weight_decays`: the
            grid to search. `full_grid`: search both from 1e-6 to 1e-1. `pick_by`: "truth" or
            "ruled-out", the validation labels that pick epochs and settings; by default
            "ruled-out" under Feng et al.'s protocol. `seed`. `jobs`: processes on this machine.
            `scheduler`: a Dask scheduler's address. `device`. `bfloat16`: round the products with
            the inputs of linear models and MLPs, for speed. `verbose`: show progress.
    """
    check_choice("table", table, EXPERIMENTS)
    if table == "bounds":
        dataset = dataset or "fashion-mnist"
    experiment = EXPERIMENTS[table].narrowed(
        dataset=dataset, model=model, labels=labels, loss=loss, decompose=decompose
    )
    return run_experiment(experiment.with_settings(**settings))


def sweep(
    dataset: str | Dataset | Iterable[str | Dataset],
    loss: str | OwnLoss | Iterable[str | OwnLoss] | Mapping[str, str | OwnLoss],
    *,
    model: Names = "linear",
    labels: Names = "uniform",
    protocol: str = "gao2021",
    **settings: Any,
) -> Results:
    """Put every combination of data set, model, labels and loss through a paper's protocol.

    Args:
        dataset: A name that `load_dataset` takes, your own `Dataset`, or several.
        loss: A loss's name, a loss from `ruleout.losses.get`, or your own function of logits
            (n, K) and a boolean mask (n, K) that returns the batch's mean. Or several, as a
            list, or as a dict whose keys name them.
        model: linear, mlp, resnet32 or densenet22, or several.
        labels: uniform, size=N, size=random, set1, set2 or set3, or several.
        protocol: "gao2021" reports the best epoch at one setting. "feng2020" picks from a grid
            by ruled-out labels, and reports the mean of the last 10 epochs.
        **settings: As for `reproduce`.

    Returns:
        The `Results`.

    Example:
        >>> from ruleout import papers
        >>> from sklearn.datasets import load_iris
        >>> X, truth = load_iris(return_X_y=True)
        >>> iris = papers.Dataset("iris", X[::2], truth[::2], X[1::2], truth[1::2])
        >>> results = papers.sweep(iris, ["log", "l-w"], epochs=2, trials=1)
        >>> sorted(results.trials["loss"])
        ['l-w', 'log']
    """
    check_choice("protocol", protocol, PROTOCOLS)
    datasets, own_losses = _by_name("data set", dataset, Dataset), _by_name("loss", loss, Callable)
    models, kinds = _by_name("model", model), _by_name("labels", labels)
    for name in models:
        check_choice("model", name, MODELS)
    for name in kinds:
        label_process(name)
    experiment = replace(
        PROTOCOLS[protocol].with_settings(**settings),
        title=f"A sweep under the protocol of {protocol}",
        cells=tuple(Cell(*values) for values in product(datasets, models, kinds, own_losses)),
        plots=(Plot("test-accuracy", "test_accuracy"), Plot("empirical-risk", "train_loss")),
        own_data={name: one for name, one in datasets.items() if isinstance(one, Dataset)},
        own_losses={n: one if callable(one) else losses.get(one) for n, one in own_losses.items()},
    )
    return run_experiment(experiment)


def _by_name(what: str, given: Any, kind: Any = str) -> dict[str, Any]:
    """One thing or several, by name. Each is a name, or of that kind. A dict may name losses."""
    if isinstance(given, str | kind) or not isinstance(given, Iterable):
        given = [given]
    is_named, named = what == "loss" and isinstance(given, Mapping), {}
    for key in given:
        one = given[key] if is_named else key
        if not isinstance(one, str | kind):
            hint = " Wrap your own rows in ruleout.papers.Dataset." if kind is Dataset else ""
            raise InputError(f"{shown(one)} is no {what}.{hint}")
        name = str(key)
        if callable(key) or isinstance(key, Dataset):
            name = str(getattr(key, "name", None) or getattr(key, "__name__", type(key).__name__))
        if name in named:
            advice = "name them in a dict" if what == "loss" else "rename it"
            raise InputError(f"The {what} {shown(name)} comes twice. Drop one, or {advice}.")
        named[name] = one
    if not named:
        raise InputError(f"Give at least one {what}.")
    return named


def run_experiment(experiment: Experiment) -> Results:
    """Train the runs that aren't stored yet, and write the results to the folder `out`."""
    if experiment.scheduler is None:
        pick_device(experiment.device)
    names = dict.fromkeys(cell.dataset for cell in experiment.cells)
    for name in names:
        if name not in experiment.own_data:
            files_of(name, experiment.data)  # A missing file shouldn't stop the sweep hours in.
    if experiment.out is not None:
        check_output(Path(experiment.out, "results.csv"), kind="table")
    curves = pd.concat([_run_dataset(experiment, name) for name in names], ignore_index=True)
    results = (summarize_bounds if experiment.fractions else summarize)(experiment, curves)
    if experiment.out is not None:
        save(results, experiment, Path(experiment.out))
    return results


def _run_dataset(experiment: Experiment, name: str) -> pd.DataFrame:
    """The `picked_curves` of each cell and trial on one data set, and what the tables say of it."""
    data = experiment.own_data.get(name) or load_dataset(name, experiment.data)
    trials = plan(experiment, data)
    every_run = list(dict.fromkeys(run for _, runs in trials for run in runs))
    finished = _load_or_train(experiment, data, every_run)
    curves = pd.concat([picked_curves(experiment, cell, runs, finished) for cell, runs in trials])
    curves["partial_rows"] = len(data.x) if data.partial else 0
    if experiment.fractions:
        seeds = {run.split_seed(data) for run in every_run}
        inputs = (data.split(seed)["train"][0].reshape(-1, data.x[0].size) for seed in seeds)
        # The bias is a weight on an input that is always 1.
        norm = max(np.sqrt(np.einsum("ij,ij->i", x, x).max() + 1) for x in inputs)
        curves["classes"], curves["input_norm"] = len(data.classes), float(norm)
    return curves


def plan(experiment: Experiment, data: Dataset) -> list[tuple[Cell, list[Run]]]:
    """For each cell and trial on this data set, the runs that it picks from. Cells may share."""
    k, own_losses = len(data.classes), experiment.own_losses
    cells = [cell for cell in experiment.cells if cell.dataset == data.name]
    prints = {name: _runs.loss_fingerprint(name, loss, k) for name, loss in own_losses.items()}
    row_counts: Iterable[int | None] = [None]
    if experiment.fractions:
        available = len(data.split(0)["train"][1])
        row_counts = sorted({max(1, available // fraction) for fraction in experiment.fractions})
        cells = [cell for cell in cells if int(label_process(cell.labels)[0]) < k] or cells
    trials = []
    for rows, cell, trial in product(row_counts, cells, range(experiment.trials)):
        if cell.model in NETWORKS and data.x.ndim < 3:
            raise InputError(f"{cell.model} needs images, and {data.name} is a table. Use mlp.")
        loss = own_losses.get(cell.loss)
        if getattr(loss, "name", None) == "pocr":
            raise InputError("A sweep changes no picture, as pocr needs. Use RuleOutClassifier.")
        way = loss.decompose if isinstance(loss, losses.Loss) else cell.decompose
        runs = [
            Run(
                dataset=data.name,
                data_print=data.fingerprint,
                model=cell.model,
                loss=cell.loss,
                loss_print=prints.get(cell.loss, ""),
                # With one label a row, both ways to decompose are one algorithm, and share runs.
                before=way == "before" and label_process(cell.labels)[0] != 1,
                learning_rate=rate,
                weight_decay=decay,
                labels=cell.labels,
                trial=trial,
                seed=experiment.seed,
                epochs=experiment.epochs,
                rows=rows,
                extras=experiment.extras,
                bfloat16=bool(experiment.bfloat16) and cell.model not in NETWORKS,
            )
            for rate, decay in product(experiment.learning_rates, experiment.weight_decays)
        ]
        trials.append((cell, runs))
    for run in {cell.labels: runs[0] for cell, runs in trials}.values():
        run.draw_labels(np.arange(k), k)  # Refuses labels that don't suit this many classes.
    return trials


def _load_or_train(experiment: Experiment, data: Dataset, runs: list[Run]) -> dict[Run, Curves]:
    folder = experiment.runs_folder
    finished = {run: curves for run in runs if folder and (curves := _runs.load_run(folder, run))}
    missing = [run for run in runs if run not in finished]
    if experiment.verbose:
        counts = f"{len(missing):,} runs to train, {len(finished):,} stored"
        print(f"{data.name}: {counts}", file=sys.stderr)
    train = train_locally if experiment.scheduler is None else train_on_cluster
    with progress(data.name, len(missing) * experiment.epochs, experiment.verbose) as advance:
        for stack in train(experiment, data, missing, advance) if missing else ():
            finished |= stack
            if folder is not None:
                for run, curves in stack.items():
                    _runs.save_run(folder, run, curves)
                shutil.rmtree(_runs.storage_path(folder, stack), ignore_errors=True)
    return finished
