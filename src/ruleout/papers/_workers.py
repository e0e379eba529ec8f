"""Where stacks train: in this process, in several, or on a Dask cluster."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from ruleout._devices import pick_device
from ruleout._messages import import_extra, shown
from ruleout.errors import InputError, RuleOutError
from ruleout.papers._dataset import Dataset
from ruleout.papers._experiments import Settings
from ruleout.papers._runs import AnyLoss, Curves, Run
from ruleout.papers._stack import train_stack

_CONNECT_SECONDS = 15


class Task(NamedTuple):
    """A stack to train, with each run's loss."""

    runs: list[Run]
    losses: list[AnyLoss]
    checkpoints: Path | None


Done: TypeAlias = Iterator[tuple[Task, list[Curves]]]
Advance: TypeAlias = Callable[[float], None]


class Workers(NamedTuple):
    """`train` yields stacks as they finish, and reports progress in epochs of one run."""

    size: int
    train: Callable[[Dataset, Sequence[Task], Advance], Done]
    cuda: bool = False


@contextmanager
def workers(settings: Settings) -> Iterator[Workers]:
    """The workers that the settings ask for."""
    if settings.scheduler is None:
        cuda = pick_device(settings.device).type == "cuda"
        jobs = settings.jobs or 1
        train = partial(_in_processes, jobs) if jobs > 1 else _in_this_process
        yield Workers(jobs, partial(train, settings.device), cuda)
        return
    distributed = import_extra("distributed", "dask", "A sweep on a cluster")
    try:
        client = distributed.Client(
            settings.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {shown(settings.scheduler)}: {error}. Start one with "
            "`dask scheduler`, and give its address, such as tcp://HOST:8786."
        ) from error
    with client:
        yield Workers(max(1, len(client.nthreads())), partial(_on_cluster, client, settings.device))


def _in_this_process(device: str, data: Dataset, tasks: Sequence[Task], advance: Advance) -> Done:
    for task in tasks:
        step = partial(lambda runs, epochs: advance(runs * epochs), len(task.runs))
        yield task, train_stack(data, task.runs, task.losses, device, task.checkpoints, step)


def _in_processes(
    jobs: int, device: str, data: Dataset, tasks: Sequence[Task], advance: Advance
) -> Done:
    from joblib import Parallel, delayed

    pool = Parallel(jobs, "loky", return_as="generator_unordered", batch_size=1, mmap_mode="c")
    calls = (delayed(_child)(os.getpid(), device, data, *item) for item in enumerate(tasks))
    for number, curves in pool(calls):
        advance(len(curves) * tasks[number].runs[0].epochs)
        yield tasks[number], curves


def _child(
    parent: int, device: str, data: Dataset, number: int, task: Task
) -> tuple[int, list[Curves]]:
    def leave_if_orphaned(epochs: float) -> None:
        if os.name == "posix" and os.getppid() != parent != os.getpid():
            os._exit(1)

    curves = train_stack(data, task.runs, task.losses, device, task.checkpoints, leave_if_orphaned)
    return number, curves


def _on_cluster(
    client: Any, device: str, data: Dataset, tasks: Sequence[Task], advance: Advance
) -> Done:
    import distributed

    try:
        # Scattered data dies with its worker. As a task, it is sent again by the scheduler.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            held = client.submit(lambda data: data, data, pure=False)
        futures = {
            client.submit(train_stack, held, task.runs, task.losses, device, pure=False): task
            for task in tasks
        }
        for future in distributed.as_completed(futures, client.loop):
            curves = future.result()
            advance(len(curves) * futures[future].runs[0].epochs)
            yield futures[future], curves
    except Exception as error:
        if client.status != "running":  # Any call then fails, each in a way of its own.
            raise RuleOutError(
                "The connection to the Dask scheduler was lost. Start the scheduler, and then the "
                "sweep again; finished runs are kept."
            ) from error
        if not isinstance(error, distributed.KilledWorker | CancelledError | OSError):
            raise
        raise RuleOutError(
            f"The cluster gave up on a stack: {error} Check the scheduler and the workers' "
            "memory, then start the sweep again; finished runs are kept."
        ) from error
