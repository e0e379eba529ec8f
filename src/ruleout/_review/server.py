"""Serve one session on the loopback address: the routes, who may use them, and the port."""

import logging
import re
import socket
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import waitress
from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from ruleout._io.outputs import atomic_write, cache_folder
from ruleout._messages import listed, warn
from ruleout._review.answers import VERDICTS
from ruleout._review.learner import Work, Worker
from ruleout._review.session import Session, StaleTurnError, review_id
from ruleout.errors import InputError, RuleOutError

USUAL_PORT = 8642
# Any port, so that a forwarded one works. Another name would be a site that points itself here.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# Python takes these from the system, and Windows may call a script plain text.
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
MOST_REQUEST_BYTES = 4096


def create_app(session: Session) -> Flask:
    """The page and its JSON routes."""
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MOST_REQUEST_BYTES

    @app.before_request
    def refuse_other_sites() -> None:
        host = request.headers.get("Host", "")
        if not _LOOPBACK.fullmatch(host):
            abort(403, "The review answers only to 127.0.0.1 and localhost.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            abort(403, "The review answers only to its own page.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if request.endpoint in ("page", "static") and response.status_code < 400:
            response.mimetype = _TYPES[Path(request.path).suffix.lower() or ".html"]
        return response

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    app.get("/state")(session.state)

    @app.post("/answer")
    def answer() -> dict[str, Any]:
        session.answer(_field("turn"), _field("answer", VERDICTS))
        return session.state()

    @app.get("/classes")
    def classes() -> dict[str, Any]:
        return {"classes": session.pool.names}

    @app.post("/pick")
    def pick() -> dict[str, Any]:
        column = session.pool.names.index(_field("class", session.pool.names))
        session.pick(_field("turn"), column, _field("row", ("this", "last")) == "last")
        return session.state()

    @app.post("/undo")
    def undo() -> dict[str, Any]:
        session.undo(_field("turn"))
        return session.state()

    @app.get("/image/<int:row>/<int:column>")
    def image(row: int, column: int) -> Response:
        if (picture := session.pool.picture(row, column)) is None:
            abort(404, "The table lists no such picture.")
        return Response(picture, mimetype="image/jpeg")

    @app.errorhandler(RuleOutError)
    def not_saved(error: RuleOutError) -> tuple[dict[str, Any], int]:
        status = 409 if isinstance(error, StaleTurnError) else 507
        return {"error": f"That wasn't saved. {error}"}, status

    @app.errorhandler(OSError)
    def not_written(error: OSError) -> tuple[dict[str, Any], int]:
        cause = f"{session.file.path} can't be written: {error.strerror or error}."
        advice = "Free some space, close any program that has it open, or allow writing."
        return not_saved(InputError(f"{cause} {advice}"))

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[dict[str, Any], int]:
        return {"error": error.description}, error.code or 400

    return app


def _field(name: str, choices: Collection[str] = ()) -> str:
    try:
        body = request.get_json()
    except RecursionError:
        body = None
    if not isinstance(body, dict) or not isinstance(body.get(name), str):
        abort(400, f"Send a JSON object with {name!r} as text.")
    if choices and body[name] not in choices:
        abort(400, f"The {name} must be one of {listed(choices)}.")
    return body[name]


@contextmanager
def lock_answers(answers: Path) -> Iterator[None]:
    """Keep a second review off an answers file. A kill frees the lock."""
    target = answers.resolve()
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another review is writing {answers}. Stop it first.") from error
    try:
        yield
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def listen(port: int | None, answers: Path) -> socket.socket:
    """A socket on this port. By default, on the answers' last one, which an open page calls."""
    if port is not None:
        return _bind(port)
    memo, last = cache_folder() / "ports" / review_id(answers), None
    with suppress(OSError, ValueError):
        last = int(memo.read_text())
    listening = _bind(*filter(None, [last, USUAL_PORT]), 0)
    port = listening.getsockname()[1]
    if last not in (None, port):
        warn(f"Port {last} is taken, so a page that is open there must move to the new address.")
    with suppress(OSError), atomic_write(memo) as temporary:
        temporary.write_text(str(port))
    return listening


def _bind(*ports: int) -> socket.socket:
    for port in ports:
        with suppress(OSError, OverflowError):
            return socket.create_server(("127.0.0.1", port))
    raise InputError(f"Port {ports[0]} is taken or not allowed. Give --port another.")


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
