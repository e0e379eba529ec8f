"""Whether the figures from logs of suggestions, from votes and from dated rows hold."""

from functools import cache, partial

import numpy as np
import pandas as pd

import ruleout
from suites import data
from suites.suite import Case, Suite, percent

TRIALS, ROWS, TRUSTED = 50, 1000, 100
NAMED = {"a tenth named": 0.1, "a quarter named": 0.25, "all named": 1}
RANDOM = {"10% random": 0.1, "30% random": 0.3}
EASY, VOTES, DATED = "only easy ones named", "votes, 100 trusted", "dated, no drift"


@cache
def world(name):
    """On the rows that no model saw: the classes, a linear model's probabilities, and three weak
    models' predictions. The first of those is the old router."""
    x, truth = data.table_rows(name)
    truth = np.unique(truth, return_inverse=True)[1]
    x, truth, x_train, truth_train = data.split(x, truth, 1500)

    def fit(rows, columns):
        y = ruleout.labels(is_=truth_train[rows], classes=range(truth.max() + 1))
        model = ruleout.RuleOutClassifier("linear").fit(x_train.iloc[rows, columns], y)
        return model.predict_proba(x.iloc[:, columns])

    weak = [fit(slice(200 * i, 200 * i + 200), slice(i, None, 3)).argmax(axis=1) for i in range(3)]
    return truth, fit(slice(None), slice(None)), np.transpose(weak)


def draw(name, rng):
    truth, p, weak = world(name)
    rows = rng.integers(len(truth), size=ROWS)
    return truth[rows], p[rows], weak[rows]


def accuracies(name):
    truth, p, weak = world(name)
    return np.mean(p.argmax(axis=1) == truth), np.mean(weak[:, 0] == truth)


def judge(estimate, real):
    return {
        "holds": percent(estimate.low <= real <= estimate.high),
        "figure": percent(estimate.value is not None),
        "miss": np.nan if estimate.value is None else 100 * abs(estimate.value - real),
        "width": 100 * (estimate.high - estimate.low),
    }


def log(name, rng, named=0.0, random=0.0, easy=False):
    truth, p, weak = draw(name, rng)
    k, predictions, (new, old) = p.shape[1], p.argmax(axis=1), accuracies(name)
    suggested = np.where(rng.random(ROWS) < random, rng.integers(k, size=ROWS), weak[:, 0])
    chances = random / k + (1 - random) * (suggested == weak[:, 0])
    noes = suggested != truth
    names = noes & (rng.random(ROWS) < named)
    if easy:
        names &= p.max(axis=1) > np.median(p.max(axis=1)[noes])
    answers = {"suggested": suggested, "answer": ~noes, "classes": range(k)}
    y = ruleout.labels(is_=np.where(names, truth, None), propensity=chances, **answers)
    estimate = ruleout.estimate_accuracy(y, p)
    gain = ruleout.estimate_difference(y, p if easy else predictions, suggested)
    figures = judge(estimate, new)
    figures["difference"] = judge(gain, new - (1 - random) * old - random / k)["holds"]
    if named == 1:
        exact = ruleout.estimate_accuracy(ruleout.labels(is_=truth), predictions)
        same = np.allclose(*((one.value, one.low, one.high) for one in (estimate, exact)))
        figures |= {"as_truth": percent(same), "other": 100 * (exact.high - exact.low)}
    if random:
        bounds = ruleout.estimate_accuracy(ruleout.labels(**answers), predictions)
        figures["within"] = percent(figures["width"] <= 100 * (bounds.high - bounds.low) + 1e-9)
        terms = (~noes & (suggested == predictions)) / chances
        margin = 1.96 * terms.std(ddof=1) / np.sqrt(ROWS)
        figures["other_holds"] = percent(abs(terms.mean() - new) <= margin)
        figures["other"] = 100 * np.ptp(
            np.clip([terms.mean() - margin, terms.mean() + margin], 0, 1)
        )
    return figures


def votes(name, rng):
    truth, p, weak = draw(name, rng)
    trusted = {
        "is_": np.where(np.arange(ROWS) < TRUSTED, truth, None),
        "classes": range(p.shape[1]),
    }
    both, alone = (
        ruleout.estimate_accuracy(ruleout.labels(votes=cast, **trusted), p.argmax(axis=1))
        for cast in (weak, None)
    )
    real = accuracies(name)[0]
    other = judge(alone, real)
    return judge(both, real) | {"other": other["width"], "other_holds": other["holds"]}


def dated(name, rng):
    x, truth = data.table_rows(name)
    rows = rng.choice(len(x), 500, replace=False)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(rng.integers(365, size=500)), "D")
    model = ruleout.RuleOutClassifier("linear", holdout=0.2)
    model.fit(x.iloc[rows].assign(day=days), ruleout.labels(is_=truth[rows]))
    return {"figure": percent(not any("latest rows" in note for note in model.estimate_.notes))}


def methods(name, seed):
    def average(trial):
        rngs = [np.random.default_rng([seed, number]) for number in range(TRIALS)]
        return pd.DataFrame([trial(name, rng) for rng in rngs]).mean().to_dict()

    trials = {title: partial(log, named=share) for title, share in NAMED.items()}
    trials |= {title: partial(log, random=share) for title, share in RANDOM.items()}
    trials |= {EASY: partial(log, named=0.5, easy=True), VOTES: votes, DATED: dated}
    return {title: partial(average, trial) for title, trial in trials.items()}


def target(titles, is_met):
    """That holds for these methods on every data set."""
    return lambda now, old: bool(is_met(now.loc[pd.IndexSlice[:, list(titles)], :]).all())


def hold(rows):
    return rows[["holds", "difference"]].min(axis=1) >= 92


def are_narrower(rows):
    return rows["width"] < rows["other"]


LOGS = Suite(
    "logs",
    "Logs of suggestions",
    """A linear model is judged on 50 simulated logs of 1,000 rows. The old router and the voters
    are linear models of 200 rows and a third of the columns. "Named" is how many noes name the
    right class; the easy ones are the half that the new model is surest of. "Random" is how many
    suggestions are. The last line has the share of fits that rightly see no drift. The last four
    columns are means too.""",
    {
        f"logs-{name}": Case(f"`{name}`", partial(methods, name))
        for name in ("dry_bean", "hpc_data", "letter")
    },
    {
        "holds": "Interval holds, %",
        "difference": "Holds for the gain, %",
        "figure": "Gives a figure, %",
        "miss": "Mean miss, points",
        "width": "Width, points",
    },
    across=True,
    targets={
        "92% hold": target([*NAMED, *RANDOM], hold),
        "a quarter named misses by 2.5": target(["a quarter named"], lambda r: r["miss"] <= 2.5),
        "all named is as true labels": target(["all named"], lambda r: r["as_truth"] == 100),
        "narrower than inverse propensities": target(RANDOM, are_narrower),
        "never wider than the bounds": target(RANDOM, lambda rows: rows["within"] == 100),
        "92% hold where easy ones are named": target([EASY], hold),
        "votes narrow an interval that holds": target([VOTES], lambda r: hold(r) & are_narrower(r)),
        "95% of dated fits are ordinary": target([DATED], lambda rows: rows["figure"] >= 95),
    },
)

SUITES = [LOGS]
