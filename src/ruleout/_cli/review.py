"""`ruleout review`."""

import os
import sys
import webbrowser
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import ruleout
from ruleout._cli import options
from ruleout._cli.output import say
from ruleout._data.options import ColumnOptions, LabelOptions, as_share
from ruleout._messages import import_extra
from ruleout.errors import InputError

if TYPE_CHECKING:
    from ruleout._review.answers_file import AnswersFile
    from ruleout._review.modes import Mode


def review(
    data: options.Data,
    /,
    *,
    answers: str,
    mode: Literal["learn", "doubts", "audit", "propose"] = "learn",
    name: str | None = None,
    not_final: bool = False,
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
        not_final: With --mode doubts, have your answers weighed against the labels. By default
            they overrule them.
        model: With --mode audit, a model file to check. By default, one is fitted to the labels
            and answers.
        size: With --mode propose, how many classes a question names (3 by default), or random.
        port: The port on 127.0.0.1. By default the one that these answers had last, 8642, or a
            free one.
        no_browser: Only print the page's address.
    """
    if not answers.lower().endswith(".csv"):
        raise InputError(f"The answers are written as CSV, so end the name {answers} in .csv.")
    for flag, given, its_mode in (
        ("--model", model is not None, "audit"),
        ("--size", size is not None, "propose"),
        ("--not-final", not_final, "doubts"),
    ):
        if given and mode != its_mode:
            raise InputError(f"{flag} works only with --mode {its_mode}. Add that.")
    if not (labels.names or labels.labels) and labels.classes is None and model is None:
        raise InputError(
            "List the classes with --classes, as a,b,c or a file of names; or name the columns of "
            "labels that you have, as for `fit`."
        )
    if name is not None and not name.strip():
        raise InputError("--name is blank. Give the name of who answers.")
    if seed < 0:
        raise InputError("--seed must be 0 or more.")

    server = import_extra("ruleout._review.server", "review", "ruleout review")

    from ruleout._active.sheet import command_line
    from ruleout._data.dataset import opened
    from ruleout._io.outputs import check_output
    from ruleout._report.words import plural
    from ruleout._review.answers_file import AnswersFile
    from ruleout._review.learner import ActiveLearner
    from ruleout._review.modes import MODES
    from ruleout._review.pool import Pool
    from ruleout._review.session import Session

    def next_step() -> list[str]:
        """A sentence, and the command that reads the answers if there is one to run."""
        if advice := _nothing_to_run(chosen, path, model):
            return [advice]
        if mode == "audit":
            flags = _column_options(file, "suggested", "answer", "id") | {"encoder": encoder}
            flags |= {"id": columns.id or flags.get("id"), "label_errors": labels.label_errors}
            command = command_line(["evaluate", str(model), answers], flags)
            return ["To see the figures by class, run:", command]
        reading = {"sheet": sheet, "encoding": encoding}
        sentence, table, flags = _fit_step(chosen, file, data, labels, columns, reading)
        flags |= {"encoder": encoder, "out": "model.ruleout"}
        return [sentence, command_line(["fit", table], flags)]

    check_output(answers, [data, model, encoder, *labels.files], "--answers", kind="answers")
    dataset, fitted, path = opened(data, labels, columns, sheet, encoding), None, Path(answers)
    if model is not None:
        fitted = ruleout.load(model, encoder=None if encoder == "auto" else encoder)
        dataset = fitted.view_dataset(dataset)
    pool = Pool(dataset)
    with server.lock_answers(path), server.listen(port, path) as listening:
        file = AnswersFile(path, pool, " ".join((name or "").split()))
        final = mode == "doubts" and not not_final
        chosen = MODES[mode](file.answers, pool, seed, file.by, final, fitted, size)
        file.open(chosen.kind)
        session = Session(chosen, file, next_step)
        address = "http://{}:{}/".format(*listening.getsockname())
        say(f"Answer at {address}", "Ctrl-C stops the review. Every answer is saved at once.")
        # Without a display, Linux would open a text browser in this terminal.
        desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
        if desktop and sys.stdout.isatty() and not no_browser:
            webbrowser.open(address)
        server.serve(session, ActiveLearner(pool.X, pool.kinds, encoder, seed), listening)
    if path.exists():
        skips = sum(answer.verdict == "skip" for answer in file.answers.given)
        ending = f" and {plural(skips, 'skip')}." if skips else "."
        say(f"{answers} holds {plural(len(file.log) - skips, 'answer')}{ending}", *session.notes())
        if mode == "audit":
            say(chosen.status())
    sentence, *command = next_step()
    say(sentence, *(f"  {line}" for line in command))


def _nothing_to_run(mode: "Mode", path: Path, model: str | None) -> str | None:
    """What to do next, where no command can use the answers yet."""
    kinds = {answer.question.kind for answer in mode.answers.given if answer.verdict != "skip"}
    if not path.exists():
        return f"{path} was moved or deleted. The same command starts it anew."
    if kinds and mode.name != "audit":
        return None
    if "audit" in kinds:
        advice = "To keep a model, `fit` one. Then audit it with --model, in a new file."
        return advice if model is None else None
    if mode.name != "doubts" and mode.pool.settled.all():
        return "Every row has its label already. --mode doubts goes through the doubted ones."
    return (
        "No answer is a yes or a no yet. The same command goes on, and a new --answers file "
        "brings back skipped rows."
    )


def _column_options(file: "AnswersFile", *names: str) -> dict[str, Any]:
    """These options, each with its column in the answers file, if the file has one."""
    roles = {"not_": "ruled_out", "id": "ruleout_id"}
    columns = {name: file.names[roles.get(name, name)] for name in names}
    return {name: column for name, column in columns.items() if column in file.log.header}


def _fit_step(
    mode: "Mode",
    file: "AnswersFile",
    data: str,
    labels: LabelOptions,
    columns: ColumnOptions,
    reading: dict[str, str | None],
) -> tuple[str, str, dict[str, Any]]:
    """The sentence, the table and the options of the `fit` that reads the answers."""
    pool, has_labels = mode.pool, bool(labels.names or labels.labels)
    ours = _column_options(file, "suggested", "answer", "not_", "by")
    flags: dict[str, Any] = {"labels": (), **asdict(labels), **asdict(columns)}
    sentence = "To train a model on the answers"
    if not (has_labels or os.path.isfile(data) or os.path.isdir(data)):  # noqa: PTH112, PTH113
        # The table can't be read again, and a few rows can't show each column's kind.
        group = pool.table.find(columns.group or "")
        flags["drop"] = [name for name in pool.table.columns if name not in (*pool.keys, group)]
        for kind in ("text", "image"):
            flags[kind] = [name for name in pool.table.columns if pool.kinds.get(name) == kind]
        return f"{sentence}, run:", str(file.path), flags | ours | _column_options(file, "id")
    flags["labels"] += (str(file.path),)
    flags["skip_unreadable"] |= pool.may_have_unreadable()
    if mode.has_corrections():  # Only final ones survive --skip-contradictions.
        flags["skip_contradictions"] &= all(answer.final for answer in mode.answers.given)
        if as_share(labels.label_errors) == 0:
            del flags["label_errors"]
    if has_labels:
        sentence += " and your labels"
    if file.by:
        sentence += ", with a further --labels for each colleague's file"
    if mode.name == "doubts":
        sentence = f"`clean` with the same options writes the corrected labels to --out. {sentence}"
    # Beside other labels, whose columns the options name, `--labels` finds the answers' own.
    return f"{sentence}, run:", data, flags | ({} if labels.names else ours) | reading
