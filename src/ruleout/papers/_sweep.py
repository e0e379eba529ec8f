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
from ruleout.papers._runs import (
    NETWORKS,
    AnyLoss,
    Run,
    Store,
    group_into_stacks,
    label_process,
    loss_fingerprint,
)
from ruleout.papers._workers import Task, Workers, workers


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
    store = Store(settings.out)
    finished: dict[tuple[Cell, int], list[Finished]] = {}
    partial = {}
    with workers(settings) as pool:
        for name in names:
            data = own_data.get(name) or load_dataset(name, settings.data)
            wanted = plan(experiment, data, settings.seed, own_losses)
            finished |= train(wanted, data, own_losses, store, pool, settings.verbose)
            if data.partial:
                partial[name] = len(data.x)
            del data  # Two data sets at once would double the memory.
    results = summarize(experiment, finished, partial)
    if settings.out is not None:
        save(results, experiment, Path(settings.out))
    return results


def plan(
    experiment: Experiment, data: Dataset, seed: int, own_losses: Mapping[str, AnyLoss]
) -> dict[tuple[Cell, int], list[Run]]:
    """The runs from which each cell and trial on this data set picks. Cells may share runs."""
    protocol, k = experiment.protocol, len(data.classes)
    cells = [cell for cell in experiment.cells if cell.dataset == data.name]
    prints = {name: loss_fingerprint(name, loss, k) for name, loss in own_losses.items()}
    extras = tuple({plot.measure for plot in experiment.plots} & {"train_accuracy"})
    wanted = {}
    for cell, trial in itertools.product(cells, range(protocol.trials)):
        if cell.model in NETWORKS and data.x.ndim < 3:
            raise InputError(f"{cell.model} needs images, and {data.name} is a table. Use mlp.")
        loss = own_losses.get(cell.loss)
        if getattr(loss, "name", None) == "pocr":
            raise InputError("A sweep changes no picture, as pocr needs. Use RuleOutClassifier.")
        # With one label a row, both ways to decompose are one algorithm, and share their runs.
        way = loss.decompose if isinstance(loss, losses.Loss) else cell.decompose
        before = way == "before" and label_process(cell.labels)[0] != 1
        wanted[cell, trial] = [
            Run(
                dataset=data.name,
                data_print=data.fingerprint,
                model=cell.model,
                loss=cell.loss,
                loss_print=prints.get(cell.loss, ""),
                before=before,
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


def train(
    wanted: Mapping[tuple[Cell, int], Sequence[Run]],
    data: Dataset,
    own_losses: Mapping[str, AnyLoss],
    store: Store,
    pool: Workers,
    verbose: bool,
) -> dict[tuple[Cell, int], list[Finished]]:
    """Each cell and trial's runs with their curves. Those that the store lacks are trained."""
    stored = {run: store.get(run) for runs in wanted.values() for run in runs}
    finished = {run: curves for run, curves in stored.items() if curves is not None}
    missing = [run for run in stored if run not in finished]
    if verbose:
        counts = f"{len(missing):,} runs to train, {len(finished):,} stored"
        print(f"{data.name}: {counts}", file=sys.stderr)
    if missing:
        by_name = {name: losses.get(name) for name in losses.names()} | dict(own_losses)
        tasks = [
            Task(stack, [by_name[run.loss] for run in stack], store.checkpoints(stack))
            for stack in group_into_stacks(missing, data, pool.size, pool.cuda)
        ]
        with progress(data.name, sum(run.epochs for run in missing), verbose) as advance:
            for task, stack_curves in pool.train(data, tasks, advance):
                for run, curves in zip(task.runs, stack_curves, strict=True):
                    store.put(run, curves)
                    finished[run] = curves
                if task.checkpoints is not None:
                    shutil.rmtree(task.checkpoints, ignore_errors=True)
    return {key: [Finished(run, finished[run]) for run in runs] for key, runs in wanted.items()}
