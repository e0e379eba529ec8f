"""Results go to standard output, and everything else to standard error."""

import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from json import dumps
from pathlib import Path
from typing import Any, TextIO

from ruleout.errors import InputError, RuleOutWarning

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Those that this command has given.
WARNINGS: list[str] = []


def say(*lines: str) -> None:
    """Print part of the result."""
    _write(sys.stdout, lines)


def tell(*lines: str) -> None:
    """Print a note beside the result."""
    _write(sys.stderr, lines)


def say_result(json: bool, fields: Mapping[str, Any], *lines: str) -> None:
    """Print the lines; or with `json`, the fields and the command's warnings as one object."""
    if json:
        whole = {**fields, "warnings": WARNINGS}
        say(dumps(whole, indent=2, allow_nan=False, default=lambda value: value.tolist()))
    else:
        say(*lines)


def check_outputs(inputs: list[str | None], json: bool, **outputs: tuple[str | None, Any]) -> None:
    """Refuse, before any work, what can't or mustn't be written: by option, a path and its kind."""
    from ruleout._io.outputs import check_output

    taken = {Path("-").resolve(): "json"} if json else {}
    for flag, (path, kind) in outputs.items():
        if path is not None:
            check_output(path, inputs, f"--{flag}", kind=kind)
            if (other := taken.setdefault(Path(path).resolve(), flag)) != flag:
                place = "standard output" if path == "-" else path
                raise InputError(f"--{other} and --{flag} both use {place}. Give each a file.")


def report_written(out: str, sentence: str, fields: Mapping[str, object], json: bool) -> None:
    """Say what was written, and keep out of the way of a table on standard output."""
    if out == "-":
        tell(f"Wrote {sentence.removesuffix(',')}.")
    else:
        say_result(json, {**fields, "out": out}, f"Wrote {sentence} to {out}.")


def show_result(result: Any, fields: Mapping[str, Any], report: str | None, json: bool) -> None:
    """Write any report of a result, and print the result."""
    if report is not None:
        result.to_html(report)
    say_result(json, fields, repr(result), *[f"\nWrote the report to {report}."] if report else [])


@contextmanager
def showing_warnings() -> Iterator[None]:
    """Print each of our warnings once, as a plain line."""
    WARNINGS.clear()
    with warnings.catch_warnings():
        show_others = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *where: Any) -> None:
            if not issubclass(category, RuleOutWarning):
                show_others(message, category, *where)
            elif str(message) not in WARNINGS:
                WARNINGS.append(str(message))
                tell(f"warning: {message}")

        warnings.simplefilter("always", RuleOutWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    """Names from a file can neither steer the terminal nor fail in its encoding."""
    text = _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], "\n".join(lines))
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
