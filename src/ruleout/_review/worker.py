"""Run a function in another process, so that training never holds up the page."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from ruleout.errors import RuleOutError, TrainingError


class Worker:
    """A stand-in for `function` whose calls run in one child process, which dies with this one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._process: Any = None
        self._closed = False

    def __call__(self, *arguments: Any) -> Any:
        if self._closed:
            raise TrainingError("The review has stopped.")
        try:
            if self._process is None or not self._process.is_alive():
                self._start()
            self._pipe.send(arguments)
            failed, result = self._pipe.recv()
        except (EOFError, OSError) as error:
            self._end()
            raise TrainingError(
                "The training process ended, perhaps for lack of memory."
            ) from error
        if failed:
            raise TrainingError(result)
        return result

    def close(self) -> None:
        """End the child."""
        self._closed = True
        self._end()

    def _end(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), daemon=True)
        process.start()
        self._process = process
        theirs.close()
        self._pipe.send(self._function)


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Early fits have few labels by design, and would warn of that after every answer.
    warnings.simplefilter("ignore")
    try:
        function = pipe.recv()
        while True:
            arguments = pipe.recv()
            try:
                reply = False, function(*arguments)
            except Exception as error:
                reply = True, str(error) if isinstance(error, RuleOutError) else repr(error)
            pipe.send(reply)
    except (EOFError, OSError):
        return


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
