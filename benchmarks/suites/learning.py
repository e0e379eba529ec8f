"""How well the default learns, beyond the gate: large and small sets, few labels, and asking."""

import os
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

import ruleout
from suites import cost, data, gate, peers
from suites.gate import TRUE, papers_method, simulated
from suites.suite import Case, Peer, Suite, fit_and_test, of, percent, time_share, timed

TEST_AND_TIME = {"test": "Test accuracy, %", "seconds": "CPU seconds"}
FASHION = partial(data.pictures, "fashion-mnist")
LOG_CNN = papers_method("log", "cnn")


def only_first(rows, seed, n):
    mask = np.asarray(ruleout.simulate(rows.truth, random_state=seed))
    return mask & (np.arange(len(mask)) < n)[:, None]


def time_limited(seed):
    def ours():
        return fit_and_test(FASHION(), gate.complementary(FASHION(), seed), seed, time_limit=23)

    return {"ruleout": ours}


LARGE = Suite(
    "large",
    "Pictures and long texts",
    """The default on whole public sets, with one simulated uniform "not" label a row unless stated.
    The times for CIFAR-10 and 20 Newsgroups may include embedding.""",
    {
        "mnist": simulated("MNIST", partial(data.pictures, "mnist"), beside=TRUE),
        "fashion": simulated("Fashion-MNIST", FASHION, beside=TRUE | LOG_CNN),
        "fashion-quick": Case("Fashion-MNIST, `time_limit=23`", time_limited),
        "kmnist": simulated("KMNIST", partial(data.pictures, "kmnist"), beside=TRUE | LOG_CNN),
        "kmnist-6000": simulated(
            "KMNIST, a tenth labelled", partial(data.pictures, "kmnist"), only_first, n=6000
        ),
        "cifar10": simulated(
            "CIFAR-10, 10,000 rows", partial(data.pictures, "cifar10"), beside=TRUE
        ),
        "20news": simulated(
            "20 Newsgroups, random set sizes",
            data.newsgroups,
            beside=TRUE | papers_method("log", "linear"),
            size="random",
        ),
    },
    TEST_AND_TIME,
    accuracies=("test",),
    targets={"60,000 pictures in two thirds of the time": time_share(2 / 3, ["fashion"])},
)


def biased(rows, seed, selection, true_each=0):
    if selection == "human":
        file = data.folder() / "cifar10" / "human_selection_matrix.csv"
        selection = pd.read_csv(file, index_col=0).to_numpy()
    y = ruleout.simulate(rows.truth, 1, selection, seed)
    if not true_each:
        return y
    rng, known = np.random.default_rng(seed), np.full(len(y), None)
    for name in y.classes:
        known[rng.choice(np.flatnonzero(rows.truth == name), true_each, replace=False)] = name
    return ruleout.labels(np.asarray(y) & pd.isna(known)[:, None], is_=known, classes=y.classes)


def biased_case(title, selection, beside=None, true_each=0):
    return simulated(title, FASHION, biased, beside, selection=selection, true_each=true_each)


LARGE_BIASED = Suite(
    "large-biased",
    "Biased labels on pictures",
    """As [above](#biased-labels), on all of Fashion-MNIST. The human matrix is how people ruled out
    CIFAR-10's classes (CLCIFAR). It rules out "truck" for a car as rarely as "car", so without true
    labels two classes may be swapped, which costs about 19 points.""",
    {
        "set3": biased_case("set 3", "set3"),
        "set2": biased_case("set 2", "set2", papers_method("l-w", "cnn")),
        "set1": biased_case("set 1", "set1"),
        "set1-true": biased_case("set 1, 5 true labels a class", "set1", true_each=5),
        "human": biased_case("human matrix", "human"),
        "human-true": biased_case("human matrix, 5 true labels a class", "human", true_each=5),
    },
    gate.BIASED_FIGURES,
    accuracies=("renamed",),
)


def small_table(name, size, seed):
    def ours():
        x, truth = data.table(name)[:2] if name in data.TABLES else data.table_rows(name)
        x, truth = pd.DataFrame(x), pd.factorize(truth)[0]
        order = np.random.default_rng([2, seed]).permutation(len(x))
        train, test = order[:1000], order[1000:5000]
        y = np.asarray(ruleout.simulate(truth, size, random_state=seed)[train])
        rows = data.Split(x.iloc[train], truth[train], x.iloc[test], truth[test])
        return fit_and_test(rows, y, seed)

    return {"ruleout": ours}


SIZES = {"dry_bean": 1, "hpc_data": 1, "letter": 12, "digits": 3, "texture": 2, "yeast": 2}
SMALL = Suite(
    "small",
    "Small tables",
    """The default on 1,000 rows. The number is that of the simulated "not" labels a row.""",
    {
        f"small-{name}": Case(f"`{name}`, {size}", partial(small_table, name, size), 3)
        for name, size in SIZES.items()
    },
    TEST_AND_TIME,
    off_page=tuple(f"small-{name}" for name in SIZES),
    accuracies=("test",),
    targets={"a third of the time": time_share(1 / 3, [f"small-{name}" for name in SIZES])},
)


def few_labels(name, seed):
    x, truth = data.numeric_rows(name)
    rows = data.split(np.asarray(x, float), pd.factorize(truth)[0], len(x) // 5, seed).head(5000)
    places = np.arange(len(rows.x))
    drawn = ruleout.simulate(np.where(places < 500, rows.truth, None), random_state=seed)
    true = ruleout.labels(is_=np.where(places < 100, rows.truth, None))

    def peer(model):
        x, x_test = np.split(scale(np.vstack([rows.x, rows.x_test])), [len(places)])
        _, seconds = timed(model.fit, x, np.where(places < 100, rows.truth, -1))
        return {"test": percent(model.predict(x_test) == rows.truth_test), "seconds": seconds}

    return {
        '500 "not" labels': partial(fit_and_test, rows, drawn, seed),
        '500 "not" labels, their rows alone': partial(
            fit_and_test, rows.head(500), drawn[:500], seed
        ),
        "100 true labels": partial(fit_and_test, rows, true, seed),
        "100 true labels, `LabelSpreading`": Peer(peer, LabelSpreading("knn", max_iter=200)),
        "100 true labels, `SelfTrainingClassifier`": Peer(
            peer, SelfTrainingClassifier(LogisticRegression(max_iter=500))
        ),
    }


def unlabelled_rows_help(now, old):
    method = '500 "not" labels'
    gains = of(now, "test", None, method) - of(now, "test", None, f"{method}, their rows alone")
    return gains.mean() >= 5 and gains.min() >= -1


UNLABELLED = Suite(
    "unlabelled",
    "Rows without a label",
    """The default on up to 5,000 rows, of which few have a simulated label, beside scikit-learn's
    semi-supervised methods. `banking77` is 12 intents, embedded.""",
    {
        f"unlabelled-{name}": Case(f"`{name}`", partial(few_labels, name), 3)
        for name in ("dry_bean", "texture", "digits", "banking77")
    },
    TEST_AND_TIME,
    across=True,
    targets={"5 points more on average, and none over 1 less": unlabelled_rows_help},
)

SIGLIP = "google/siglip-base-patch16-224"


def encoder_alone(rows):
    """The accuracy of the nearest caption, by transformers alone."""
    import torch
    from PIL import Image

    model, processor = (data.pretrained(kind, SIGLIP) for kind in ("AutoModel", "AutoProcessor"))
    captions = [f"a photo of a {name}." for name in data.CIFAR_CLASSES]
    tokens = processor.tokenizer(captions, padding="max_length", return_tensors="pt")
    nearest = []
    with torch.inference_mode():
        directions = torch.nn.functional.normalize(model.text_model(**tokens).pooler_output)
        for picture in rows.x_test:
            pixels = processor.image_processor(Image.fromarray(picture), return_tensors="pt")
            nearest.append(
                int((model.vision_model(**pixels).pooler_output @ directions.T).argmax())
            )
    return {"test": percent(data.CIFAR_CLASSES[nearest] == rows.truth_test)}


def zero_shot(seed):
    rows = data.pictures("cifar10").head(2000, 2000)
    n, classes = len(rows.x), data.CIFAR_CLASSES
    some = np.where(np.random.default_rng(seed).permutation(n) < 200, rows.truth, None)
    ours = partial(fit_and_test, rows, seed=seed, encoder=SIGLIP)
    without_labels = {
        "the names alone": partial(ours, ruleout.labels([None] * n, classes=classes)),
        "the encoder, by transformers alone": Peer(encoder_alone, rows),
    }
    return ({} if seed else without_labels) | {
        '200 "not" labels': partial(ours, ruleout.simulate(some, random_state=seed)),
        '2,000 "not" labels': partial(ours, ruleout.simulate(rows.truth, random_state=seed)),
        "200 true labels": partial(ours, ruleout.labels(is_=some, classes=classes)),
    }


ZERO_SHOT = Suite(
    "zero-shot",
    "A start from the classes' names",
    f"""The default with `{SIGLIP}`, on CIFAR-10's first 2,000 training and 2,000 test pictures. The
    labels are simulated. 200 "not" labels tell about as much as 20 true ones, too little to improve
    on so good a start.""",
    {"siglip": Case("CIFAR-10", zero_shot, 3)},
    {"test": "Test accuracy, %"},
)


def twelve_intents(seed):
    rng = np.random.default_rng(seed)
    names = np.sort(rng.choice(pd.unique(data.banking77().truth), 12, replace=False))
    rows = data.banking77(names)
    order = pd.RangeIndex(len(rows.x)).to_series().sample(frac=1, random_state=seed)
    return rows._replace(x=rows.x.iloc[order], truth=rows.truth[order]), names, rng


def desk(seed):
    rows, names, rng = twelve_intents(seed)
    log = pd.DataFrame(gate.agents_log(rows.truth, rng))
    labels = partial(ruleout.labels, n_items=len(rows.x), classes=names)

    def without_contradictions(log):
        lines = ruleout.labels(suggested=log["suggested"], answer=log["answer"], classes=names)
        ruled_out = pd.DataFrame(lines.mask, log.index).groupby(log["item"]).transform("any")
        kept = log[~ruled_out.all(axis=1)]
        return fit_and_test(rows, labels(**kept), seed, label_errors=0)

    return {
        "ruleout": partial(fit_and_test, rows, labels(**log), seed),
        "the yeses alone": Peer(without_contradictions, log[log["answer"]]),
        "without contradicted rows": Peer(without_contradictions, log),
    }


def planted(seed):
    rows, names, rng = twelve_intents(seed)
    x, labels = rows.x[:400].reset_index(drop=True), rows.truth[:400].copy()
    labels[:20] = names[(np.searchsorted(names, labels[:20]) + rng.integers(1, 12, 20)) % 12]

    def ours():
        doubt = ruleout.clean(x, ruleout.labels(is_=labels), random_state=seed).items["doubt"]
        return {"found": np.sum(doubt.nlargest(25).index < 20)}

    return {
        "ruleout": ours,
        "cleanlab": Peer(lambda: {"found": np.sum(peers.rank_label_issues(x, labels)[:25] < 20)}),
    }


WRONG_LABELS = Suite(
    "wrong-labels",
    "Wrong labels",
    """On 12 of Banking77's intents. The eight simulated agents are those
    [above](#simulated-labels). The planted errors are 20 simulated wrong labels among 400.""",
    {
        "desk": Case("answers by eight agents", desk, 5),
        "planted": Case("planted errors", planted, 3),
    },
    {"test": "Test accuracy, %", "found": "Errors among the 25 most doubted"},
    accuracies=("test",),
    targets={"18 planted errors found": lambda now, old: of(now, "found", "planted") >= 18},
)

WAYS = [
    "chosen",
    "chosen, by a linear model",
    "random row, predicted class",
    "random row and class",
]


def pick_questions(way, model, x, y, n, rng):
    """Rows and classes that the labels `y` leave open. With no model yet, every way is random."""
    if model is not None and way.startswith("chosen"):
        questions = ruleout.choose_questions(model, x, y, n, rng.integers(2**31))
        return questions["row"].to_numpy(), np.searchsorted(y.classes, questions["suggested"])
    rows = rng.choice(np.flatnonzero(y.sizes < len(y.classes) - 1), n, replace=False)
    scores = rng.random((n, len(y.classes)))
    if model is not None and way == "random row, predicted class":
        scores = model.predict_proba(x.iloc[rows])
    return rows, np.where(np.asarray(y[rows]), -1, scores).argmax(axis=1)


def ask(way, rows, totals, seed):
    """Ask, answer and refit. Yield the count of answers and the test accuracy after each round."""
    rng, (classes, truth) = np.random.default_rng(seed), np.unique(rows.truth, return_inverse=True)
    left, model, asked = np.ones((len(truth), len(classes)), dtype=bool), None, 0
    y = ruleout.labels(one_of=left, classes=classes)
    for total in totals:
        if total:
            items, suggested = pick_questions(way, model, rows.x, y, total - asked, rng)
            yes, asked = truth[items] == suggested, total
            left[items[yes]] = False
            left[items, suggested] = yes
            y = ruleout.labels(one_of=left, classes=classes)
        few = 30 <= np.count_nonzero(y.sizes) <= 300  # The review then uses the default.
        family = "auto" if way == "chosen" and few else "linear"
        model = ruleout.RuleOutClassifier(family, random_state=seed).fit(rows.x, y)
        yield total, percent(model.predict(rows.x_test) == rows.truth_test)


def ask_about_beans(seed):
    x, truth = data.table_rows("dry_bean")
    rows, totals = data.split(x, truth, len(x) // 5, seed), [20]
    while totals[-1] < 8000:
        totals.append(totals[-1] + max(20, totals[-1] // 100 * 10))

    def needed(way):
        reached = (n for n, accuracy in ask(way, rows, totals, seed) if accuracy >= 90)
        return {"answers": next(reached, np.inf)}

    return {way: (partial if way == "chosen" else Peer)(needed, way) for way in WAYS}


def ask_about_queries(seed):
    def accuracies(way, totals):
        return {f"after_{n}": accuracy for n, accuracy in ask(way, data.banking77(), totals, seed)}

    # Random questions don't depend on a model, so one round gives the same answers as six.
    return {
        WAYS[0]: partial(accuracies, WAYS[0], range(0, 3001, 500)),
        WAYS[3]: Peer(accuracies, WAYS[3], [3000]),
    }


ASKING = Suite(
    "asking",
    "Asking",
    """Medians, with simulated yes/no answers. "Chosen" uses the review's model, and the others a
    linear one. `dry_bean` starts with no labels. Banking77 starts from the classes' names, and is
    asked in rounds of 500.""",
    {
        "asking-dry_bean": Case("`dry_bean`", ask_about_beans, 10),
        "asking-banking77": Case("Banking77", ask_about_queries),
    },
    {
        "answers": "Answers to reach 90%",
        "after_0": "Accuracy at the start, %",
        "after_1000": "After 1,000 answers",
        "after_3000": "After 3,000",
    },
    average="median",
    targets={
        "90% in 130 answers": lambda now, old: (
            of(now, "answers", "asking-dry_bean", "chosen") <= 130
        )
    },
)


def trec():
    x, _, truth, test = gate.read_votes("trec")
    return data.Split(x, truth, test[["text"]], test["class"].to_numpy())


def rules(rows, seed, n_true=0):
    """TREC's rules, and the true labels of so many random rows."""
    votes = gate.read_votes("trec")[1]
    known = np.random.default_rng(seed).choice(len(rows.x), n_true, replace=False)
    said = pd.concat([votes, pd.DataFrame({"task": known, "label": rows.truth[known]})])
    return ruleout.labels(
        is_=said["label"], by=said["worker"], item=said["task"], n_items=len(rows.x)
    )


def tune_by_command(rows, y, seed):
    """For one "not" label a row. The process imports its libraries and embeds the texts anew."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, RULEOUT_CACHE=folder):
        table, model = Path(folder, "rows.csv"), Path(folder, "model.ruleout")
        rows.x.assign(ruled_out=y.classes[np.asarray(y).argmax(axis=1)]).to_csv(table, index=False)
        options = "--not", "ruled_out", "--model", "finetune", "--holdout", 0, "--seed", seed
        seconds, gigabytes = cost.run_ruleout("fit", table, *options, "--out", model)
        right = ruleout.load(model).predict(rows.x_test) == rows.truth_test
    return {"test": percent(right), "seconds": seconds, "gigabytes": gigabytes}


def tuned(title, load, label, tune=None, **options):
    def measure(fit, seed):
        data.fill_embedding_cache((rows := load()).x)
        return fit(rows, label(rows, seed, **options), seed)

    fits = {"ruleout": fit_and_test, "`finetune`": tune or partial(fit_and_test, model="finetune")}
    return Case(title, lambda seed: {way: partial(measure, fits[way], seed) for way in fits}, 3)


def of_tuned(now, figure, case):
    return of(now, figure, f"tuned-{case}", "`finetune`")


def gains(least, case):
    return lambda now, old: of_tuned(now, "test", case) >= of(now, "test", f"tuned-{case}") + least


TUNING = Suite(
    "tuning",
    "Tuning the encoder",
    """The default beside `--model finetune`, on TREC's 4,965 questions and 500 test rows, and on
    Banking77. The rules are those [above](#votes-and-rules), and all other labels are simulated.
    The time with a peak memory is that of the command, with imports and embedding; the others
    start from cached vectors.""",
    {
        "tuned-one": tuned(
            'TREC, one "not" label a row', trec, gate.complementary, tune_by_command
        ),
        "tuned-three": tuned("TREC, three", trec, gate.complementary, size=3),
        "tuned-rules": tuned("TREC's rules", trec, rules),
        "tuned-true": tuned("TREC's rules and 200 true labels", trec, rules, n_true=200),
        "tuned-banking77": tuned(
            "Banking77, one yes or no a row", data.banking77, gate.nearest_name
        ),
    },
    TEST_AND_TIME | {"gigabytes": "Peak memory, GB"},
    accuracies=("test",),
    targets={
        "3 points more from one label": gains(3, "one"),
        "1.5 more from three": gains(1.5, "three"),
        "72 from rules": lambda now, old: of_tuned(now, "test", "rules") >= 72,
        "85 with 200 true labels too": lambda now, old: of_tuned(now, "test", "true") >= 85,
        "no less on Banking77": gains(0, "banking77"),
        "5,000 texts in five minutes": lambda now, old: of_tuned(now, "seconds", "one") < 300,
        "5,000 texts in 2 GB": lambda now, old: of_tuned(now, "gigabytes", "one") < 2,
    },
)

SUITES = [LARGE, LARGE_BIASED, SMALL, UNLABELLED, ZERO_SHOT, TUNING, WRONG_LABELS, ASKING]
