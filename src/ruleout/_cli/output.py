"""Results go to standard output, and everything else to standard error."""

import json
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TextIO

from ruleout.errors import InputError, RuleOutWarning

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_warnings: list[str] = []


def say(*lines: str) -> None:
    """Print part of the result."""
    _write(sys.stdout, lines)


def tell(*lines: str) -> None:
    """Print a note beside the result."""
    _write(sys.stderr, lines)


def say_json(result: Mapping[str, Any]) -> None:
    """Print the result as one object, with the warnings that the command gave."""
    whole = {**result, "warnings": _warnings}
    say(json.dumps(whole, indent=2, allow_nan=False, default=lambda value: value.tolist()))


def check_report(report: str | None, inputs: Iterable[str | None]) -> None:
    """Refuse, before any work, a report that can't or mustn't be written there."""
    from ruleout._io.outputs import check_output

    if report is not None:
        check_output(report, inputs, "--report", kind="report")


def check_table_output(out: str, inputs: list[str | None], json: bool, flag: str = "--out") -> None:
    """The same for a table."""
    from ruleout._io.outputs import check_output

    if json and out == "-":
        raise InputError(f"--json and {flag} - both use standard output. Give {flag} a file.")
    check_output(out, inputs, flag, kind="table")


def report_written(out: str, sentence: str, fields: Mapping[str, object], json: bool) -> None:
    """Say what was written, and keep out of the way of a table on standard output."""
    if json:
        say_json({**fields, "out": out})
    elif out == "-":
        tell(f"Wrote {sentence.removesuffix(',')}.")
    else:
        say(f"Wrote {sentence} to {out}.")


def show_result(result: Any, fields: Mapping[str, Any] | None, report: str | None) -> None:
    """Write any report of a result. Print its `fields` as JSON, or without them, the result."""
    if report is not None:
        result.to_html(report)
    if fields is not None:
        say_json(fields)
        return
    say(repr(result))
    if report is not None:
        say("", f"Wrote the report to {report}.")


def warnings_so_far() -> list[str]:
    """The warnings that this command has given."""
    return list(_warnings)


@contextmanager
def showing_warnings() -> Iterator[None]:
    """Print each of our warnings once, as a plain line."""
    _warnings.clear()
    with warnings.catch_warnings():
        show_others = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *where: Any) -> None:
            if not issubclass(category, RuleOutWarning):
                show_others(message, category, *where)
            elif str(message) not in _warnings:
                _warnings.append(str(message))
                tell(f"warning: {message}")

        warnings.simplefilter("always", RuleOutWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    """Names from a file can neither steer the terminal nor fail in its encoding."""
    text = _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], "\n".join(lines))
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
