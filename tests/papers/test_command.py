import json
import shlex

import pandas as pd
import pytest

from ruleout import papers
from ruleout._cli import main
from ruleout.papers._experiments import EXPERIMENTS


@pytest.fixture
def reproduce(small_folder, tmp_path, capsys):
    def run(line, status=0, out=tmp_path / "out"):
        words = ["reproduce", *shlex.split(line), "--data", str(small_folder), "--out", str(out)]
        assert main(words) == status
        return capsys.readouterr()

    return run


def test_a_table_beside_the_published_one(reproduce, tmp_path):
    printed = reproduce(
        "gao2021-table1 --dataset kmnist --model linear --loss ga --loss l-w --trials 2 --epochs 2"
    )
    out = tmp_path / "out"
    table = pd.read_csv(out / "results.csv")
    assert list(table)[:11] == [*papers.published(), "published_mean", "published_std"]
    assert table[["loss", "trials", "published_mean", "published_std"]].to_numpy().tolist() == [
        ["ga", 2, 52.52, 1.12],
        ["l-w", 2, 61.29, 0.31],
    ]
    assert printed.out == (out / "table.md").read_text(encoding="utf-8")
    assert "true validation labels" in printed.out
    assert "short: 2 of 300 epochs" in printed.out
    assert pd.read_csv(out / "wins.csv").published_wins.tolist() == [1]
    assert sorted(path.stem for path in out.glob("*.png")) == ["gao2021-figure1", "gao2021-figure2"]


@pytest.mark.parametrize(("flag", "picked_by"), [("", "ruled-out"), ("--pick-by truth", "truth")])
def test_json_and_the_labels_that_pick(reproduce, flag, picked_by):
    printed = reproduce(
        "feng2020-table6 --labels size=3 --loss forward --trials 1 --epochs 30 --json "
        f"{flag} --learning-rate 1e-6 --learning-rate 0.1"
    )
    assert json.loads(printed.out)["picked_by"] == picked_by
    cells = json.loads(printed.out)["cells"]
    assert [(c["decompose"], c["published_mean"], c["std"], c["picked_by"]) for c in cells] == [
        ("before", 62.43, None, picked_by),
        ("after", 62.68, None, picked_by),
    ]
    assert min(cell["mean"] for cell in cells) > 95


def test_the_main_table_has_clpl_and_its_published_cell(reproduce):
    printed = reproduce("feng2020-main --dataset kmnist --loss clpl --trials 1 --epochs 2 --json")
    (cell,) = json.loads(printed.out)["cells"]
    assert (cell["model"], cell["published_mean"], cell["published_std"]) == ("linear", 55.31, 0.23)


@pytest.mark.parametrize(
    ("line", "figure"),
    [
        ("gao2021-figure3 --labels set2 --loss pc", "gao2021-figure3"),
        ("gao2021-biased-risk --model mlp --labels set1 --loss ga", "gao2021-biased-risk-mlp"),
        ("feng2020-figure2 --model linear --loss gce", "feng2020-figure2"),
    ],
)
def test_figures(reproduce, tmp_path, line, figure):
    reproduce(f"{line} --dataset mnist --trials 1 --epochs 2")
    assert (tmp_path / "out" / f"{figure}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gao2021-tabel1", "Did you mean 'gao2021-table1'"),
        ("feng2020-table6 --dataset mnist", "Choose from: kmnist"),
        ("feng2020-main --dataset yeast --model mlp", "No cell"),
        ("feng2020-main --model linear", "is missing"),
        ("gao2021-table1 --epochs 0", "epochs must be"),
        ("gao2021-table1 --device abacus", "no device"),
    ],
)
def test_bad_input_exits_2(reproduce, line, message):
    printed = reproduce(line, status=2)
    assert message in printed.err
    assert not printed.out


def test_an_output_folder_that_is_a_file_is_refused(reproduce, tmp_path):
    (tmp_path / "file").write_text("kept")
    assert "can't be written" in reproduce("gao2021-table1", status=2, out=tmp_path / "file").err
    assert (tmp_path / "file").read_text() == "kept"


def test_help_names_every_experiment(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    assert main(["reproduce", "--help"]) == 0
    text = capsys.readouterr().out
    in_a_range = {f"gao2021-{kind}{number}" for kind in ("table", "figure") for number in (2, 3)}
    assert {name for name in EXPERIMENTS if name not in text} == in_a_range
