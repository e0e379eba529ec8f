"""Serve one session on the loopback address until it is stopped."""

import errno
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import waitress

from ruleout._review.app import MOST_REQUEST_BYTES, create_app
from ruleout._review.modes import Plan
from ruleout._review.session import Session
from ruleout._review.worker import Worker
from ruleout.errors import InputError

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8642


@contextmanager
def sole_use(answers: Path) -> Iterator[None]:
    """Keep a second review off an answers file. A kill frees the lock."""
    target = answers.resolve()
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(
            f"Another review is writing {answers}. Stop it, or give --answers another file."
        ) from error
    try:
        yield
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def listener(port: int | None) -> socket.socket:
    """A socket on this port; by default on the usual one, or any if that is taken."""
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None and getattr(error, "errno", None) == errno.EADDRINUSE:
            return listener(0)
        raise InputError(f"Port {port} is taken or not allowed. Give --port another.") from error


def serve(session: Session, learner: Callable[..., Plan], listening: socket.socket) -> None:
    """Answer requests, and train in the background, until Ctrl-C."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = waitress.create_server(
        create_app(session), sockets=[listening], max_request_body_size=MOST_REQUEST_BYTES
    )
    worker = Worker(learner)
    threading.Thread(target=session.train, args=(worker,), daemon=True).start()
    try:
        server.run()
    finally:
        session.close()
        worker.close()
        server.close()
