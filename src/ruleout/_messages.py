"""What the user is told along the way: errors, warnings and progress."""

import difflib
import importlib
import inspect
import itertools
import math
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from types import ModuleType
from typing import Any

from ruleout.errors import InputError, MissingExtraError, RuleOutWarning

_OURS = ("ruleout.", "functools")  # A cached property is called from there.
_records: ContextVar[tuple[list[str], ...]] = ContextVar("records", default=())


def shown(value: object, width: int = 60) -> str:
    """Quote a user's value for a message, cut short where it is long."""
    text = repr(value.item() if getattr(value, "shape", None) == () else value)  # type: ignore[attr-defined]
    return text if len(text) <= width else text[: width - 1] + "…"


def listed(values: Collection[object], most: int = 10) -> str:
    """The first few values, and how many more there are."""
    text = ", ".join(shown(value) for value in itertools.islice(values, most))
    return text if len(values) <= most else f"{text} and {len(values) - most:,} more"


def plural(n: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"1 {noun}" if n == 1 else f"{n:,} {noun}s"


def did_you_mean(value: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest choice, with a leading space; empty if none is near."""
    by_text = {str(choice).casefold(): choice for choice in choices}
    near = difflib.get_close_matches(str(value)[:200].casefold(), by_text, n=1)
    return f" Did you mean {shown(by_text[near[0]])}?" if near else ""


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that isn't one of the named choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            f"Unknown {what} {shown(value)}.{did_you_mean(value, choices)} "
            f"Choose from: {', '.join(choices)}."
        )


def check_number(name: str, value: Any, wanted: str, holds: Callable[[Any], bool]) -> None:
    """Refuse a value that is no finite number, or one of which `holds` is false."""
    number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not (number and holds(value)):
        raise InputError(f"{name} must be {wanted}, not {shown(value)}.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse a value that is no whole number from `least`."""
    wanted = f"a whole number from {least}"
    check_number(name, value, wanted, lambda n: isinstance(n, Integral) and least <= int(n) < 2**63)


def check_lengths(**lengths: int) -> None:
    """Refuse arguments, by name, that haven't all an entry for each row."""
    if len(set(lengths.values())) > 1:
        each = ", ".join(f"{name} has {n:,}" for name, n in lengths.items())
        raise InputError(f"The lengths differ: {each}. Give each one entry a row; None is a gap.")


def warn(message: str) -> None:
    """Tell the user of something that doesn't stop the work. It points at their own line."""
    for record in _records.get():
        record.append(message)
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_OURS):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RuleOutWarning, stacklevel=level)


@contextmanager
def recording(record: list[str]) -> Iterator[None]:
    """Also add each warning that is given meanwhile to `record`."""
    token = _records.set((*_records.get(), record))
    try:
        yield
    finally:
        _records.reset(token)


@contextmanager
def progress(title: str, total: float, show: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar on standard error. Only a terminal shows the bar."""
    if show:  # Predicting shows none, and starts sooner without rich.
        from rich.console import Console

        console = Console(stderr=True)
    if not (show and (console.is_terminal or console.is_jupyter)):
        yield lambda amount: None
        return
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(title), total=total)
        yield lambda amount: bar.advance(task, amount)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        imported = importlib.import_module(module)
        if getattr(imported, "__file__", None) is None:  # Python imports any folder of that name.
            raise ImportError(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra. In a clone of ruleout, run: "
            f'pip install ".[{extra}]"'
        ) from error
    return imported
