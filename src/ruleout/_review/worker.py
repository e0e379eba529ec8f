"""Run a function in another process, so that training never holds up the page."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any

from ruleout.errors import RuleOutError, TrainingError

_function: Callable[..., Any]


class Worker:
    """A stand-in for `function` whose calls run in one child process, which dies with this one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._closed = function, False
        self._pool = self._new_pool()

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._pool.submit(_call, *arguments).result()
        except BrokenExecutor as error:
            self._pool = self._pool if self._closed else self._new_pool()
            message = "The training process ended, perhaps for lack of memory."
            raise TrainingError(message) from error
        except Exception as error:
            ours = isinstance(error, RuleOutError)
            raise TrainingError(str(error) if ours else repr(error)) from error

    def close(self) -> None:
        """End the child, even in the middle of a call."""
        self._closed = True
        self._lifeline.close()
        self._pool.shutdown()

    def _new_pool(self) -> ProcessPoolExecutor:
        context = multiprocessing.get_context("spawn")
        theirs, self._lifeline = context.Pipe(duplex=False)
        return ProcessPoolExecutor(1, context, _start, (self._function, theirs))


def _start(function: Callable[..., Any], lifeline: Any) -> None:
    global _function
    _function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Early fits have few labels by design, and would warn of that after every answer.
    warnings.simplefilter("ignore")
    threading.Thread(target=_end_with, args=(lifeline,), daemon=True).start()


def _end_with(lifeline: Any) -> None:
    try:
        lifeline.recv()
    finally:
        os._exit(0)


def _call(*arguments: Any) -> Any:
    return _function(*arguments)
