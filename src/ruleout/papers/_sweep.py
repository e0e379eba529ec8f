"""Run an experiment: find the runs that its cells need, and train those not yet stored."""

import itertools
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ruleout import losses
from ruleout._progress import progress
from ruleout.errors import InputError
from ruleout.papers._dataset import Dataset
from ruleout.papers._experiments import Cell, Experiment, Settings
from ruleout.papers._loaders import files_of, load_dataset
from ruleout.papers._results import Finished, Results, save, summarize
from ruleout.papers._runs import AnyLoss, Run, is_before, loss_print, stacks
from ruleout.papers._stack import NETWORKS
from ruleout.papers._store import Store
from ruleout.papers._workers import StackOfRuns, Workers, workers


def run_experiment(
    experiment: Experiment,
    settings: Settings,
    own_data: Mapping[str, Dataset],
    own_losses: Mapping[str, AnyLoss],
) -> Results:
    """Train what is missing, a data set at a time, and write the results to `settings.out`."""
    names = list(dict.fromkeys(cell.dataset for cell in experiment.cells))
    for name in names:
        if name not in own_data:
            files_of(name, settings.data)
    store = open_store(settings)
    finished: dict[tuple[Cell, int], list[Finished]] = {}
    partial = {}
    with workers(settings) as pool:
        for name in names:
            data = own_data.get(name) or load_dataset(name, settings.data)
            wanted = plan(experiment, data, settings.seed, own_losses)
            runs = list(itertools.chain(*wanted.values()))
            train_missing(runs, data, own_losses, store, pool, settings.verbose)
            finished |= stored(wanted, store)
            if data.partial:
                partial[name] = len(data.x)
            del data  # Two data sets at once would double the memory.
    results = summarize(experiment, finished, partial)
    if settings.out is not None:
        save(results, experiment, Path(settings.out))
    return results


def open_store(settings: Settings) -> Store:
    """The store under `settings.out`. A folder that can't be made fails now, before any work."""
    if settings.out is None:
        return Store(None)
    folder = Path(settings.out, "runs")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Can't write to {settings.out}: {error.strerror}. Name a folder for the results."
        ) from error
    return Store(folder)


def plan(
    experiment: Experiment, data: Dataset, seed: int, own_losses: Mapping[str, AnyLoss]
) -> dict[tuple[Cell, int], list[Run]]:
    """The runs from which each cell and trial on this data set picks. Cells may share runs."""
    protocol, k = experiment.protocol, len(data.classes)
    cells = [cell for cell in experiment.cells if cell.dataset == data.name]
    prints = {name: loss_print(name, loss, k) for name, loss in own_losses.items()}
    extras = tuple({plot.measure for plot in experiment.plots} & {"train_accuracy"})
    wanted = {}
    for cell, trial in itertools.product(cells, range(protocol.trials)):
        if cell.model in NETWORKS and data.x.ndim < 3:
            raise InputError(f"{cell.model} needs images, and {data.name} is a table. Use mlp.")
        loss = own_losses.get(cell.loss) or losses.get(
            cell.loss, decompose=cell.decompose or "after"
        )
        if getattr(loss, "name", None) == "pocr":
            raise InputError("A sweep changes no picture, as pocr needs. Use RuleOutClassifier.")
        wanted[cell, trial] = [
            Run(
                dataset=data.name,
                data_print=data._fingerprint,
                model=cell.model,
                loss=cell.loss,
                loss_print=prints.get(cell.loss, ""),
                before=is_before(loss, cell.labels),
                learning_rate=rate,
                weight_decay=decay,
                labels=cell.labels,
                trial=trial,
                seed=int(seed),
                epochs=protocol.epochs,
                batch_size=protocol.batch_size,
                extras=extras,
            )
            for rate, decay in itertools.product(protocol.learning_rates, protocol.weight_decays)
        ]
    for run in {runs[0].labels: runs[0] for runs in wanted.values()}.values():
        run.draw_labels(np.arange(k), k)  # Refuses labels that don't suit this many classes.
    return wanted


def stored(
    wanted: Mapping[tuple[Cell, int], Sequence[Run]], store: Store
) -> dict[tuple[Cell, int], list[Finished]]:
    """The cells and trials all of whose runs have finished."""
    found = {
        key: [Finished(run, curves) for run in runs if (curves := store.get(run))]
        for key, runs in wanted.items()
    }
    return {key: done for key, done in found.items() if len(done) == len(wanted[key])}


def train_missing(
    runs: Sequence[Run],
    data: Dataset,
    own_losses: Mapping[str, AnyLoss],
    store: Store,
    pool: Workers,
    verbose: bool,
) -> None:
    """Train and store the runs that the store lacks."""
    distinct = dict.fromkeys(runs)
    missing = [run for run in distinct if store.get(run) is None]
    if verbose:
        kept = len(distinct) - len(missing)
        print(f"{data.name}: {len(missing):,} runs to train, {kept:,} stored", file=sys.stderr)
    if not missing:
        return
    by_name = {name: own_losses.get(name) or losses.get(name) for name in {r.loss for r in missing}}
    tasks = [
        StackOfRuns(stack, [by_name[run.loss] for run in stack], store.checkpoints(stack))
        for stack in stacks(missing, data, pool.size, pool.cuda)
    ]
    with progress(data.name, sum(run.epochs for run in missing), verbose) as advance:
        for task, curves in pool.train(data, tasks, advance):
            for run, found in zip(task.runs, curves, strict=True):
                store.put(run, found)
            if task.checkpoints is not None:
                shutil.rmtree(task.checkpoints, ignore_errors=True)
                task.checkpoints.with_suffix(".safetensors").unlink(missing_ok=True)
