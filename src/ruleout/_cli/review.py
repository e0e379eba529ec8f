"""`ruleout review`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import ruleout
from ruleout._cli import options
from ruleout._cli.output import say
from ruleout._data.options import LabelOptions
from ruleout.errors import InputError

if TYPE_CHECKING:
    from ruleout._review.modes.asker import Asker
    from ruleout._review.pool import Pool
    from ruleout._review.record import Record


def review(
    data: options.Data,
    /,
    *,
    answers: str,
    mode: Literal["learn", "doubts", "audit", "propose"] = "learn",
    name: str | None = None,
    model: str | None = None,
    size: str | None = None,
    labels: options.Labels = options.NO_LABELS,
    columns: options.Columns = options.NO_COLUMNS,
    encoder: options.Encoder = "auto",
    port: int | None = None,
    no_browser: bool = False,
    seed: options.Seed = 0,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
) -> None:
    """Answer yes or no to suggestions on a local page, while a model learns in the background.

    It goes on from any labels that you name as for `fit`, and needs only --classes without them.
    Ctrl-C stops it, and the same command goes on where it was.

    Args:
        answers: The CSV file that gets a line for each answer. `fit` reads it.
        mode: learn asks what teaches the model most. doubts goes through your labels, the most
            doubted first. audit checks a frozen model on random rows. propose asks whether a
            random row is of any of a few random classes.
        name: Who answers. It is written to the column `by`, so that a team's files fit together.
        model: With --mode audit, a model file to check. By default, one is fitted to the labels
            and answers.
        size: With --mode propose, how many classes a question names (3 by default), or random.
        port: The port on 127.0.0.1. By default the one that these answers had last, 8642, or a
            free one.
        no_browser: Only print the page's address.
    """
    _check(answers, labels, mode, name, model, size, seed)

    from ruleout._messages import import_extra

    server = import_extra("ruleout._review.server", "review", "ruleout review")

    from ruleout._data.dataset import opened
    from ruleout._io.outputs import check_output
    from ruleout._review.learner import ActiveLearner
    from ruleout._review.modes.asker import count
    from ruleout._review.next_step import NextStep
    from ruleout._review.pool import Pool
    from ruleout._review.record import Record
    from ruleout._review.session import Session

    check_output(answers, [data, model, *labels.files], "--answers")
    found, fitted, path = opened(data, labels, columns, sheet, encoding), None, Path(answers)
    if model is not None:
        fitted = ruleout.load(model, encoder=None if encoder == "auto" else encoder)
        found = fitted._view(found)
    pool = Pool.of(found)
    with server.sole_use(path), server.listener(port, path) as listening:
        record = Record(path, pool, " ".join((name or "").split()))
        asker = _asker(mode, pool, record, fitted, size, seed)
        record.open(asker.kind)
        reading = {"sheet": sheet, "encoding": encoding}
        next_step = NextStep(data, labels, columns, reading, encoder, model, mode, pool, record)
        session = Session(asker, record, next_step)
        address = "http://{}:{}/".format(*listening.getsockname())
        say(
            f"Answer at {address}", "Ctrl-C stops the review. Every answer is saved as it is given."
        )
        if not no_browser:
            _open_browser(address)
        server.serve(session, ActiveLearner(pool.X, pool.kinds, encoder, seed), listening)
    skips = sum(answer.verdict == "skip" for answer in record.answers.given)
    held = f"{answers} holds {count(len(record.log) - skips, 'answer')}"
    held += f" and {count(skips, 'skip')}." if skips else "."
    standing = [held, *session.notes(), *[asker.status()] * (mode == "audit")]
    sentence, *command = next_step()
    say(*standing * path.exists(), sentence, *(f"  {line}" for line in command))


def _check(
    answers: str,
    labels: LabelOptions,
    mode: str,
    name: str | None,
    model: str | None,
    size: str | None,
    seed: int,
) -> None:
    if not answers.lower().endswith(".csv"):
        raise InputError(f"The answers are written as CSV, so end the name {answers} in .csv.")
    if model is not None and mode != "audit":
        raise InputError("--model names the model to audit. Add --mode audit.")
    if size is not None and mode != "propose":
        raise InputError("--size says how many classes to propose. Add --mode propose.")
    if not (labels.names or labels.labels) and labels.classes is None and model is None:
        raise InputError(
            "List the classes with --classes, as a,b,c or a file of names; or name the columns of "
            "labels that you have, as for `fit`."
        )
    if name is not None and not name.strip():
        raise InputError("--name is blank. Give the name of who answers.")
    if seed < 0:
        raise InputError("--seed must be 0 or more.")


def _asker(
    mode: str, pool: "Pool", record: "Record", fitted: Any, size: str | None, seed: int
) -> "Asker":
    from ruleout._review.modes import audit, doubts, learn, propose

    shared = record.answers, pool, seed, record.by
    if mode == "learn":
        return learn.Learn(*shared)
    if mode == "propose":
        return propose.Propose(*shared, size)
    if mode == "doubts":
        if not pool.labelled.any():
            raise InputError(
                "--mode doubts goes through labels that you have, and there is none. Name their "
                "columns as for `fit`, such as --is team."
            )
        return doubts.Doubts(*shared)
    asker = audit.Audit(*shared)
    if fitted is not None:
        asker.adopt(fitted)
    elif not (pool.labelled.any() or record.answers.rows("learn", "propose")):
        raise InputError(
            f"There is no model to audit, as {record.log.path} holds no answers to fit one to. "
            "Name a model file with --model."
        )
    return asker


def _open_browser(address: str) -> None:
    import webbrowser

    # Without a display, Linux would open a text browser in this terminal.
    desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if desktop and sys.stdout.isatty():
        webbrowser.open(address)
