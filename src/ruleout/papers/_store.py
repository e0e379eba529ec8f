"""Finished runs on disk. A file's name comes from all that decides the run, so none is mixed up."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ruleout._io.atomic import atomic_write
from ruleout.papers._runs import Curves, Run

# Part of every run's name, and so fixed: it is the release that began this format.
_FORMAT = {"format": 1, "ruleout": "0.1.0"}


class Store:
    """Curves by run, kept under `folder`. Without a folder they are kept in memory only."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._known: dict[Run, Curves] = {}

    def get(self, run: Run) -> Curves | None:
        """The run's curves. None if it hasn't finished, or if its file is damaged."""
        if run not in self._known and self._folder is not None:
            try:
                stored = json.loads((self._folder / f"{_name([run])}.json").read_bytes())
                curves = {name: np.array(stored["curves"][name], float) for name in run.measures}
                whole = all(curve.shape == (run.epochs,) for curve in curves.values())
                if whole and stored["settings"] == _settings(run):
                    self._known[run] = curves
            except (OSError, ValueError, KeyError, TypeError):
                return None
        return self._known.get(run)

    def put(self, run: Run, curves: Curves) -> None:
        """Keep a finished run."""
        self._known[run] = curves
        if self._folder is not None:
            values = {name: curve.tolist() for name, curve in curves.items()}
            with atomic_write(self._folder / f"{_name([run])}.json") as path:
                path.write_text(json.dumps({"settings": _settings(run), "curves": values}))

    def checkpoints(self, stack: Sequence[Run]) -> Path | None:
        """The folder in which this stack, and no other, keeps its state while it trains."""
        return None if self._folder is None else self._folder / _name(stack)


def _settings(run: Run) -> dict[str, Any]:
    return json.loads(json.dumps(_FORMAT | asdict(run)))


def _name(runs: Sequence[Run]) -> str:
    text = json.dumps([_settings(run) for run in runs], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]
