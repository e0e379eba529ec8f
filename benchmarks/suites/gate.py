"""The gate: all the real weak labels, with simulated ones beside them. Judge every change on it."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

import ruleout
from suites import data, peers
from suites.suite import (
    Case,
    Peer,
    Suite,
    at_least,
    calibration_gap,
    fit_and_test,
    of,
    percent,
    time_share,
    timed,
)

CROWDS = ["weather", "polarity", "entities", "products", "faces", "birds", "web", "relevance"]
VOTE_COLUMNS = ["task", "worker", "label"]


def score_labels(labels, confidence, truth, seconds):
    """Score labels and their confidence on the items that `truth` has. All are indexed by item."""
    right = labels[truth.index].to_numpy() == truth.to_numpy()
    gap = calibration_gap(confidence[truth.index], right)
    return {"cleaned": percent(right), "cleaned_gap": gap, "cleaning_seconds": seconds}


def clean(x, y, truth, seed):
    cleaned, seconds = timed(ruleout.clean, x, y, random_state=seed)
    return score_labels(cleaned.items["label"], cleaned.items["confidence"], truth, seconds)


def crowd(name, seed):
    votes = pd.read_csv(data.folder() / "crowd" / name / "votes.csv").set_axis(VOTE_COLUMNS, axis=1)
    truth = pd.read_csv(data.folder() / "crowd" / name / "truth.csv", index_col="item")["class"]
    votes["task"], items = pd.factorize(votes["task"], sort=True)
    truth = truth.reindex(items).reset_index(drop=True).dropna()
    y = ruleout.labels(is_=votes["label"], by=votes["worker"], item=votes["task"])
    # Before version 0.3.0, `clean` needs a feature.
    x = np.zeros((len(items), 1)) if ruleout.__version__ == "0.1.0" else None

    def aggregate(peer):
        peer(None, votes[:200], seed)  # Imports are no part of the time.
        scores, seconds = timed(peer, None, votes, seed)
        return score_labels(scores.idxmax(axis=1), scores.max(axis=1), truth, seconds)

    methods = {
        "ruleout": partial(clean, x, y, truth, seed),
        "majority vote": Peer(aggregate, peers.majority_vote),
        "Dawid–Skene": Peer(aggregate, peers.dawid_skene),
        "MACE": Peer(aggregate, peers.mace),
    }
    if name != "relevance":
        methods["GLAD"] = Peer(aggregate, peers.glad)
    return methods


def keeps_up_with_majority(now, old):
    return (of(now, "cleaned", CROWDS) - of(old, "cleaned", CROWDS, "majority vote")).min() >= -2


CROWD = Suite(
    "crowd",
    "Crowd votes",
    """`clean` on eight public sets of 1,720 to 98,453 votes, without features, as Li, Rubinstein
    and Cohn collected them. The other methods are crowd-kit 1.4.2's. MACE gets one start, not ten,
    and GLAD ten rounds, not a hundred; they may do better with more. EBCC's authors report a mean
    of 83.7 without `relevance`. The last two columns are means too.""",
    {name: Case(f"`{name}`", partial(crowd, name)) for name in CROWDS},
    {
        "cleaned": "Labels right, %",
        "cleaned_gap": "Calibration gap",
        "cleaning_seconds": "CPU seconds",
    },
    across=True,
    accuracies=("cleaned",),
    targets={
        "84.5 on average, without relevance": at_least(84.5, "cleaned", CROWDS[:-1]),
        "62 on relevance": at_least(62, "cleaned", ["relevance"]),
        "none over 2 points below majority vote": keeps_up_with_majority,
        "a calibration gap of 8": lambda now, old: of(now, "cleaned_gap", CROWDS).mean() <= 8,
        "15,567 votes in a second": lambda now, old: of(now, "cleaning_seconds", "web") < 1,
    },
)


def read_votes(name):
    """A set's features, votes, true classes, and test rows if it has any."""
    folder = data.folder() / "votes" / name
    truth = pd.read_csv(folder / "truth.csv")
    if name == "chemprot":
        rules = pd.read_csv(folder / "sentences.csv")
        x, cells = rules.pop("text").to_frame(), rules.stack()
        votes = cells[cells != -1].reset_index().set_axis(VOTE_COLUMNS, axis=1)
        return x, votes, truth["class"].to_numpy(), None
    x = pd.read_csv(folder / ("songs.csv" if name == "music" else "questions.csv"), index_col="id")
    votes = pd.read_csv(folder / "votes.csv").set_axis(VOTE_COLUMNS, axis=1)
    votes["task"] = x.index.get_indexer(votes["task"])
    truth = truth.set_index("id")["class"][x.index].to_numpy()
    return x.reset_index(drop=True), votes, truth, pd.read_csv(folder / "test.csv")


def votes_with_features(name, seed):
    x, votes, truth, test = read_votes(name)
    voted = pd.Series(truth)[np.unique(votes["task"])]
    y = ruleout.labels(is_=votes["label"], by=votes["worker"], item=votes["task"], n_items=len(x))

    def train(y, **options):
        if test is None:
            return {}
        rows = data.Split(x, truth, test[x.columns], test["class"].to_numpy())
        return fit_and_test(rows, y, seed, **options)

    def ours():
        if "text" in x:
            data.fill_embedding_cache(x)
        cleaned, seconds = timed(ruleout.clean, x, y, random_state=seed)
        labels, confidence = cleaned.items["label"], cleaned.items["confidence"]
        figures = score_labels(labels, confidence, voted, seconds)
        return figures | {"cleaned_all": percent(labels == truth)} | train(y)

    def aggregate(peer):
        scores, seconds = timed(peer, x, votes, seed)
        labels = scores.idxmax(axis=1)
        figures = {"cleaned": percent(labels[voted.index] == voted), "cleaning_seconds": seconds}
        labels = labels.astype(object).reindex(x.index)
        return figures | train(ruleout.labels(is_=labels, classes=y.classes), label_errors=0)

    methods = {
        "ruleout": ours,
        "majority vote": Peer(aggregate, peers.majority_vote),
        "Dawid–Skene": Peer(aggregate, peers.dawid_skene),
    }
    if test is not None:
        methods["Snorkel"] = Peer(aggregate, peers.snorkel)
        methods["CROWDLAB"] = Peer(aggregate, peers.crowdlab)
    return methods


VOTES = Suite(
    "votes",
    "Votes and rules",
    """Real votes with features. `music`: 44 crowd workers on 700 songs (Rodrigues, Pereira and
    Ribeiro), with 300 test songs. `trec`: 68 rules (Awasthi et al.) on 4,965 questions (Li and
    Roth). `chemprot`: 26 rules (Yu et al.) on 3,214 sentences of BioCreative VI. Labels are scored
    on the items with a vote. Test accuracy is the default's, trained on the votes or on the other
    method's labels.""",
    {
        name: Case(f"`{name}`", partial(votes_with_features, name))
        for name in ("music", "trec", "chemprot")
    },
    {
        "cleaned": "Labels right, %",
        "cleaning_seconds": "CPU seconds to clean",
        "test": "Test accuracy, %",
    },
    accuracies=("cleaned", "test"),
    targets={
        "80.3 of music's labels right": at_least(80.3, "cleaned", ["music"]),
        "67.8 on trec's test rows": at_least(67.8, "test", ["trec"]),
        "57.0 of chemprot's labels right": at_least(57, "cleaned", ["chemprot"]),
        "music cleaned in a fifth of the time": time_share(1 / 5, ["music"], "cleaning_seconds"),
    },
)


def model_labelled(size, seed):
    def ours():
        x, truth, x_test, truth_test = data.pictures("cifar10").head(None, 2000)
        rows = data.Split(data.vectors(x), truth, data.vectors(x_test), truth_test)
        draws = pd.read_csv(data.folder() / "cifar10" / "aclcifar10.csv").iloc[:, :size]
        y = ruleout.labels(not_=draws.to_numpy().tolist(), classes=data.CIFAR_CLASSES)
        return fit_and_test(rows, y, seed)

    return {"ruleout": ours}


FIT_FIGURES = {"test": "Test accuracy, %", "gap": "Calibration gap", "seconds": "CPU seconds"}
MODEL_LABELLED = Suite(
    "acl",
    "Labels from a model",
    """The default on the embeddings of 10,000 CIFAR-10 pictures, with the biased "not" labels that
    the vision-language model LLaVA gave them (ACLImage). There are 2,000 test pictures.""",
    {
        f"acl-{size}": Case(title, partial(model_labelled, size))
        for size, title in {1: "one label a row", 3: "three labels", 9: "nine labels"}.items()
    },
    FIT_FIGURES,
    accuracies=("test",),
    targets={
        "74 with three labels": at_least(74, "test", ["acl-3"]),
        "78 with nine": at_least(78, "test", ["acl-9"]),
    },
)


def complementary(rows, seed, size=1, selection="uniform"):
    return ruleout.simulate(rows.truth, size, selection, seed)


def some_wrong(rows, seed):
    """One label a row, of which 5% rule out the true class."""
    y = ruleout.simulate(rows.truth, random_state=seed)
    wrong = np.random.default_rng([1, seed]).random(len(y)) < 0.05
    return ruleout.labels(np.where(wrong, rows.truth, y.classes[np.asarray(y).argmax(axis=1)]))


def shortlists(rows, seed, as_mask):
    """The true class, with each of the four classes nearest to it at a chance of 0.6."""
    classes, codes = np.unique(rows.truth, return_inverse=True)
    centres = pd.DataFrame(rows.x).groupby(codes).mean().to_numpy()
    ranks = np.linalg.norm(centres[:, None] - centres, axis=2).argsort(axis=1).argsort(axis=1)
    chances = np.select([ranks == 0, ranks <= 4], [1, 0.6])[codes]
    listed = np.random.default_rng(seed).random(chances.shape) < chances
    if as_mask:
        return pd.DataFrame(~listed, columns=classes)
    return ruleout.labels(one_of=listed, classes=classes)


def nearest_name(rows, seed):
    """A yes or no to the class whose name is nearest to the text."""
    classes = np.unique(rows.truth)
    names = data.vectors([name.replace("_", " ") for name in classes])
    suggested = classes[(data.vectors(rows.x["text"].tolist()) @ names.T).argmax(axis=1)]
    return ruleout.labels(suggested=suggested, answer=suggested == rows.truth, classes=classes)


def agents_log(truth, rng):
    """Eight agents answer suggestions on two fifths of the rows, and one is careless."""
    n = len(truth)
    asked = np.flatnonzero(rng.random(n) < 0.4)
    item = np.repeat(asked, rng.integers(1, 4, len(asked)))
    suggested = np.where(rng.random(n) < 0.6, truth, rng.choice(np.unique(truth), n))[item]
    by, rates = rng.integers(8, size=len(item)), np.append(rng.uniform(0.02, 0.08, 7), 0.42)
    answer = (suggested == truth[item]) ^ (rng.random(len(item)) < rates[by])
    return {"suggested": suggested, "answer": answer, "by": by, "item": item}


def agents(rows, seed):
    log = agents_log(rows.truth, np.random.default_rng(seed))
    return ruleout.labels(**log, n_items=len(rows.truth), classes=np.unique(rows.truth))


def fashion_components():
    x, truth, x_test, truth_test = data.pictures("fashion-mnist").head(10_000)
    x, x_test = (part.reshape(len(part), -1) / 255 for part in (x, x_test))
    components = PCA(30, random_state=0).fit(x)
    return data.Split(components.transform(x), truth, components.transform(x_test), truth_test)


def simulated(title, load, label=complementary, beside=None, **options):
    """A case that fits the default on `load()`, with the labels `label(rows, seed, **options)`.

    `beside` has further methods, as functions of the rows, the labels and the seed.
    """

    def measure(fit, seed):
        rows = load()
        if isinstance(rows.x, pd.DataFrame) and list(rows.x) == ["text"]:
            data.fill_embedding_cache(rows.x)
        return fit(rows, label(rows, seed, **options), seed)

    def methods(seed):
        others = {name: Peer(measure, fit, seed) for name, fit in (beside or {}).items()}
        return {"ruleout": partial(measure, fit_and_test, seed), **others}

    return Case(title, methods)


def boosted_trees(rows, y, seed):
    from sklearn.ensemble import HistGradientBoostingClassifier

    x, x_test = pd.get_dummies(rows.x), pd.get_dummies(rows.x_test)
    model, seconds = timed(HistGradientBoostingClassifier(random_state=seed).fit, x, rows.truth)
    predictions = model.predict(x_test.reindex(columns=x.columns, fill_value=False))
    return {"test": percent(predictions == rows.truth_test), "seconds": seconds}


def true_labels(rows, y, seed):
    return fit_and_test(rows, ruleout.labels(is_=rows.truth), seed)


def papers_method(loss, model):
    return {f"`{loss}` loss, `{model}`": partial(fit_and_test, model=model, loss=loss)}


def near_best_family(now, old):
    """Whether no table takes over twice as long as the most accurate family does alone."""
    for case in TABLES:
        alone = now.loc[case].loc[list(FAMILIES)]
        if of(now, "seconds", case) > 2 * alone["seconds"][alone["test"].idxmax()]:
            return False
    return True


def table(name, n=None):
    return lambda: data.table(name).head(n)


TRUE = {"true labels": true_labels}
FAMILIES = {
    f"`{family}` alone": partial(fit_and_test, model=family)
    for family in ("linear", "kernel", "mlp", "trees")
}
ON_TABLES = FAMILIES | TRUE | {"true labels, scikit-learn's boosted trees": boosted_trees}
TABLES = ["hpc_data", "dry_bean", "letter"]
LOG_MLP = papers_method("log", "mlp")
SIMULATED = Suite(
    "simulated",
    "Simulated labels",
    """The default on public data, with one simulated uniform "not" label a row unless stated.
    Beside it are the default on true labels, and the papers' best loss for such labels. The agents
    answer suggestions on two fifths of the rows; one is wrong 42% of the time, the others 2% to 8%.
    A shortlist holds the true class and some of the four most like it. Banking77's suggestion is
    the class whose name is nearest to the text.""",
    {
        "hpc_data": simulated("`hpc_data`", table("hpc_data"), beside=ON_TABLES),
        "dry_bean": simulated("`dry_bean`", table("dry_bean"), beside=ON_TABLES | LOG_MLP),
        "letter": simulated("`letter`, 5 labels a row", table("letter"), beside=ON_TABLES, size=5),
        "wrong": simulated("`dry_bean`, 5,000 rows, 5% wrong", table("dry_bean", 5000), some_wrong),
        "agents": simulated("`texture`, answers by eight agents", table("texture"), agents),
        "one_of": simulated(
            "`letter`, 3,000 shortlists", table("letter", 3000), shortlists, as_mask=False
        ),
        "mask": simulated(
            "`letter`, 3,000 shortlists as a mask", table("letter", 3000), shortlists, as_mask=True
        ),
        "fashion-5000": simulated(
            "Fashion-MNIST, 5,000 rows, 3 labels a row",
            lambda: data.pictures("fashion-mnist").head(5000),
            size=3,
        ),
        "banking77": simulated(
            "Banking77, one yes or no a row", data.banking77, nearest_name, TRUE | LOG_MLP
        ),
    },
    FIT_FIGURES,
    off_page=("mask",),
    accuracies=("test",),
    targets={
        "tables in a third of the time": time_share(1 / 3, [*TABLES, "wrong", "agents", "one_of"]),
        "tables in twice the best family's time": near_best_family,
        "Banking77 in half the time": time_share(1 / 2, ["banking77"]),
        "a mask as good as one_of": lambda now, old: (
            of(now, "test", "mask") >= of(now, "test", "one_of") - 0.7
        ),
    },
)
BIASED_FIGURES = {
    "test": "Test accuracy, %",
    "renamed": "With the classes best renamed, %",
    "seconds": "CPU seconds",
}
BIASED = Suite(
    "biased",
    "Biased labels",
    """The default on 30 principal components of 10,000 Fashion-MNIST pictures. Each has one "not"
    label, simulated from [a matrix](methods.md#simulated-labels) that the fit isn't given. It may
    find the groups but swap their names, so the accuracy is also given under the best renaming.""",
    {f"gao-{n}": simulated(f"set {n}", fashion_components, selection=f"set{n}") for n in (1, 2)},
    BIASED_FIGURES,
    accuracies=("test", "renamed"),
)

SUITES = [CROWD, VOTES, MODEL_LABELLED, SIMULATED, BIASED]
