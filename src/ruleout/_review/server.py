"""Serve one session on the loopback address until it is stopped."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import waitress

from ruleout._cache import cache_folder
from ruleout._io.atomic import atomic_write
from ruleout._messages import warn
from ruleout._review.app import MOST_REQUEST_BYTES, create_app
from ruleout._review.modes.asker import Work
from ruleout._review.session import Session, review_id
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


def listener(port: int | None, answers: Path) -> socket.socket:
    """A socket on this port.

    By default it is the one that these answers had last, which an open page still calls; or else
    the usual one, or any.
    """
    if port is not None:
        try:
            return socket.create_server((LOOPBACK, port))
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Port {port} is taken or not allowed. Give --port another."
            ) from error
    note, last = cache_folder() / "ports" / review_id(answers), None
    with suppress(OSError, ValueError):
        last = int(note.read_text())
    for candidate in filter(None, [last, USUAL_PORT]):
        with suppress(InputError):
            found = listener(candidate, answers)
            break
    else:
        found = listener(0, answers)
    now = found.getsockname()[1]
    if last not in (None, now):
        warn(
            f"Port {last} is taken, so a page that is open there won't go on. Open the new address."
        )
    with suppress(OSError), atomic_write(note) as temporary:
        temporary.write_text(str(now))
    return found


def serve(session: Session, learner: Work, listening: socket.socket) -> None:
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
