"""Run a fit as its size and its surroundings ask: in memory or not, alone or among workers."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ruleout import __version__
from ruleout._arrays import Array, Ints
from ruleout._features.columns import Columns
from ruleout._features.rows import Rows, spread_rows
from ruleout._fit.budget import FEWEST_ROWS, MOST_ROWS_TO_COMPARE, rows_that_fit
from ruleout._labels.labels import Labels
from ruleout._learners.protocol import Deadline, Options
from ruleout._training.context import Context, current, inside, launched_rank
from ruleout._training.resume import Checkpoints
from ruleout.errors import InputError

if TYPE_CHECKING:
    from ruleout._fit.pipeline import Learned


@dataclass(frozen=True)
class Job:
    """What `fit` was given."""

    rows: Rows
    y: Labels
    groups: Ints | None
    options: Options
    selection: Any
    holdout: float
    memory: float
    deadline: Deadline
    checkpoints: str | os.PathLike[str] | None


def run(job: Job) -> tuple["Learned", Array]:
    """The model, and the hashes of its training rows; of a sample of them, if they are many."""
    from ruleout._fit.large import Large
    from ruleout._fit.pipeline import learn

    capacity = rows_that_fit(job.rows, len(job.y.classes), job.memory)
    most, labelled = min(capacity, MOST_ROWS_TO_COMPARE), np.flatnonzero(job.y.sizes)
    if len(labelled) > most:
        with _surrounded(job, job.rows.take(spread_rows(len(job.rows), FEWEST_ROWS))) as options:
            large = Large(job.rows, job.y, job.groups, options, capacity)
            found = large.learn(job.selection, job.holdout, job.deadline)
            return _told(found), job.rows.take(found.trained).hashes()
    kept = np.arange(len(job.rows))
    if len(kept) > most:
        kept = labelled if labelled.size else kept[:most]
    columns, groups = job.rows.take(kept), None if job.groups is None else job.groups[kept]
    with _surrounded(job, columns) as options:
        found = learn(
            columns, job.y[kept], groups, options, job.selection, job.holdout, job.deadline
        )
        held_out = found.held_out and (kept[found.held_out[0]], found.held_out[1])
        return _told(replace(found, held_out=held_out)), columns.hashes()[found.trained]


@contextmanager
def _surrounded(job: Job, columns: Columns) -> Iterator[Options]:
    """Meet the other workers and open the checkpoints. `columns` stand for the features."""
    options, workers, checkpoints = job.options, None, None
    if launched_rank() is not None:
        if job.deadline.seconds is not None:
            raise InputError(
                "A time limit can't hold under torchrun, as each worker has its own clock. Leave "
                "it out, and set the epochs."
            )
        from ruleout._training.distributed import Workers

        workers = Workers()
        seed = int(workers.from_first(str(options.seed).encode()))
        options = replace(options, seed=seed, verbose=options.verbose and not workers.rank)
        workers.agree(_fingerprint(job, options, columns), "their data or options")
    if job.checkpoints is not None:
        folder = Path(job.checkpoints)
        checkpoints = Checkpoints(folder, lambda: _fingerprint(job, options, columns), workers)
    with inside(Context(workers, checkpoints)):
        yield options
    if checkpoints is not None:
        checkpoints.clear()


def _fingerprint(job: Job, options: Options, columns: Columns) -> str:
    """Text that is the same in every process for the same fit."""
    y, loss = job.y, options.loss
    arrays = [columns.hashes(), y._named.indptr, y._named.indices, y._keeps, y._origin]
    arrays += [np.asarray(job.groups if job.groups is not None else [])]
    arrays += [np.asarray([] if isinstance(job.selection, str) else job.selection, np.float64)]
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    if not isinstance(loss, str):
        loss = getattr(loss, "__qualname__", None) or getattr(loss, "name", type(loss).__name__)
        constants = getattr(options.loss, "_options", {})
        loss += str({key: value for key, value in constants.items() if not callable(value)})
    plain = replace(options, loss=loss, device="", verbose=False)
    named = job.selection if isinstance(job.selection, str) else ""
    rest = y.classes.tolist(), job.rows.schema, named, job.holdout, float(job.memory)
    return f"{__version__} {digest.hexdigest()} {plain} {rest}"


def _told(found: "Learned") -> "Learned":
    context, summary = current(), list(found.summary)
    if context.workers is not None:
        summary.append(f"{context.workers.size} workers shared the batches of any network.")
    if context.checkpoints is not None and context.checkpoints.resumed:
        summary.append("The fit was resumed from a checkpoint.")
    return replace(found, summary=summary)
