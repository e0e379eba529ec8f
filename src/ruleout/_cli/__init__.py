"""The `ruleout` command.

Each command is the function of its name. It imports what is slow to load inside that function, so
that `--help` answers at once.
"""

import errno
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cyclopts import App, CycloptsError, Parameter

from ruleout import __version__
from ruleout._cli.output import showing_warnings, tell
from ruleout.errors import RuleOutError

COMMANDS = {
    "demo": "Try it on handwritten digits, with nothing to download.",
    "check": "Show what is understood of a file, without training.",
    "fit": "Train a classifier, and estimate its accuracy.",
    "predict": "Add a prediction to each row of a file.",
    "evaluate": "Measure a model's accuracy, with or without true labels.",
    "estimate": "Measure predictions that came from anywhere, with no model.",
    "clean": "Give each row its best label, and each labeller an error rate.",
    "plan": "Show what more labels of each kind would buy.",
    "ask": "Write the questions that are most worth answering.",
    "review": "Answer the model's suggestions on a local page.",
    "simulate": "Hide a file's true labels behind ruled-out ones.",
    "export": "Write a model as an ONNX file.",
    "reproduce": "Run one of the papers' tables or figures.",
}
# The commands that share another's module. Each of the rest has a module of its name.
MODULES = {"check": "fit", "plan": "clean", "export": "predict", "estimate": "evaluate"}
_RESUMING = (["fit"], ["reproduce"])
BAD_INPUT, FAILED, SIGNALLED = 2, 1, 128
_BAD_PATHS = (errno.ENOENT, errno.EACCES, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    tokens = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with showing_warnings(), _unwinding_when_terminated():
            status = run(tokens)
            sys.stdout.flush()
    except CycloptsError as error:
        command = [name for name in tokens[:1] if name in COMMANDS]
        tell(f"error: {error}", " ".join(["See: ruleout", *command, "--help"]))
        return BAD_INPUT
    except RuleOutError as error:
        tell(f"error: {error}")
        return BAD_INPUT
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        bad_path = error.filename and error.errno in _BAD_PATHS
        assurance = "" if bad_path else " No file was left half written."
        tell(f"error: {place}{error.strerror or error}.{assurance}")
        return BAD_INPUT if bad_path else FAILED
    except MemoryError:
        tell("error: The memory ran out. Use fewer rows or columns, or a larger machine.")
        return FAILED
    except KeyboardInterrupt:
        resumes = " The same command goes on from any checkpoint."
        tell(f"Stopped. No file was left half written.{resumes if tokens[:1] in _RESUMING else ''}")
        return SIGNALLED + signal.SIGINT
    return status if isinstance(status, int) else 0


def run(tokens: list[str]) -> object:
    """Run one command, and let its errors through."""
    app = App(
        name="ruleout",
        help="Train classifiers from labels that say what a row is not.",
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        exit_on_error=False,
        print_error=False,
        suppress_keyboard_interrupt=False,
    )
    for order, (name, summary) in enumerate(COMMANDS.items()):
        # The command that is called shows its own docstring.
        help = None if [name] == tokens[:1] else summary
        path = f"ruleout._cli.{MODULES.get(name, name)}:{name}"
        app.command(path, name=name, help=help, sort_key=order)
    return app(tokens)


@contextmanager
def _unwinding_when_terminated() -> Iterator[None]:
    """Let `kill` remove temporary files, as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(SIGNALLED + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
