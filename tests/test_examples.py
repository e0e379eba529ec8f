"""`examples/` runs, and the manual shows what it prints. Run this file to write that page anew."""

import ast
import contextlib
import doctest
import importlib
import io
import re
import runpy
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "examples.md"
SCRIPTS = sorted((ROOT / "examples").glob("*.py"))
DOCUMENTED = sorted(
    ".".join(file.relative_to(ROOT / "src").with_suffix("").parts)
    for file in (ROOT / "src").rglob("*.py")
    if ">>> " in file.read_text()
)
NUMBER = re.compile(r"\d[\d,]*\.?\d*")


def section(script):
    """The script as the manual shows it: what it is for, its code, and its output."""
    source, printed = script.read_text(), io.StringIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(printed),
    ):
        runpy.run_path(str(script), run_name="__main__")
    purpose, code = ast.get_docstring(ast.parse(source)), source.split('"""\n\n', 1)[1]
    return (
        f"## {script.name}\n\n{purpose}\n\n<!-- not run -->\n```python\n{code}```\n\n"
        f"```text\n{printed.getvalue()}```\n"
    )


def parts(text):
    words = NUMBER.sub("#", text).split()
    return words, [float(found.replace(",", "")) for found in NUMBER.findall(text)]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_the_manual_shows_what_an_example_prints(script):
    shown = re.search(rf"(?ms)^## {script.name}$.*?(?=^## |\Z)", PAGE.read_text()).group()
    (words, numbers), (expected_words, expected) = parts(section(script)), parts(shown)
    assert words == expected_words
    assert numbers == pytest.approx(expected, rel=0.1, abs=0.03)  # Processors round differently.


@pytest.mark.parametrize("module", DOCUMENTED)
def test_the_docstrings_examples_hold(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testmod(importlib.import_module(module))
    assert tried
    assert not failed


if __name__ == "__main__":
    opening = (
        "# Examples\n\nThese scripts are in `examples/`. Their data ships with scikit-learn, and "
        "their labels are simulated.\n"
    )
    PAGE.write_text("\n".join([opening, *map(section, SCRIPTS)]))
