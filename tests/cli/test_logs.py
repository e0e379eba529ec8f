"""From a router's log to a decision."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

LOG = ("--suggested", "suggested", "--answer", "verdict", "--is", "right")
TEAMS = np.array(["billing", "legal", "sales", "repair"])


def write_month(month, n_teams=3, n=600):
    """Size tells the team. The old router is right on 60%, and a third of its noes are named."""
    rng = np.random.default_rng(month)
    truth = rng.integers(n_teams, size=n)
    suggested = np.where(rng.random(n) < 0.6, truth, truth + rng.integers(1, 3, n)) % 3
    frame = pd.DataFrame(
        {
            "day": [f"2024-0{month}-{day:02}" for day in rng.integers(1, 29, n)],
            "size": (10 * truth + rng.normal(size=n)).round(4),
            "suggested": TEAMS[suggested],
            "verdict": np.where(suggested == truth, "yes", "no"),
            "right": np.where((suggested != truth) & (rng.random(n) < 0.33), TEAMS[truth], None),
        }
    )
    frame.to_csv(f"month_{month}.csv", index=False)
    return frame.assign(truth=TEAMS[truth])


def test_a_monthly_round(ruleout):
    write_month(1)
    options = ("--time", "day", "--model", "linear", "-o", "new")
    fit = ruleout("fit", "month_1.csv", *LOG, *options, "--json").json
    assert fit["estimate"]["accuracy"] > 0.97
    assert fit["comparison"]["verdict"].startswith("The model is better than the log's suggestions")

    second, third = write_month(2), write_month(3, n_teams=4)
    yeses = (second["verdict"] == "yes").mean()
    for compare in ((), ("--compare", "suggested")):
        result = ruleout("evaluate", "new", "month_2.csv", *LOG, *compare, "--json").json
        assert result["comparison"]["difference"] == pytest.approx(1 - yeses)
    old = ruleout("estimate", "month_2.csv", *LOG, "--predictions", "suggested", "--json").json
    assert old["accuracy"] == pytest.approx(yeses)
    assert old.keys() == result.keys() - {"comparison"}
    assert old["classes"] == result["comparison"]["classes"]

    both = ruleout("evaluate", "new", "month_[23].csv", *LOG, "--time", "day", "--report", "r.html")
    assert "doesn't know 'repair'" in both.err
    february, march = (line.split() for line in both.out.splitlines() if line.startswith("2024-"))
    assert february[:3] == ["2024-02", "600", "100.0%"]
    assert float(march[3][:-1]) < 100 * (third["truth"] != "repair").mean() < float(march[5][:-1])
    page = Path("r.html").read_text(encoding="utf-8")
    assert "Their recall" in page
    assert "2024-03" in page


def test_estimate_needs_no_feature_and_keeps_text_as_text(ruleout):
    Path("v.csv").write_text("team,vendor,llm\na,a,a\nb,b,<u>sorry\na,b,a\nb,b,\n")
    judged = ("estimate", "v.csv", "--truth", "team", "--predictions")
    result = ruleout(*judged, "llm", "--compare", "vendor", "--report", "r.html", "--json").json
    assert (result["accuracy"], result["rows"]) == (pytest.approx(2 / 3), 3)
    assert result["comparison"]["difference"] == 0
    assert "blank in 1 of 4" in result["warnings"][0]
    assert "<u>" not in Path("r.html").read_text(encoding="utf-8")
    assert "vendor" in ruleout(*judged, "vendr", status=2).err
    assert "overwrite" in ruleout(*judged, "llm", "--report", "v.csv", status=2).err


def test_two_outputs_with_one_name_are_refused(ruleout, plants):
    fit = ("fit", plants.train, "--not", "not", "-o", "m", "--report", "./m")
    assert "--out and --report both use ./m" in ruleout(*fit, status=2).err


def test_a_comparison_with_neither_a_file_nor_a_column_is_refused(ruleout, plants):
    judged = ("evaluate", plants.model, plants.test, "--truth", "kind", "--compare")
    assert "--compare" in ruleout(*judged, "nothing", status=2).err
    assert "gone.ruleout" in ruleout(*judged, "gone.ruleout", status=2).err
