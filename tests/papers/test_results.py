"""Picking, the published cells, and the counts."""

import numpy as np
import pandas as pd
import pytest

from ruleout import losses, papers
from ruleout.papers import _results
from ruleout.papers._experiments import CELL, FENG, TABLES

RUNS = ["peaks", "steady", "diverged"]
SCORES = {
    "truth": [[0.1, 0.9, 0.9, 0.2], [0.5, 0.6, 0.7, 0.7], [np.nan] * 4],
    "ruled-out": [[0.1, 0.2, 0.3, 0.4], [0.8, 0.1, 0.1, 0.1], [np.nan] * 4],
}


@pytest.mark.parametrize(
    ("last", "pick_by", "run", "epochs"),
    [
        (None, "truth", "peaks", slice(1, 2)),
        (None, "ruled-out", "steady", slice(0, 1)),
        (2, "truth", "steady", slice(2, 4)),
        (2, "ruled-out", "peaks", slice(2, 4)),
        (10, "truth", "steady", slice(0, 4)),
    ],
)
def test_picking(last, pick_by, run, epochs):
    assert _results.pick(SCORES[pick_by], last) == (RUNS.index(run), epochs)


def test_the_tables_have_the_papers_cells_and_trials():
    gao, feng = [3 * 2 * 6, 3 * 2 * 3 * 5], [8 * 17, 8 * 17, 14 * 17 + 8]
    assert [len(set(table.cells)) for table in TABLES.values()] == gao + feng
    for name, part in papers.published().groupby("table"):
        assert set(part.trials) == {TABLES[name].trials}
    assert set(papers.published().loss) <= set(losses.names())


def test_the_grids():
    assert {1e-4, 1e-5} <= {*FENG.learning_rates}
    full = FENG.with_settings(full_grid=True)
    assert full.learning_rates == full.weight_decays == (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)


@pytest.mark.parametrize(
    ("name", "wins", "cells"),
    [  # Tables 2 and 3 of Gao and Zhang.
        ("gao2021-table1", [6, 4, 4, 5, 6, 5, 4, 6], 6),
        ("gao2021-table4", [14, 13, 15, 15, 16, 15], 18),
    ],
)
def test_counting_the_published_means_gives_the_published_counts(name, wins, cells):
    ours = papers.published().query("table == @name")[[*CELL, "mean", "std", "trials"]]
    counts = _results.count_wins(_results.beside_published(TABLES[name], ours))
    assert counts.wins.tolist() == counts.published_wins.tolist() == wins
    assert set(counts.wins + counts.losses) == {cells}


def test_far_means_past_two_points_and_two_deviations():
    table = pd.DataFrame(
        {"mean": [52, 47.9, 55, 57, np.nan], "published_mean": 50, "published_std": [0, 0, 3, 3, 0]}
    )
    assert _results.is_far(table).tolist() == [False, True, False, True, False]


def test_a_far_cell_is_bold_beside_the_published_one():
    experiment = TABLES["gao2021-table1"].narrowed(dataset="mnist", loss="pc")
    ours = pd.DataFrame(experiment.cells).assign(mean=[70.0, 84.0], std=1.0, trials=[2, 1])
    text = _results.comparison(_results.beside_published(experiment, ours))
    assert "| linear | **70.00** ± 1.00 (82.31) |\n| mlp | 84.00 (84.04) |" in text


def test_fengs_protocol_reports_the_mean_of_the_last_ten_epochs(blobs):
    results = papers.sweep(blobs, "exp", protocol="feng2020", trials=3, epochs=13)
    late = results.curves.query("epoch > 3").groupby("trial").test_accuracy.mean()
    (row,) = results.table.itertuples()
    assert (row.mean, row.std) == pytest.approx((late.mean(), late.std()), abs=0.006)
