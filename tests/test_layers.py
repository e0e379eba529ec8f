"""Imports go one way, in the order of the table in CONTRIBUTING.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "ruleout"


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module == "ruleout":
            yield from (alias.name for alias in node.names if alias.name != "__version__")
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("ruleout."):
            yield node.module.split(".")[1]


def test_each_part_imports_only_from_those_above_it():
    cells = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "CONTRIBUTING.md").read_text())
    order = re.findall(r"`(\w+)", " ".join(cells))
    parts = {
        file: file.relative_to(SOURCE).parts[0].removesuffix(".py")
        for file in SOURCE.rglob("*.py")
        if file.parent != SOURCE or not file.name.startswith("__")
    }
    assert set(parts.values()) == set(order)
    upward = {
        (str(file.relative_to(SOURCE)), name)
        for file, part in parts.items()
        for name in imported(file)
        if order.index(name) > order.index(part)
    }
    assert not upward
