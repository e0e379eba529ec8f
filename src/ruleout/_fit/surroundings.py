"""What surrounds a fit: other workers, and checkpoints."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ruleout._features.rows import spread_rows
from ruleout._fit.budget import FEWEST_ROWS
from ruleout._fit.job import Job
from ruleout._labels.trust import Trust
from ruleout._training.context import Context, inside, launched_rank
from ruleout._training.resume import Checkpoints
from ruleout.errors import InputError

# Checkpoints of another format aren't resumed from.
_FORMAT = "0.1.0"


@contextmanager
def surrounded(job: Job) -> Iterator[list[str]]:
    """Meet the other workers and open the checkpoints. Afterwards, the list tells of both."""
    workers, checkpoints, told = None, None, list[str]()
    if launched_rank() is not None:
        if job.deadline.seconds is not None:
            raise InputError(
                "A time limit can't hold under torchrun, as each worker has its own clock. Leave "
                "it out, and set the epochs."
            )
        from ruleout._training.distributed import Workers

        workers = Workers()
        seed = int(workers.from_first(str(job.options.seed).encode()))
        job.options = replace(
            job.options, seed=seed, verbose=job.options.verbose and not workers.rank
        )
        workers.agree(_fingerprint(job), "their data or options")
        told.append(f"{workers.size} workers shared the batches of any network.")
    if job.checkpoints is not None:
        checkpoints = Checkpoints(Path(job.checkpoints), lambda: _fingerprint(job), workers)
        checkpoints.warn_of_others()
    with inside(Context(workers, checkpoints)):
        yield told
    if checkpoints is not None:
        told += ["The fit was resumed from a checkpoint."] * checkpoints.resumed
        checkpoints.clear()


def can_resume(job: Job) -> bool:
    """Whether the folder of checkpoints holds one of this very job."""
    if job.checkpoints is None or not Path(job.checkpoints).is_dir():
        return False
    return bool(Checkpoints(Path(job.checkpoints), lambda: _fingerprint(job))._files())


def _fingerprint(job: Job) -> str:
    """Text that is the same in every process for the same fit. Checkpoints are named by it."""
    y, options, loss = job.y, job.options, job.options.loss
    rows = spread_rows(len(job.rows), FEWEST_ROWS) if job.in_memory is None else job.in_memory
    arrays = [job.take(rows).hashes(), y._named.indptr, y._named.indices, y._keeps, y._origin]
    arrays += [np.asarray(job.groups if job.groups is not None else [])]
    arrays += [np.asarray([] if isinstance(job.selection, str) else job.selection, np.float64)]
    if (said := y._several) is not None and (y._contradicted.any() or said.by_name.any()):
        arrays += [said.item, said.named.indices, said.keeps, said.by.codes, said.count]
    if job.weights is not None or y._trust != Trust():
        trust = f"{y._trust.rate} {sorted(y._trust.names)}".encode()
        arrays += [
            np.frombuffer(trust, np.uint8),
            np.empty(0) if job.weights is None else job.weights,
        ]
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
    return f"{_FORMAT} {digest.hexdigest()} {plain} {rest}"
