"""Figures from logs of suggestions, from votes with some true labels, and from dated rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import ruleout
from ruleout._labels.label_model import LabelModel
from ruleout._metrics.coverage import calibrate
from ruleout.errors import InputError, RuleOutWarning

K = 6


def world(n=1000, seed=0):
    """Classes, a good model's calibrated probabilities, and a weak router's suggestions."""
    rng = np.random.default_rng(seed)
    logits = 5 * rng.normal(size=(n, K))
    truth = (logits + rng.gumbel(size=(n, K))).argmax(axis=1)
    old = (logits + 4 * rng.normal(size=(n, K))).argmax(axis=1)
    return truth, special.softmax(logits, axis=1), old, rng


def log(truth, suggested, named=False, **more):
    corrections = np.where((suggested != truth) & named, truth, None)
    answers = {"suggested": suggested, "answer": suggested == truth}
    return ruleout.labels(is_=corrections, **answers, classes=range(K), **more)


def explore(old, share, rng):
    suggested = np.where(rng.random(len(old)) < share, rng.integers(K, size=len(old)), old)
    return suggested, share / K + (1 - share) * (suggested == old)


def holds(estimate, real):
    return estimate.low <= real <= estimate.high


def width(estimate):
    return estimate.high - estimate.low


def test_named_noes_stand_for_the_others_by_hand():
    # 50 yeses, 40 of them to the prediction. 10 noes to the prediction. 40 noes to another class,
    # of which 8 are named, and 6 of those as predicted.
    counts = [40, 10, 10, 6, 2, 32]
    y = ruleout.labels(
        suggested=np.repeat(list("abacbc"), counts),
        answer=np.repeat([True, True, False, False, False, False], counts),
        is_=np.repeat([None, None, None, "a", "c", None], counts),
    )
    estimate = ruleout.estimate_accuracy(y, ["a"] * 100)
    assert (estimate.value, estimate.basis, estimate.rows) == (pytest.approx(0.7), "estimate", 100)
    assert "8 of the 50 noes" in estimate.notes[0]
    gain = ruleout.estimate(y, ["a"] * 100).difference
    assert gain.value == pytest.approx(0.7 - 0.5)


def test_with_every_no_named_all_figures_are_those_of_true_labels():
    truth, p, old, _ = world()
    y, true = log(truth, old, True), ruleout.labels(is_=truth)
    ours, theirs = (ruleout.estimate(one, p.argmax(axis=1), compare=old) for one in (y, true))
    assert (ours.estimate, ours.difference) == (theirs.estimate, theirs.difference)
    assert ours.estimate.basis == "truth"
    pd.testing.assert_frame_equal(ours.classes.recall, theirs.classes.recall)


def test_the_suggestions_accuracy_is_the_share_of_yeses_whatever_else_is_logged():
    truth, _, old, rng = world()
    suggested, chances = explore(old, 0.3, rng)
    y = log(truth, suggested, rng.random(1000) < 0.25, propensity=chances)
    result = ruleout.estimate(y, suggested)
    assert result.estimate.value == pytest.approx(np.mean(suggested == truth))
    assert (result.estimate.basis, result.difference) == ("truth", None)


@pytest.mark.parametrize(("named", "random"), [(0.2, 0), (0, 0.3), (0.2, 0.3)])
def test_intervals_hold_and_beat_the_bounds(named, random):
    truth, p, old, _ = world(200_000, 99)
    real, usual = np.mean(p.argmax(axis=1) == truth), np.mean(old == truth)
    gain, results = real - (1 - random) * usual - random / K, []
    for seed in range(60):
        truth, p, old, rng = world(1500, seed)
        suggested, chances = explore(old, random, rng)
        y = log(truth, suggested, rng.random(1500) < named, propensity=chances)
        ours = ruleout.estimate(y, p.argmax(axis=1))
        bounds = ruleout.estimate_accuracy(log(truth, suggested), p.argmax(axis=1))
        narrowing = width(ours.estimate) / width(bounds)
        assert (bounds.value, narrowing <= 1) == (None, True)
        results.append([holds(ours.estimate, real), holds(ours.difference, gain), narrowing])
    accuracy, difference, narrowing = np.mean(results, axis=0)
    assert min(accuracy, difference) >= 0.9
    assert narrowing < 0.6


@pytest.mark.parametrize(("named", "random"), [(0.3, 0), (0, 0.5)])
def test_figures_by_class_are_near_the_real_ones(named, random):
    truth, p, old, rng = world(30_000)
    suggested, chances = explore(old, random, rng)
    y, predictions = (
        log(truth, suggested, rng.random(30_000) < named, propensity=chances),
        p.argmax(1),
    )
    tables, right = ruleout.estimate_classes(y, predictions), pd.Series(predictions == truth)
    for table, real in [
        (tables.recall, right.groupby(truth).mean()),
        (tables.precision, right.groupby(predictions).mean()),
        (tables.share, np.bincount(truth) / len(truth)),
    ]:
        assert table["value"].to_numpy() == pytest.approx(np.asarray(real), abs=0.05)
        assert ((table["low"] <= real) & (real <= table["high"])).sum() >= K - 1


def test_easy_noes_give_bounds_that_say_what_would_give_a_figure():
    truth, p, old, _ = world()
    estimate = ruleout.estimate_accuracy(log(truth, old, p.max(axis=1) > 0.95), p)
    assert estimate.value is None
    assert holds(estimate, np.mean(p.argmax(axis=1) == truth))
    assert width(estimate) < width(ruleout.estimate_accuracy(log(truth, old), p))
    for words in (
        "differ from the other noes",
        f"of the {(old != truth).sum()} noes",
        "--propensity",
    ):
        assert words in estimate.notes[0]


def test_propensities_that_leave_classes_out_give_bounds():
    truth, p, old, rng = world(3000)
    other = rng.random(3000) < 0.2
    y = log(truth, (old + other) % K, propensity=np.where(other, 0.2, 0.8))
    estimate = ruleout.estimate_accuracy(y, p.argmax(axis=1))
    assert estimate.value is None
    assert "propensities don't help" in estimate.notes[0]


def test_noes_alone_give_no_figure():
    truth, _, old, _ = world()
    noes = old != truth
    assert ruleout.estimate_accuracy(log(truth[noes], old[noes]), old[noes]).value is None


@pytest.mark.parametrize("chances", [[0.5, 0], [0.5, 50], [0.5, "often"], [0.5]])
def test_bad_propensities(chances):
    with pytest.raises(InputError, match="propensity"):
        ruleout.labels(suggested=["a", "b"], answer=["yes", "no"], propensity=chances)


@given(st.integers(2, 200), st.integers(0, 999))
def test_any_log_gives_ordered_figures(n, seed):
    truth, p, old, rng = world(n, seed)
    suggested, chances = explore(old, rng.random(), rng)
    chances[rng.random(n) < rng.random() ** 3] = np.nan
    y = log(truth, suggested, rng.random(n) < rng.random(), propensity=chances)
    result = ruleout.estimate(y, p.argmax(axis=1), compare=rng.choice([old, suggested]))
    for estimate, least in ((result.estimate, 0), (result.difference, -1)):
        assert least <= estimate.low <= estimate.high <= 1
        assert estimate.value is None or holds(estimate, estimate.value)
    for table in (result.classes.recall, result.classes.precision, result.classes.confusion):
        assert (table["low"] <= table["high"]).all()


def test_shortlists_from_a_log_hold_for_all_rows():
    truth, p, old, rng = world(6000)
    sets = calibrate(log(truth, old, rng.random(6000) < 0.3), p, "auto", LabelModel()).at(0.9)(p)
    assert (p * sets).sum(axis=1).mean() == pytest.approx(0.9, abs=0.02)


def test_votes_narrow_the_interval_of_random_true_labels_however_they_err():
    results = []
    for seed in range(20):
        truth, p, old, rng = world(1500, seed)
        predictions, true = p.argmax(axis=1), np.where(np.arange(1500) < 100, truth, None)
        # These voters copy a third of the model's mistakes.
        shared = np.where(rng.random(1500) < 0.3, predictions, truth)
        y = ruleout.labels(votes=np.c_[shared, shared, old], is_=true)
        both, alone = (
            ruleout.estimate_accuracy(one, predictions) for one in (y, ruleout.labels(is_=true))
        )
        results.append([holds(both, np.mean(predictions == truth)), width(both) / width(alone)])
    assert np.mean(results, axis=0)[0] >= 0.9
    assert np.mean(results, axis=0)[1] < 0.9


@pytest.mark.parametrize("where", ["no rule fired", "voters disagree"])
def test_true_labels_on_one_kind_of_row_give_bounds(where):
    truth, p, old, _ = world()
    predictions = p.argmax(axis=1)
    if where == "no rule fired":
        votes = np.where(p > 0.8, np.arange(K), -1)
        hard = p.max(axis=1) <= 0.8
    else:
        votes, hard = np.c_[predictions, old], predictions != old
    y = ruleout.labels(votes=votes, is_=np.where(hard, truth, None))
    estimate = ruleout.estimate_accuracy(y, predictions)
    assert estimate.value is None
    assert holds(estimate, np.mean(predictions == truth))


def dated(turn, seed=0, n=800):
    """Two classes, whose border turns by so many radians in a year."""
    rng = np.random.default_rng(seed)
    x, angle = rng.normal(size=(n, 2)), np.linspace(0, turn, n)
    team = np.where(x[:, 0] * np.cos(angle) + x[:, 1] * np.sin(angle) > 0, "a", "b")
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n) * 365 // n, "D")
    born = pd.Timestamp("1980-01-01") + pd.to_timedelta(rng.integers(9000, size=n), "D")
    return pd.DataFrame({"x": x[:, 0], "born": born, "z": x[:, 1], "day": day, "team": team})


def fitted(frame, **options):
    data = ruleout.read(frame, is_="team", **options)
    return ruleout.RuleOutClassifier("linear", holdout=0.2).fit(data)


def test_drifting_classes_are_judged_on_the_latest_rows():
    frame = dated(3)
    real = np.mean(fitted(frame[:640], drop="day").predict(frame[640:]) == frame["team"][640:])
    by_random_rows = fitted(frame, drop="day").predict_sets(frame, 0.8)
    shuffled = frame.sample(frac=1, random_state=0)
    for model in (fitted(frame), fitted(shuffled, time="day")):
        assert "latest rows" in model.estimate_.notes[0]
        assert model.estimate_.value == pytest.approx(real, abs=0.08)
        assert model.predict_sets(frame, 0.8).sum() > 1.1 * by_random_rows.sum()
    assert real < 0.6 < fitted(frame, drop="day").estimate_.low


def test_dates_without_drift_keep_the_random_split():
    frame = dated(0)
    with_dates, without = fitted(frame), fitted(frame, drop=["day", "born"])
    assert with_dates.estimate_.notes == without.estimate_.notes
    assert with_dates.estimate_.value > 0.9


def test_periods_by_hand():
    frame = pd.DataFrame(
        {
            "day": ["2024-01-05", "2024-01-20", "2024-03-09", "2024-03-10", None, "2024-02-01"],
            "team": ["a", "b", "a", "b", "a", None],
            "vendor": ["a", "a", "a", None, "b", "b"],
        }
    )
    with pytest.warns(RuleOutWarning, match="blank in 1 of 6"):
        result = ruleout.estimate(ruleout.read(frame, is_="team", time="day"), "vendor")
    assert result.estimate.value == 0.5
    table = result.periods[["period", "rows", "accuracy"]]
    assert table.to_numpy().tolist() == [["2024-01", 2, 0.5], ["2024-03", 1, 1.0]]
    with pytest.raises(InputError, match="with a model"):
        _ = result.importances


COLUMNS = {"suggested": "suggested", "answer": "verdict", "is_": "right"}


def table(n=3000, seed=0):
    """A log as a file has it, with a quarter of the noes named."""
    truth, p, old, rng = world(n, seed)
    teams, noes = np.array([*"abcdef"]), old != truth
    frame = pd.DataFrame(np.log(p + 1e-9)).add_prefix("x")
    frame["suggested"], frame["verdict"] = teams[old], np.where(noes, "no", "yes")
    frame["right"] = np.where(noes & (rng.random(n) < 0.25), teams[truth], None)
    return frame, teams[truth], teams[p.argmax(axis=1)]


def test_a_no_to_one_of_two_merged_classes_stays_open():
    frame, truth, predictions = table()
    data = ruleout.read(frame, **COLUMNS, rename={"a": "b", "c": "b"})

    def merged(names):
        return np.where(np.isin(names, ["a", "c"]), "b", names)

    new, old = (np.mean(merged(one) == merged(truth)) for one in (predictions, frame["suggested"]))
    result = ruleout.estimate(data, merged(predictions))
    assert result.estimate.value == pytest.approx(new, abs=0.025)
    assert result.difference.value == pytest.approx(new - old, abs=0.025)
    assert old > np.mean(frame["verdict"] == "yes") + 0.05
    assert ruleout.estimate(data, "suggested").estimate.value == pytest.approx(old, abs=0.025)
    assert not np.asarray(data.y)[
        np.arange(3000), np.searchsorted(data.y.classes, merged(truth))
    ].any()


def test_a_class_that_the_model_lacks_is_no_sign_of_wrong_labels():
    frame, truth, _ = table()
    x, known = frame.filter(like="x"), truth != "f"
    model = ruleout.RuleOutClassifier("linear").fit(x[known], ruleout.labels(is_=truth[known]))
    with pytest.warns(RuleOutWarning) as warned:
        estimate = ruleout.evaluate(model, ruleout.read(frame, **COLUMNS)).estimate
    assert sum("doesn't know 'f'" in str(one.message) for one in warned) == 1
    assert estimate.value == pytest.approx(np.mean(model.predict(x) == truth), abs=0.03)


def test_a_named_class_beside_a_blank_verdict_is_a_named_no():
    frame, _, predictions = table(500)
    blank = frame.assign(verdict=frame["verdict"].where(frame["right"].isna()))
    first, second = (
        ruleout.estimate(ruleout.read(one, **COLUMNS), predictions) for one in (frame, blank)
    )
    assert (first.estimate, first.difference) == (second.estimate, second.difference)


def test_ids_that_start_again_are_refused_or_warned_of(tmp_path):
    months = [table(60, seed)[0].assign(id=range(60)) for seed in (1, 2)]
    for number, frame in enumerate(months):
        frame.to_csv(tmp_path / f"month_{number}.csv", index=False)
    with pytest.raises(InputError, match="start again in each file"):
        ruleout.estimate(ruleout.read(tmp_path / "month_*.csv", **COLUMNS, id="id"), "suggested")
    with pytest.warns(RuleOutWarning, match="seem to be different items"):
        ruleout.estimate(ruleout.read(pd.concat(months), **COLUMNS, id="id"), "suggested")


def test_unnamed_scores_beside_named_classes_are_refused():
    with pytest.raises(InputError, match="have no names"):
        ruleout.labels(scores={"a": np.eye(2)}, votes=[["cat"], ["dog"]])


def test_abstentions_in_a_log_of_true_labels():
    y = ruleout.labels(is_=["a", "Abstain", "?", "b"], by=[*"ppqq"], abstain="?")
    assert (y.classes.tolist(), y.sizes.tolist()) == (["a", "b"], [1, 0, 0, 1])
