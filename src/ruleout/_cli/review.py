"""`ruleout review`."""

import os
import sys
import webbrowser
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import ruleout
from ruleout._cli import options
from ruleout._cli.output import check_outputs, say
from ruleout._data.options import LabelOptions, as_share
from ruleout._messages import check_count, import_extra, plural
from ruleout.errors import InputError

if TYPE_CHECKING:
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
        raise InputError("List the classes with --classes, or name your labels as for `fit`.")
    if name is not None and not name.strip():
        raise InputError("--name is blank. Give the name of who answers.")
    check_count("--seed", seed, 0)

    server = import_extra("ruleout._review.server", "review", "ruleout review")

    from ruleout._active.sheet import command_line
    from ruleout._data.dataset import opened
    from ruleout._data.vendors import OUR_ID
    from ruleout._review.answers_file import AnswersFile
    from ruleout._review.learner import ActiveLearner
    from ruleout._review.modes import MODES
    from ruleout._review.pool import Pool
    from ruleout._review.session import Session

    def next_step() -> list[str]:
        """A sentence, and the command that reads the answers if there is one to run."""
        if not path.exists():
            return [f"{path} was moved or deleted. The same command starts it anew."]
        if all(answer.verdict == "skip" for answer in file.answers.given):
            if mode != "doubts" and pool.settled.all():
                return ["Every row has its label already. --mode doubts checks the doubted ones."]
            return ["No answer is a yes or a no yet. The same command goes on."]
        flags: dict[str, Any] = {"encoder": encoder}
        if mode != "audit":
            flags |= asdict(_with_answers(labels, answers, chosen)) | asdict(columns)
            flags |= {"sheet": sheet, "encoding": encoding, "out": "model.ruleout"}
            return ["To train a model on the answers, run:", command_line(["fit", data], flags)]
        if model is None:
            return ["To keep a model, `fit` one. Then audit it with --model, in a new file."]
        flags |= {"suggested": file.names["suggested"], "answer": file.names["answer"]}
        flags |= {"id": dataset.id_column or file.names[OUR_ID]}
        flags |= {"label_errors": labels.label_errors}
        return ["To see the figures, run:", command_line(["evaluate", model, answers], flags)]

    check_outputs([data, model, encoder, *labels.files], False, answers=(answers, "answers"))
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


def _with_answers(labels: LabelOptions, answers: str, mode: "Mode") -> LabelOptions:
    """The options with which `fit` reads the labels and the answers, and loses no correction."""
    unreadable = labels.skip_unreadable or mode.pool.may_have_unreadable()
    labels = replace(labels, labels=(*labels.labels, answers), skip_unreadable=unreadable)
    if not mode.has_corrections():
        return labels
    skips = labels.skip_contradictions and all(answer.final for answer in mode.answers.given)
    errors = "auto" if as_share(labels.label_errors) == 0 else labels.label_errors
    return replace(labels, skip_contradictions=skips, label_errors=errors)
