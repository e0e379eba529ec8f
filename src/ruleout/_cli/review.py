"""`ruleout review`."""

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import ruleout
from ruleout._cli import options
from ruleout._cli.output import say
from ruleout._data.options import ColumnOptions, LabelOptions
from ruleout.errors import InputError

if TYPE_CHECKING:
    from ruleout._data.dataset import Dataset
    from ruleout._review.pool import Pool
    from ruleout._review.record import Record

PROPOSED = 3


def review(
    data: options.Data,
    /,
    *,
    answers: str,
    classes: str | None = None,
    mode: Literal["learn", "audit", "propose"] = "learn",
    model: str | None = None,
    size: str | None = None,
    columns: options.Columns = options.NO_COLUMNS,
    encoder: str = "auto",
    port: int | None = None,
    no_browser: bool = False,
    seed: options.Seed = 0,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
) -> None:
    """Answer yes or no to suggestions on a local page, while a model learns in the background.

    No labels are needed to start. Ctrl-C stops it, and the same command goes on where it was.

    Args:
        answers: The CSV file that gets a line for each answer. `fit` reads it.
        classes: All classes, as a,b,c or a file of names.
        mode: learn asks what teaches the model most. audit checks a frozen model on random rows.
            propose asks whether a random row is of any of a few random classes.
        model: With --mode audit, a model file to check. By default, one is fitted to the answers.
        size: With --mode propose, how many classes a question names (3 by default), or random.
        encoder: A pretrained model for text or images, by name or folder; or auto, or none.
        port: The port on 127.0.0.1. By default 8642, or a free one.
        no_browser: Only print the page's address.
    """
    _check(answers, classes, mode, model, size, seed)

    from ruleout._messages import import_extra

    server = import_extra("ruleout._review.server", "review", "ruleout review")

    from ruleout._cli.tables import with_columns
    from ruleout._data.dataset import opened
    from ruleout._io.outputs import check_output
    from ruleout._review import modes
    from ruleout._review.learner import ActiveLearner, saved_predictions
    from ruleout._review.record import OUR_COLUMNS, Record
    from ruleout._review.session import Session
    from ruleout._review.view import RowView

    check_output(answers, [data, classes, model], "--answers")
    found = opened(data, LabelOptions(classes=classes), columns, sheet, encoding)
    pool, fitted = _pool(found, model, encoder)
    _, names = with_columns(pool.table, {name: [] for name in OUR_COLUMNS})
    with server.sole_use(Path(answers)), server.listener(port) as listening:
        record = Record(Path(answers), pool, names)
        asker: modes.Asker = modes.Learn(record.answers, pool, seed)
        if mode == "audit":
            asker = audit = modes.Audit(record.answers, pool, seed)
            if fitted is not None:
                audit.plan = saved_predictions(fitted, pool, audit.rows())
            elif not any(map(record.answers.taught, record.answers.by_row)):
                raise InputError(
                    f"There is no model to audit, as {answers} holds no answers to fit one to. "
                    "Name a model file with --model."
                )
        elif mode == "propose":
            asked = size or str(min(PROPOSED, len(pool.classes) // 2))
            count = int(asked) if asked.isdecimal() else asked
            asker = modes.Propose(record.answers, pool, seed, count)
        record.open(mode)
        session = Session(asker, record, RowView(pool))
        address = "http://{}:{}/".format(*listening.getsockname())
        say(
            f"Answer at {address}", "Ctrl-C stops the review. Every answer is saved as it is given."
        )
        if not no_browser:
            _open_browser(address)
        server.serve(session, ActiveLearner(pool.X, pool.kinds, encoder, seed), listening)
    say(f"{answers} holds {len(record.log):,} answer{'s' * (len(record.log) != 1)}.")
    if mode == "audit":
        say(asker.status())
    elif len(record.log):
        command = _fit_command(pool, record, classes, columns, encoder)
        say("To train a model on them, run:", f"  ruleout {shlex.join(command)}")


def _check(
    answers: str, classes: str | None, mode: str, model: str | None, size: str | None, seed: int
) -> None:
    if not answers.lower().endswith(".csv"):
        raise InputError(f"The answers are written as CSV, so end the name {answers} in .csv.")
    if model is not None and mode != "audit":
        raise InputError("--model names the model to audit. Add --mode audit.")
    if size is not None and mode != "propose":
        raise InputError("--size says how many classes to propose. Add --mode propose.")
    if classes is None and model is None:
        raise InputError("List the classes with --classes, as a,b,c or a file of names.")
    if seed < 0:
        raise InputError("--seed must be 0 or more.")


def _pool(data: "Dataset", model: str | None, encoder: str = "auto") -> tuple["Pool", Any]:
    """The items, read as `fit` would read them or as the saved model does, and that model."""
    from ruleout._data.items import one_row_each
    from ruleout._data.paths import root_of
    from ruleout._review.pool import Pool

    fitted = None
    if model is not None:
        fitted = ruleout.load(model, encoder=None if encoder == "auto" else encoder)
        data = fitted._view(data)
    classes = data._labelled(may_be_blank=True).classes
    items = one_row_each(data._source.first, data._items)[0]
    key = data._id and (root_of(items, data._id) or data._id)
    return Pool(items, data.X, data._schema.kinds, classes, key), fitted


def _open_browser(address: str) -> None:
    import webbrowser

    # Without a display, Linux would open a text browser in this terminal.
    desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if desktop and sys.stdout.isatty():
        webbrowser.open(address)


def _fit_command(
    pool: "Pool", record: "Record", classes: str | None, columns: ColumnOptions, encoder: str
) -> list[str]:
    group = columns.group and pool.table.find(columns.group)
    given = [
        *(("suggested", record.names["suggested"]), ("answer", record.names["answer"])),
        *(("not", record.names["ruled_out"]), ("id", pool.id), ("group", group)),
        *((kind, name) for name, kind in pool.kinds.items() if kind in ("text", "image")),
        *(("drop", name) for name in pool.table.columns if name not in (*pool.keys, group)),
    ]
    flags = [(flag, name) for flag, name in given if name in record.log.header]
    flags += [("category", name) for name in columns.category]
    flags += [("keep", name) for name in columns.keep]
    flags += [("encoder", encoder)] * (encoder != "auto")
    flags += [("classes", str(classes))]
    words = [word for flag, value in flags for word in (f"--{flag}", str(value))]
    return ["fit", str(record.log.path), *words, "--out", "model.ruleout"]
