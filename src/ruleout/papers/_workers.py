"""Where stacks train: in this machine's processes, or on a Dask cluster."""

import os
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from functools import partial

from joblib import Parallel, delayed

from ruleout._devices import pick_device
from ruleout._messages import import_extra, shown
from ruleout.errors import InputError, RuleOutError
from ruleout.papers._dataset import Dataset
from ruleout.papers._experiments import Experiment
from ruleout.papers._runs import Curves, Run, group_into_stacks
from ruleout.papers._stack import train_stack

_CONNECT_SECONDS = 15


def train_locally(
    experiment: Experiment, data: Dataset, runs: list[Run], advance: Callable[[float], None]
) -> Iterator[dict[Run, Curves]]:
    """Yield each stack's curves as it finishes. `advance` is told how many runs did an epoch."""
    jobs, device = experiment.jobs, experiment.device
    after_epoch = advance if jobs == 1 else partial(_exit_if_orphaned, os.getpid())
    arguments = experiment.own_losses, device, experiment.runs_folder, after_epoch
    stacks = group_into_stacks(runs, data, jobs, cuda=pick_device(device).type == "cuda")
    pool = Parallel(jobs, "loky", return_as="generator_unordered", batch_size=1, mmap_mode="c")
    for finished in pool(delayed(train_stack)(data, stack, *arguments) for stack in stacks):
        if jobs > 1:
            advance(len(finished) * experiment.epochs)
        yield finished


def _exit_if_orphaned(parent: int, runs: float) -> None:
    if os.name == "posix" and os.getppid() != parent != os.getpid():
        os._exit(1)


def train_on_cluster(
    experiment: Experiment, data: Dataset, runs: list[Run], advance: Callable[[float], None]
) -> Iterator[dict[Run, Curves]]:
    """The same, on the workers of the experiment's scheduler."""
    distributed = import_extra("distributed", "dask", "A sweep on a cluster")
    address, arguments = experiment.scheduler, (experiment.own_losses, experiment.device)
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {shown(address)}: {error}.") from error
    with client:
        try:
            # Scattered data dies with its worker. As a task, it is sent again by the scheduler.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                held = client.submit(lambda data: data, data, pure=False)
            stacks = group_into_stacks(runs, data, len(client.nthreads()))
            futures = [client.submit(train_stack, held, s, *arguments, pure=False) for s in stacks]
            for future in distributed.as_completed(futures, client.loop):
                advance(len(finished := future.result()) * experiment.epochs)
                yield finished
        except Exception as error:
            if client.status != "running":  # Any call then fails, each in a way of its own.
                cause = "The connection to the Dask scheduler was lost."
            elif isinstance(error, distributed.KilledWorker | CancelledError | OSError):
                cause = f"The cluster gave up on a stack: {error}"
            else:
                raise
            raise RuleOutError(f"{cause} Run the sweep again; finished runs are kept.") from error
