"""Measure ruleout on fallible labels, beside majority vote, crowd-kit, Snorkel and cleanlab.

    python benchmarks/votes.py --data DIR [CASE ...] [--page]

Needs the `encoders` extra, and `pip install crowd-kit snorkel cleanlab`. Runs that
`results/votes.csv` already holds are skipped. Exits 1 on a missed target.
"""

import resource
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import peers
from runs import Runs

import ruleout
from ruleout import RuleOutClassifier


def accuracy(x, y, test, truth, seed, **how):
    model = RuleOutClassifier(random_state=seed, **how).fit(x, y)
    return {"test": 100 * np.mean(model.predict(test[list(x)]) == truth)}


def real_votes(name, items, folder, seed):
    """Each peer's labels, and the default trained on them; ruleout has the votes themselves."""
    folder = folder / "votes" / name
    x = pd.read_csv(folder / items, index_col="id")
    votes = pd.read_csv(folder / "votes.csv").set_axis(["task", "worker", "label"], axis=1)
    votes["task"] = x.index.get_indexer(votes["task"])
    truth = pd.read_csv(folder / "truth.csv", index_col="id").iloc[:, 0][x.index].to_numpy()
    test, voted = pd.read_csv(folder / "test.csv"), np.unique(votes["task"])
    y = ruleout.labels(is_=votes["label"], by=votes["worker"], item=votes["task"], n_items=len(x))

    def ours(x, votes, seed):
        return ruleout.clean(x, y, random_state=seed).items["label"].to_numpy()[voted]

    def run(cleaner):
        started, labels = time.process_time(), np.full(len(x), None)
        labels[voted] = cleaner(x, votes, seed)
        found = {"cleaned": 100 * np.mean((labels == truth)[voted])}
        found["cleaning_seconds"] = time.process_time() - started
        taught = y if cleaner is ours else ruleout.labels(is_=labels, classes=y.classes)
        errors = "auto" if cleaner is ours else 0
        return found | accuracy(x, taught, test, test["class"], seed, label_errors=errors)

    cleaners = {"ruleout": ours, **peers.CLEANERS}
    return {method: partial(run, cleaner) for method, cleaner in cleaners.items()}


def intents(folder, seed):
    """The queries of 12 Banking77 intents."""
    train, test = (pd.read_csv(folder / f"text/banking77_{part}.csv") for part in ("train", "test"))
    rng = np.random.default_rng(seed)
    names = np.sort(rng.choice(train["category"].unique(), 12, replace=False))
    train, test = (one[one["category"].isin(names)] for one in (train, test))
    train = train.sample(frac=1, random_state=seed)
    return train[["text"]], train["category"].to_numpy(), test, names, rng


def desk(folder, seed):
    """Eight agents answer suggestions on two fifths of the tickets, and one is careless."""
    x, truth, test, names, rng = intents(folder, seed)
    asked = np.flatnonzero(rng.random(len(x)) < 0.4)
    item = np.repeat(asked, rng.integers(1, 4, len(asked)))
    suggested = np.where(rng.random(len(x)) < 0.6, truth, rng.choice(names, len(x)))[item]
    by, rates = rng.integers(8, size=len(item)), np.append(rng.uniform(0.02, 0.08, 7), 0.42)
    wrong = rng.random(len(item)) < rates[by]
    log = pd.DataFrame({"item": item, "suggested": suggested, "by": by})
    log["answer"] = (suggested == truth[item]) ^ wrong
    labels = partial(ruleout.labels, n_items=len(x), classes=names)
    score = partial(accuracy, x, test=test, truth=test["category"], seed=seed)

    def ours():
        model = RuleOutClassifier(random_state=seed).fit(x, labels(**log))
        worst = model.labellers_.iloc[0]
        miss = abs(worst.error_rate - wrong[by == 7].mean()) if worst.labeller == "7" else 1
        return {"test": 100 * np.mean(model.predict(test) == test["category"]), "rate_miss": miss}

    def agreeing(log):
        return labels(**log[~labels(**log).contradicted[log["item"]]])

    def with_rules():
        """A rule for each team rules it out on the tickets that lack its commonest word."""
        words = x["text"].str.lower().str.findall(r"[a-z]{4,}").map(set)
        lines = [log]
        for name in names:
            word = pd.Series([w for own in words[truth == name] for w in sorted(own)]).mode()[0]
            fires = ~words.map({word}.issubset) & ((truth != name) | (rng.random(len(x)) < 0.02))
            fired = np.flatnonzero(fires & (rng.random(len(x)) < 0.15))
            lines.append(pd.DataFrame({"item": fired, "not_": name, "by": f"not {name}"}))
        return score(labels(**pd.concat(lines)))

    return {
        "ruleout": ours,
        "ruleout, with 12 simulated `not` rules": with_rules,
        "the yeses alone": lambda: score(agreeing(log[log["answer"]]), label_errors=0),
        "without contradicted tickets": lambda: score(agreeing(log), label_errors=0),
    }


def planted(folder, seed):
    x, truth, _, names, rng = intents(folder, seed)
    x, labels = x[:400].reset_index(drop=True), truth[:400].copy()
    labels[:20] = names[(np.searchsorted(names, labels[:20]) + rng.integers(1, 12, 20)) % 12]

    def ours():
        doubt = ruleout.clean(x, ruleout.labels(is_=labels), random_state=seed).items["doubt"]
        return doubt.nlargest(25).index

    finders = {"ruleout": ours, "cleanlab": partial(peers.label_issues, x, labels)}
    return {name: lambda f=f: {"found": np.sum(f()[:25] < 20)} for name, f in finders.items()}


def million(folder, seed):
    """Five votes an item, by a thousand simulated labellers. Run it in a process of its own."""

    def run(n):
        rng = np.random.default_rng(seed)
        truth, rates = rng.integers(10, size=n // 5), rng.uniform(0.05, 0.5, 1000)
        x = rng.normal(size=(n // 5, 20)) + 2 * np.eye(10, 20)[truth]
        item, by = np.arange(n) // 5, rng.integers(1000, size=n)
        says = (truth[item] + (rng.random(n) < rates[by]) * rng.integers(1, 10, n)) % 10
        found = ruleout.clean(x, ruleout.labels(is_=says, by=by, item=item), model="linear")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        return {"cleaned": 100 * np.mean(found.items["label"] == truth), "peak_gb": peak}

    return {f"{n:,} statements": partial(run, n) for n in (100_000, 1_000_000)}


CASES = {
    "million": (million, 1),
    "music": (partial(real_votes, "music", "songs.csv"), 3),
    "trec": (partial(real_votes, "trec", "questions.csv"), 3),
    "desk": (desk, 5),
    "planted": (planted, 3),
}
COLUMNS = {
    "cleaned": "Cleaned labels right %",
    "cleaning_seconds": "CPU seconds to clean",
    "test": "Test accuracy %",
    "found": "Of 20 wrong, in the 25 most doubted",
}


def targets(mean):
    music, trec, logs, found = (mean.loc[name] for name in ("music", "trec", "desk", "planted"))
    rivals, ours = music.drop("ruleout").max(), music.loc["ruleout"]
    return {
        "music: cleaned labels": ours.cleaned >= 80 and ours.cleaned > rivals.cleaned,
        "music: test accuracy": ours.test > rivals.test,
        "trec": trec.test["ruleout"] >= trec.test["majority vote"] + 3,
        "desk: accuracy": logs.test["ruleout"] > logs.test.filter(regex="^(the|without)").max(),
        "desk: the careless agent": logs.rate_miss["ruleout"] < 0.1,
        "desk: rules help": logs.test.filter(like="rules").min() > logs.test["ruleout"],
        "planted": found.found["ruleout"] >= max(18, found.found["cleanlab"]),
        "million": mean.loc["million"].peak_gb.max() < 3,
    }


if __name__ == "__main__":
    sys.exit(Runs("votes", "labellers.md", CASES, COLUMNS, targets).main(__doc__))
