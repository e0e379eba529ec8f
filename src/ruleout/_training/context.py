"""The workers and the checkpoints that all trainers of one fit share.

A fit that is run again repeats its steps, and loads each one's saved state.
"""

import hashlib
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ruleout._io.model_file import read_model, write_model
from ruleout._messages import warn
from ruleout.errors import ModelFileError

if TYPE_CHECKING:
    from ruleout._training.distributed import Workers

SECONDS_BETWEEN = 30.0
_SUFFIX = ".checkpoint"


class Checkpoints:
    """One fit's files in a folder. Of several workers, only the first reads and writes them.

    Attributes:
        resumed: Whether any was used.
    """

    def __init__(
        self, folder: Path, fingerprint: Callable[[], str], workers: "Workers | None" = None
    ) -> None:
        """`fingerprint` describes the data and the options. A short fit never calls it."""
        self._folder, self._fingerprint, self._workers = folder, fingerprint, workers
        self._is_writer = workers is None or workers.rank == 0
        self._started = self._written = time.monotonic()
        self._key_counts: Counter[str] = Counter()
        self.resumed = False

    def warn_of_others(self) -> None:
        """Warn if the folder holds only another fit's files."""
        if self._is_writer and any(self._folder.glob(f"*{_SUFFIX}")) and not self._files():
            warn(
                f"{self._folder} holds checkpoints of other data or options, so this fit starts "
                "afresh. Delete them if that fit isn't needed."
            )

    def key(self, step: bytes) -> str:
        """A name for a step, from its description. A step that recurs gets a new one each time."""
        self._key_counts[digest := _digest(step)] += 1
        return _digest(f"{digest} {self._key_counts[digest]}".encode())

    def load(self, key: str) -> Any:
        """What was saved under the key, or None."""
        state = None
        if self._is_writer and self._folder.is_dir() and self._path(key).is_file():
            try:
                state = read_model(self._path(key))
            except ModelFileError:
                warn(f"{self._path(key)} is damaged, so that part of the fit starts afresh.")
        if self._workers is not None:
            sent = self._workers.from_first(b"" if state is None else self._path(key).read_bytes())
            if sent and state is None:
                with tempfile.TemporaryDirectory() as folder:
                    (copy := Path(folder, key)).write_bytes(sent)
                    state = read_model(copy)
        self.resumed |= state is not None
        return state

    def save(self, key: str, state: Callable[[], Any], finished: bool) -> None:
        """Write the state if it is time to. A finished step is written unless the fit is short."""
        since = self._started if finished else self._written
        if not self._is_writer or time.monotonic() - since < SECONDS_BETWEEN:
            return
        try:
            write_model(self._path(key), state())
        except OSError as error:
            warn(f"No checkpoint can be written to {self._folder}: {error.strerror}.")
        self._written = time.monotonic()

    def clear(self) -> None:
        """Remove this fit's files, and the folder if nothing else is in it."""
        if self._is_writer and self._folder.is_dir() and (files := self._files()):
            with suppress(OSError):
                for file in files:
                    file.unlink()
                self._folder.rmdir()

    @cached_property
    def _prefix(self) -> str:
        return _digest(self._fingerprint().encode(errors="replace"))

    def _path(self, key: str) -> Path:
        return self._folder / f"{self._prefix}-{key}{_SUFFIX}"

    def _files(self) -> list[Path]:
        return list(self._folder.glob(f"*{self._prefix}-*{_SUFFIX}"))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@dataclass(frozen=True)
class Context:
    """Without either, a trainer works alone and keeps nothing."""

    workers: "Workers | None" = None
    checkpoints: Checkpoints | None = None


_CURRENT: ContextVar[Context] = ContextVar("context")
# The context of the fit that is running.
current = partial(_CURRENT.get, Context())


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
