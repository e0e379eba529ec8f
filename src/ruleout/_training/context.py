"""The workers and the checkpoints that all trainers of one fit share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ruleout._training.distributed import Workers
    from ruleout._training.resume import Checkpoints


@dataclass(frozen=True)
class Context:
    """Without either, a trainer works alone and keeps nothing."""

    workers: "Workers | None" = None
    checkpoints: "Checkpoints | None" = None


_CURRENT: ContextVar[Context | None] = ContextVar("context", default=None)


def current() -> Context:
    """The context of the fit that is running."""
    return _CURRENT.get() or Context()


@contextmanager
def inside(context: Context) -> Iterator[None]:
    """Make this the current context within the block."""
    token = _CURRENT.set(context)
    try:
        yield
    finally:
        _CURRENT.reset(token)


def launched_rank() -> int | None:
    """This process's number, if it is one of several that torchrun or its like started."""
    size, rank = os.environ.get("WORLD_SIZE", ""), os.environ.get("RANK", "")
    if size.isdecimal() and int(size) > 1 and rank.isdecimal() and "MASTER_ADDR" in os.environ:
        return int(rank)
    return None
