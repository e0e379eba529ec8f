"""What surrounds a fit: other workers, and checkpoints."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ruleout import __version__
from ruleout._features.rows import spread_rows
from ruleout._fit.job import FEWEST_ROWS, Job
from ruleout._training.context import Checkpoints, Context, inside, launched_rank
from ruleout.errors import InputError


@contextmanager
def training_context(job: Job) -> Iterator[list[str]]:
    """Meet the other workers and open the checkpoints. The list gets sentences on both."""
    workers, checkpoints, notes = None, None, list[str]()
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
        notes.append(f"{workers.size} workers shared the batches of any network.")
    if job.checkpoints is not None:
        checkpoints = Checkpoints(Path(job.checkpoints), lambda: _fingerprint(job), workers)
        checkpoints.warn_of_others()
    with inside(Context(workers, checkpoints)):
        yield notes
    if checkpoints is not None:
        if checkpoints.resumed:
            notes.append("The fit was resumed from a checkpoint.")
        checkpoints.clear()


def _fingerprint(job: Job) -> str:
    """Text that is the same in every process for the same fit. Checkpoints are named by it."""
    statements, options, loss = job.y.statements, job.options, job.options.loss
    held = job.rows_in_memory
    rows = spread_rows(len(job.rows), FEWEST_ROWS) if held is None else held
    arrays = [job.take(rows).hashes(), statements.listed.indptr, statements.listed.indices]
    arrays += [statements.item, statements.is_candidate_set, statements.source]
    arrays += [statements.annotator.codes, statements.count, statements.trusted]
    arrays += [given for given in (job.groups, job.weights) if given is not None]
    selection = job.selection
    if not isinstance(selection, str):
        selection = np.asarray(selection, np.float64).tolist()
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    if not isinstance(loss, str):
        loss = getattr(loss, "__qualname__", None) or getattr(loss, "name", type(loss).__name__)
        constants = getattr(options.loss, "options", {})
        loss += str({key: value for key, value in constants.items() if not callable(value)})
    plain = replace(options, loss=loss, device="", verbose=False)
    rest = job.y.classes.tolist(), job.y.label_errors, job.rows.schema, selection, job.holdout
    return f"{__version__} {digest.hexdigest()} {plain} {rest} {float(job.memory)}"
