"""How the results page picks settings and judges the papers' claims, on made-up cells."""

import importlib
from pathlib import Path

import pandas as pd
import pytest

from ruleout.papers._experiments import Cell

WIDE = "learning rate 1e-05 / 0.0001 / 0.001 and weight decay 1e-05 / 0.001"
NARROW = "learning rate 0.001 and weight decay 1e-05"
TUNING_CELL = Cell("kmnist", "mlp", "size=random", "nn", "after")


@pytest.fixture
def page(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("papers_page")


def searched(grid):
    """True labels and ruled-out ones picked different settings."""
    picks = {"learning_rate": 1e-3, "weight_decay": 1e-5}
    picks |= {"learning_rate_by_ruled_out": 1e-4, "weight_decay_by_ruled_out": 1e-3}
    return pd.DataFrame([TUNING_CELL._asdict() | picks | {"grid": grid}])


@pytest.mark.parametrize(
    "change", [{"labels": "size=1"}, {"decompose": "before"}, {"dataset": "mnist"}]
)
def test_a_costly_cell_takes_what_ruled_out_labels_picked_in_a_whole_search(page, change):
    cell = TUNING_CELL._replace(**change)
    assert page.settings_due("feng2020-main", cell, searched(WIDE)) == {(1e-4, 1e-3)}
    assert page.settings_due("feng2020-main", cell, searched(NARROW)) is None
    assert not page.has_tried(WIDE, None)


@pytest.mark.parametrize("change", [{}, {"dataset": "20news"}, {"model": "linear"}])
def test_other_cells_search_for_themselves(page, change):
    due = page.settings_due("feng2020-main", TUNING_CELL._replace(**change), searched(WIDE))
    assert len(due) > 1
    assert not page.has_tried(NARROW, due)


@pytest.mark.parametrize(
    ("won", "lost", "still_open", "text"),
    [
        (3, 1, 0, "**yes**: 3 (4) of 4, by +10.0"),
        (2, 2, 0, "**partly**: 2 (4) of 4, by +0.0"),
        (1, 3, 0, "**no**: 1 (4) of 4, by -10.0"),
        (3, 0, 1, "**yes**: 3 (4) of 4, 1 open, by +10.0"),
        (2, 1, 1, "**undecided**: 2 (4) of 4, 1 open, by +10.0"),
        (0, 3, 1, "**no**: 0 (4) of 4, 1 open, by -10.0"),
    ],
)
def test_a_verdict_stands_only_if_open_pairs_cannot_change_it(page, won, lost, still_open, text):
    # An open pair looks won here, as its weaker cell is the one that had too narrow a search.
    rows = [(80, 70, False)] * won + [(70, 80, False)] * lost + [(80, 10, True)] * still_open
    pairs = pd.DataFrame(rows, columns=["mean_x", "mean_y", "unfair_y"])
    pairs = pairs.assign(unfair_x=False, published_mean_x=90, published_mean_y=85)
    assert page.verdict(pairs) == text
