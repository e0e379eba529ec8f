"""Whether intervals, shortlists and familiarity keep their promises."""

from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ruleout
from suites import data
from suites.suite import Case, Suite, of, percent


def printed_estimates(name, n, seed):
    """A linear model on n rows, with one simulated label each. The other rows give the truth."""
    x, truth = data.numeric_rows(name)
    x_test, truth_test, x, truth = data.split(x, truth, n, seed)
    drawn = ruleout.simulate(truth, random_state=seed)

    def accuracy(model):
        return np.mean(model.predict(x_test) == truth_test)

    def fit(wrong=0.0, blank=0.0):
        chances = np.random.default_rng([1, seed]).random((2, n))
        named = np.where(chances[0] < wrong, truth, drawn.classes[np.asarray(drawn).argmax(axis=1)])
        y = ruleout.labels(np.where(chances[1] < blank, None, named), classes=drawn.classes)
        model = ruleout.RuleOutClassifier("linear", random_state=seed, holdout=0.2).fit(x, y)
        estimate, real = model.estimate_, accuracy(model)
        return {
            "holds": percent(estimate.low <= real <= estimate.high),
            "width": 100 * (estimate.high - estimate.low),
            "miss": np.nan if estimate.value is None else 100 * abs(estimate.value - real),
        }

    def forecast():
        plan = ruleout.plan(x[: n // 4], drawn[: n // 4], model="linear", random_state=seed)
        doubled = plan.forecasts.iloc[0]
        real = accuracy(ruleout.RuleOutClassifier("linear").fit(x[: n // 2], drawn[: n // 2]))
        holds = doubled.low <= real <= doubled.high
        return {"holds": percent(holds), "miss": 100 * abs(doubled.accuracy - real)}

    methods = {f"{wrong:.0%} wrong": partial(fit, wrong) for wrong in (0, 0.01, 0.03, 0.05, 0.1)}
    if seed < 20:
        methods |= {"half unlabelled": partial(fit, blank=0.5), "`plan`": forecast}
    return methods


SIZES = {"dry_bean": 5000, "hpc_data": 3000, "texture": 4000, "banking77": 1800}
INTERVALS = Suite(
    "intervals",
    "The accuracy that fit prints",
    """How often the 95% interval holds a linear model's real accuracy. The tables have 3,000 to
    5,000 rows, and `banking77` 1,800 of 12 intents, with one simulated "not" label each. `plan`
    forecasts from a quarter of the labels to half. The last two columns are means too.""",
    {
        f"intervals-{name}": Case(f"`{name}`", partial(printed_estimates, name, n), 50)
        for name, n in SIZES.items()
    },
    {"holds": "Interval holds, %", "width": "Width, points", "miss": "Mean miss, points"},
    across=True,
    targets={
        "90% hold, with or without wrong labels": lambda now, old: (
            now["holds"].filter(like="wrong").min() >= 90
        )
    },
)


def only(values, where):
    return np.where(where, values.astype(object), None)


def one_label(truth, predictions, k, seed):
    return ruleout.simulate(truth, random_state=seed, classes=range(k)), "auto"


def random_sizes(truth, predictions, k, seed):
    return ruleout.simulate(truth, "random", random_state=seed, classes=range(k)), "auto"


def known_matrix(truth, predictions, k, seed):
    matrix = ruleout.selection_matrix("set2")
    return ruleout.simulate(truth, selection=matrix, random_state=seed, classes=range(k)), matrix


def a_tenth_true(truth, predictions, k, seed):
    drawn, _ = one_label(truth, predictions, k, seed)
    known = only(truth, np.arange(len(truth)) % 10 == 0)
    return ruleout.labels(np.asarray(drawn), is_=known), "auto"


def fewer_on_hard_rows(truth, predictions, k, seed):
    few, many = (ruleout.simulate(truth, s, random_state=seed, classes=range(k)) for s in (1, 5))
    return np.where((predictions == truth)[:, None], many, few), "auto"


def answers_on_hard_rows(truth, predictions, k, seed):
    drawn, _ = one_label(truth, predictions, k, seed)
    asked = (predictions != truth) & (np.arange(len(truth)) % 5 == 0)
    answers = {"suggested": only(predictions, asked), "answer": only(truth < 0, asked)}
    return ruleout.labels(np.asarray(drawn), **answers), "auto"


def guess(truth, k, accuracy, rng):
    wrong = (truth + rng.integers(1, k, len(truth))) % k
    return np.where(rng.random(len(truth)) < accuracy, truth, wrong)


def estimate_once(label, n, k, accuracy, trial):
    """Yield each figure's name, intervals and true value. The classes are equally likely."""
    rng = np.random.default_rng([trial, n, k])
    truth = rng.integers(k, size=n)
    predictions = guess(truth, k, accuracy, rng)
    y, selection = label(truth, predictions, k, trial)
    estimate = ruleout.estimate_accuracy(y, predictions, selection)
    yield "accuracy", estimate.low, estimate.high, accuracy
    if k != 10 or trial % 5:
        return
    other = np.where(rng.random(n) < 0.1, guess(truth, k, 0.5, rng), predictions)
    difference = ruleout.estimate_difference(y, predictions, other, selection)
    yield "difference", difference.low, difference.high, 0.1 * (accuracy - 0.5)
    if label is answers_on_hard_rows:
        return
    cells = np.where(np.eye(k, dtype=bool), accuracy, (1 - accuracy) / (k - 1)).ravel() / k
    by_class = ruleout.estimate_classes(y, predictions, selection)
    real = {"share": 1 / k, "recall": accuracy, "precision": accuracy, "confusion": cells}
    for name, value in real.items():
        table = getattr(by_class, name)
        yield name, table["low"].to_numpy(), table["high"].to_numpy(), value


def coverage(label, n, k, accuracy, trials):
    rows = pd.DataFrame(
        {
            "name": name,
            "holds": percent((low <= real) & (real <= high)),
            "width": np.mean(high - low),
        }
        for trial in trials
        for name, low, high, real in estimate_once(label, n, k, accuracy, trial)
    )
    means = rows.groupby("name").mean()
    holds = means["holds"]
    return {
        "holds": holds["accuracy"],
        "width": 100 * means["width"]["accuracy"],
        "difference": holds.get("difference", np.nan),
        "by_class": holds.drop(["accuracy", "difference"], errors="ignore").min(),
    }


def estimator_case(label, settings):
    def methods(seed):
        trials = range(1000 * seed, 1000 * (seed + 1))
        return {
            f"{n:,} rows, {k} classes, {100 * accuracy:g}% right": partial(
                coverage, label, n, k, accuracy, trials
            )
            for n, k, accuracy in settings
        }

    return Case(label.__name__.replace("_", " "), methods)


CORNERS = [(n, 10, accuracy) for n in (60, 5000) for accuracy in (0.85, 0.995)]
SETTINGS = {
    one_label: [
        *((n, 10, accuracy) for n in (60, 500, 5000) for accuracy in (0.5, 0.85, 0.995)),
        (60, 2, 0.85),
        (5000, 100, 0.85),
    ],
    random_sizes: CORNERS,
    known_matrix: CORNERS,
    a_tenth_true: CORNERS,
    fewer_on_hard_rows: [(5000, 10, 0.85)],
    answers_on_hard_rows: [(5000, 10, 0.85)],
}
HOLDS = ["holds", "difference", "by_class"]
ESTIMATORS = Suite(
    "estimators",
    "Intervals on simulated predictions",
    """The 95% intervals on simulated predictions of a set accuracy. A seed is 1,000 trials, or 200
    for the last two columns. The known matrix is Gao and Zhang's set 2. "By class" is the least
    among share, recall, precision and confusions.""",
    {label.__name__: estimator_case(label, settings) for label, settings in SETTINGS.items()},
    {
        "holds": "Interval holds, %",
        "width": "Width, points",
        "difference": "Holds for two models' difference, %",
        "by_class": "Holds by class, %",
    },
    off_page=tuple(label.__name__ for label in SETTINGS),
    targets={"93% hold": lambda now, old: now[HOLDS].min(axis=None) >= 93},
)


def true(truth, seed):
    return ruleout.labels(is_=truth, classes=range(truth.max() + 1))


def ruled_out(truth, seed, size=2):
    return ruleout.simulate(truth, size, "uniform", seed)


def a_fifth_true(truth, seed):
    known, mask = np.arange(len(truth)) % 5 == 0, np.asarray(ruled_out(truth, seed))
    classes = range(truth.max() + 1)
    return ruleout.labels(mask & ~known[:, None], is_=only(truth, known), classes=classes)


def shortlists(name, n, family, kinds, seed):
    def measure(label, holdout):
        x, truth = data.table(name)[:2] if name in data.TABLES else data.table_rows(name)
        x_test, truth_test, x, truth = data.split(
            x, np.unique(truth, return_inverse=True)[1], n, seed
        )
        model = ruleout.RuleOutClassifier(family, holdout=holdout, random_state=seed)
        model.fit(x, label(truth, seed))
        figures = {}
        for level in (90, 95):
            sets = model.predict_sets(x_test, level / 100)
            figures[f"coverage{level}"] = percent(sets[np.arange(len(sets)), truth_test])
            figures[f"size{level}"] = sets.sum(axis=1).mean()
        return figures

    return {
        f"{title}, {how}": partial(measure, label, holdout)
        for title, label in kinds.items()
        for how, holdout in {"held out": 0.2, "out of fold": 0}.items()
    }


KINDS = {"true": true, "2 ruled out": ruled_out, "a fifth true": a_fifth_true}
SHORTLISTS = Suite(
    "shortlists",
    "Shortlists",
    """How often `predict --coverage` lists the true class, by the kind of simulated label and the
    rows that calibrate. The models are linear, on 2,000 rows or 1,000 digits. The last two columns
    are means too.""",
    {
        **{
            f"shortlists-{name}": Case(
                f"`{name}`", partial(shortlists, name, n, "linear", KINDS), 50
            )
            for name, n in {"dry_bean": 2000, "hpc_data": 2000, "digits": 1000}.items()
        },
        "shortlists-auto": Case(
            "`hpc_data`, the default on 300 rows",
            partial(shortlists, "hpc_data", 300, "auto", {"true": true}),
            50,
        ),
    },
    {"coverage90": "Coverage at 90%", "coverage95": "At 95%", "size95": "Classes at 95%"},
    across=True,
    off_page=("shortlists-auto",),
    targets={
        "90% covered": lambda now, old: now["coverage90"].min() >= 90,
        "95% covered": lambda now, old: now["coverage95"].min() >= 95,
    },
)


RARE_COSTS = np.where(np.eye(7), 0, [[1]] * 6 + [[10]])


def rare_beans(seed):
    """Dry beans, with the last class thinned to 2% of 3,250 training rows. The others test."""
    x, names = data.table_rows("dry_bean")
    x, truth = x.to_numpy(), np.unique(names, return_inverse=True)[1]
    counts = np.bincount(truth)
    keep = np.where(np.arange(7) < 6, 1, 0.02 / 0.98 * counts[:6].sum() / counts[6])
    chances = keep[truth] / keep[truth].sum()
    rng = np.random.default_rng(seed)
    kept = rng.permutation(np.flatnonzero(rng.random(len(x)) < keep[truth]))[:3250]
    rest = np.setdiff1d(np.arange(len(x)), kept)
    return data.Split(x[kept], truth[kept], x[rest], truth[rest]), np.bincount(truth, chances)


def class_means(values, truth):
    return np.bincount(truth, values) / np.bincount(truth)


def costs_of_mistakes(seed):
    (x, truth, x_test, truth_test), shares = rare_beans(seed)

    def figures(predictions):
        cost = shares @ class_means(RARE_COSTS[truth_test, predictions], truth_test)
        recalls = 100 * class_means(predictions == truth_test, truth_test)
        return {"cost": 100 * cost, "accuracy": shares @ recalls, "recall": recalls[-1]}

    @cache
    def fitted(family):
        return ruleout.RuleOutClassifier(family, random_state=seed).fit(x, true(truth, seed))

    def ours(family, costs):
        return figures(fitted(family).predict(x_test, costs=costs))

    def balanced():
        logistic = LogisticRegression(class_weight="balanced", max_iter=2000)
        return figures(make_pipeline(StandardScaler(), logistic).fit(x, truth).predict(x_test))

    return {
        "ruleout": partial(ours, "auto", RARE_COSTS),
        "ruleout, without `--costs`": partial(ours, "auto", None),
        "ruleout, linear": partial(ours, "linear", RARE_COSTS),
        "balanced logistic regression": balanced,
    }


COSTS = Suite(
    "costs",
    "Costs",
    """3,250 dry beans with true labels, in which one class of seven is thinned to 2%. Missing it
    costs 10, and any other mistake 1. The logistic regression is scikit-learn's, on standardised
    columns.""",
    {"costs-dry_bean": Case("`dry_bean`", costs_of_mistakes, 10)},
    {"cost": "Cost of 100 rows", "accuracy": "Accuracy, %", "recall": "Rare class's recall, %"},
    targets={
        "no higher than balanced logistic regression": lambda now, old: (
            of(now, "cost") <= of(now, "cost", method="balanced logistic regression")
        ).all()
    },
)


def rare_shortlists(seed):
    (x, truth, x_test, truth_test), shares = rare_beans(seed)

    def measure(label):
        model = ruleout.RuleOutClassifier("linear", holdout=0.2, random_state=seed)
        model.fit(x, label(truth, seed))
        figures = {}
        for name, level, per_class in (("90", 0.9, True), ("95", 0.95, True), ("all", 0.95, False)):
            sets = model.predict_sets(x_test, level, per_class=per_class)
            covered = 100 * class_means(sets[np.arange(len(sets)), truth_test], truth_test)
            figures |= {f"class{k}_{name}": one for k, one in enumerate(covered)}
            figures[f"size_{name}"] = shares @ class_means(sets.sum(axis=1), truth_test)
        return figures

    kinds = {"true": true, "a fifth true": a_fifth_true}
    for size in (1, 5):
        kinds[f"{size} ruled out"] = partial(ruled_out, size=size)
    return {title: partial(measure, label) for title, label in kinds.items()}


def covers_each_class(level):
    return lambda now, old: now[[f"class{k}_{level}" for k in range(7)]].min(axis=None) >= level


PER_CLASS = Suite(
    "per_class",
    "Shortlists for each class",
    """The same beans, a linear model, and simulated labels. The figures are for a level of 95%.
    Where labels can't back that for a class, every shortlist holds it.""",
    {"per_class-dry_bean": Case("`dry_bean`", rare_shortlists, 50)},
    {
        "class6_all": "Rare class covered, %",
        "class6_95": "With `--per-class`, %",
        "size_all": "Classes listed",
        "size_95": "With `--per-class`",
    },
    targets={f"each class is {level}% covered": covers_each_class(level) for level in (90, 95)},
)


def true_labels(truth, predictions, k, seed):
    return ruleout.labels(is_=truth, classes=range(k)), "auto"


def corrected_log(truth, predictions, k, seed):
    rng = np.random.default_rng([2, seed])
    suggested = guess(truth, k, 0.7, rng)
    named = only(truth, (suggested != truth) & (rng.random(len(truth)) < 0.25))
    answers = {"suggested": suggested, "answer": suggested == truth, "classes": range(k)}
    return ruleout.labels(is_=named, **answers), "auto"


def explored_log(truth, predictions, k, seed):
    suggested = np.random.default_rng([2, seed]).integers(k, size=len(truth))
    answers = {"suggested": suggested, "answer": suggested == truth, "classes": range(k)}
    return ruleout.labels(propensity=np.full(len(truth), 1 / k), **answers), "auto"


def votes_and_a_tenth_true(truth, predictions, k, seed):
    rng = np.random.default_rng([2, seed])
    votes = pd.DataFrame({name: guess(truth, k, 0.8, rng) for name in "abc"})
    votes["gold"] = only(truth, np.arange(len(truth)) % 10 == 0)
    return ruleout.read(votes, votes=[*"abc"], is_="gold", trusted="gold"), "auto"


def cost_intervals(label, n, trials):
    """Ten classes. The last has 2% of the rows and a recall of 50%, and the others one of 90%."""
    shares, recalls = np.append([0.98 / 9] * 9, 0.02), np.append([0.9] * 9, 0.5)
    costs = np.append([1] * 9, 10)
    real, found = shares @ ((1 - recalls) * costs), []
    for trial in trials:
        rng = np.random.default_rng([trial, n])
        truth = rng.choice(10, n, p=shares)
        predictions = guess(truth, 10, recalls[truth], rng)
        y, selection = label(truth, predictions, 10, trial)
        cost = ruleout.estimate(y, predictions, selection=selection, costs=costs).cost
        found.append((100 * (cost.low <= real <= cost.high), 100 * (cost.high - cost.low)))
    return dict(zip(["holds", "width"], np.mean(found, axis=0), strict=True))


def cost_case(n):
    labels = [true_labels, one_label, random_sizes, known_matrix, a_tenth_true]
    labels += [corrected_log, explored_log, votes_and_a_tenth_true]

    def methods(seed):
        trials = range(200 * seed, 200 * (seed + 1))
        return {
            label.__name__.replace("_", " "): partial(cost_intervals, label, n, trials)
            for label in labels
        }

    return Case(f"{n:,} rows", methods)


COST_INTERVALS = Suite(
    "cost_intervals",
    "The interval of a cost",
    """How often the 95% interval holds the mean cost of simulated predictions, 19.8 for 100
    rows. One class of ten has 2% of the rows, and missing it costs 10. A seed is 200 trials.""",
    {f"cost_intervals-{n}": cost_case(n) for n in (500, 5000)},
    {"holds": "Interval holds, %", "width": "Width, for 100 rows"},
    across=True,
    targets={"93% hold": lambda now, old: now["holds"].min() >= 93},
)


def flag_strangers(name, encoder, seed):
    if name == "banking77":
        # The score was designed on the intents at odd places in the alphabet.
        x, truth = data.banking77(np.unique(data.banking77().truth)[::2])[:2]
        x = x["text"].to_numpy(object)
    else:
        x, truth = data.table_rows(name) if name == "digits" else data.pictures(name).head(3000)[:2]
    x, rng = np.asarray(x), np.random.default_rng(seed)
    classes = rng.permutation(np.unique(truth))[:12]
    strangers = x[np.isin(truth, classes[:2])]
    known = rng.permutation(np.flatnonzero(np.isin(truth, classes[2:])))
    test, train = np.split(known, [len(known) // 4])
    model = ruleout.RuleOutClassifier("linear", encoder=encoder, random_state=seed)
    model.fit(x[train], ruleout.simulate(truth[train], 3, "uniform", seed))

    def vectors(rows):
        return rows.reshape(len(rows), -1) if encoder == "none" else data.vectors(rows.tolist())

    scores = {
        "familiarity": model.familiarity,
        "confidence": lambda rows: model.predict_proba(rows).max(axis=1),
    }
    if name != "banking77" or encoder != "none":
        centres = KMeans(128, random_state=seed).fit(vectors(x[train]))
        scores["kmeans"] = lambda rows: -centres.transform(vectors(rows)).min(axis=1)
    figures = {
        name: percent(score(strangers) < np.quantile(score(x[test]), 0.1))
        for name, score in scores.items()
    }
    return figures | {"known": percent(model.familiarity(x[test]) < 0.1)}


def familiarity_case(name, encoders, seeds):
    def methods(seed):
        return {how: partial(flag_strangers, name, one, seed) for how, one in encoders.items()}

    return Case(f"`{name}`", methods, seeds)


FAMILIARITY = Suite(
    "familiarity",
    "Familiarity",
    """Two random classes are kept from a linear model. The figures are the shares of their rows
    that each method flags, where it flags a tenth of the known rows. `banking77` has 12 intents,
    often close in meaning.""",
    {
        "familiarity-digits": familiarity_case("digits", {"numbers": "none"}, 12),
        "familiarity-banking77": familiarity_case(
            "banking77", {"MiniLM": data.TEXT_ENCODER, "no encoder": "none"}, 12
        ),
        "familiarity-kmnist": familiarity_case("kmnist", {"pixels": "none"}, 6),
    },
    {
        "familiarity": "Flagged by familiarity, %",
        "kmeans": "By 128 k-means centres, %",
        "confidence": "By confidence, %",
        "known": "Known rows below 0.1, %",
    },
)

SUITES = [INTERVALS, ESTIMATORS, SHORTLISTS, COSTS, PER_CLASS, COST_INTERVALS, FAMILIARITY]
