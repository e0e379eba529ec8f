"""The benchmark runner's bookkeeping, on a made-up suite."""

import importlib
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    for name in ("OMP", "OPENBLAS", "MKL"):  # The runner sets these, and they must be put back.
        monkeypatch.setenv(f"{name}_NUM_THREADS", "1")
    run, parts = map(importlib.import_module, ("run", "suites.suite"))
    monkeypatch.setattr(run.results, "FOLDER", tmp_path)
    monkeypatch.setattr(run, "load_libraries", lambda: None)
    calls, accuracy = [], {}

    def measure(method, seed):
        calls.append((method, seed))
        return {"test": accuracy[method] + seed}

    def methods(seed):
        return {
            "ruleout": lambda: measure("ruleout", seed),
            "peer": parts.Peer(measure, "peer", seed),
        }

    suite = parts.Suite(
        "toy",
        "Toy",
        "Made up.",
        {"case": parts.Case("A case", methods)},
        {"test": "Accuracy"},
        accuracies=("test",),
        targets={
            "70": parts.at_least(70, "test", ["case"]),
            "other": parts.at_least(1, "test", ["x"]),
        },
    )
    cases = [(suite, "case")]

    def measure_code(version, source, ours, seeds=1, peers=False):
        calls.clear()
        accuracy.update(ruleout=ours, peer=50.0)
        assert run.run(cases, version, source, seeds, peers)
        return list(calls)

    return SimpleNamespace(
        run=measure_code,
        page=lambda: run.report.page([suite]),
        compare=lambda source: run.report.compare(cases, "0.10.0", source),
        gap=parts.calibration_gap,
    )


def test_a_run_goes_on_where_it_stopped(bench):
    assert bench.run("0.2.0", "a", 80.0) == [("ruleout", 0)]
    assert bench.run("0.2.0", "a", 80.0, 2, True) == [("peer", 0), ("ruleout", 1), ("peer", 1)]
    assert bench.run("0.2.0", "a", 80.0, 2, True) == []
    assert "| A case | ruleout | 80.5 |" in bench.page()


def test_changed_code_replaces_every_seed_but_keeps_the_peers(bench):
    bench.run("0.2.0", "a", 80.0, 2, True)
    assert bench.run("0.2.0", "b", 60.0, 1, True) == [("ruleout", 0)]
    assert "| A case | ruleout | 60.0 |\n|  | peer¹ | 50.5 |" in bench.page()
    assert "`toy`: 0.2.0, 1 seed. ¹0.2.0, 2 seeds." in bench.page()


def test_the_page_has_only_the_newest_figure(bench):
    bench.run("0.2.0", "a", 80.0, 1, True)
    bench.run("0.10.0", "b", 85.0)
    assert "| A case | ruleout | 85.0 |\n|  | peer¹ | 50.0 |" in bench.page()
    assert "`toy`: 0.10.0, 1 seed. ¹0.2.0, 1 seed." in bench.page()
    assert "80.0" not in bench.page()


@pytest.mark.parametrize(
    ("old", "new", "passes"), [(80, 79.9, True), (80, 79.5, False), (60, 69, False)]
)
def test_a_loss_or_a_missed_target_fails(bench, capsys, old, new, passes):
    bench.run("0.2.0", "a", old, seeds=3)
    bench.run("0.10.0", "b", new)
    assert bench.compare("b") == passes
    printed = capsys.readouterr().out
    assert f"{old:.1f} → {new:.1f}" in printed
    assert "not measured  toy: other" in printed


def test_the_calibration_gap(bench):
    """Half of the rows claim 60% and are all wrong; the others claim 90% and are all right."""
    assert bench.gap([0.9, 0.6] * 10, [True, False] * 10) == pytest.approx((60 + 10) / 2)
