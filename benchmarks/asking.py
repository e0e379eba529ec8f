"""Measure what chosen questions save, with answers simulated from held-back true labels.

    python benchmarks/asking.py dry_bean --data DIR   # answers needed to reach 90%
    python benchmarks/asking.py banking77 --data DIR  # accuracy after 3,000 answers
    python benchmarks/asking.py page --data DIR       # how long the review's next question takes

Each writes a CSV under benchmarks/results, and exits 1 if its target is missed.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ruleout
from ruleout._review.learner import model_for

RESULTS = Path(__file__).parent / "results"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
WAYS = ("chosen", "random row, predicted class", "random row, random class", "chosen, linear")
BEAN_ACCURACY, BEAN_ANSWERS, BANKING_ACCURACY, SLOWEST_MS = 0.9, 130, 0.75, 100


def questions(way, model, X, y, n, rng):
    """Rows and classes that the labels `y` leave open. With no model yet, every way is random."""
    if model is not None and way.startswith("chosen"):
        found = ruleout.choose_questions(model, X, y, n, rng.integers(2**31))
        return found["row"].to_numpy(), np.searchsorted(y.classes, found["suggested"])
    rows = rng.choice(np.flatnonzero(y.sizes < len(y.classes) - 1), n, replace=False)
    scores = rng.random((n, len(y.classes)))
    if model is not None and way == "random row, predicted class":
        scores = model.predict_proba(X.iloc[rows])
    return rows, np.where(np.asarray(y[rows]), -1, scores).argmax(axis=1)


def loop(way, pool, test, totals, seed, encoder):
    """Ask, answer and refit. Yield the count of answers and the test accuracy after each round."""
    (X, truth), rng = pool, np.random.default_rng(seed)
    classes, true = np.unique(truth, return_inverse=True)
    left, model, asked = np.ones((len(X), len(classes)), dtype=bool), None, 0

    def labels():
        # Candidates, unlike ruled-out classes, aren't taken for uniform draws.
        return ruleout.labels(one_of=left, classes=classes)

    for total in totals:
        if total:
            rows, columns = questions(way, model, X, labels(), total - asked, rng)
            yes, asked = true[rows] == columns, total
            left[rows[yes]] = False
            left[rows, columns] = yes
        name = model_for(labels()) if way == "chosen" else "linear"
        model = ruleout.RuleOutClassifier(name, random_state=seed, encoder=encoder)
        with warnings.catch_warnings(action="ignore"):
            model.fit(X, labels())
        accuracy = np.mean(model.predict(test[0]) == test[1])
        if encoder != "none":
            print(f"{way}, seed {seed}: {accuracy:.1%} after {total}", file=sys.stderr)
        yield total, accuracy


def dry_bean(data, seeds):
    X = pd.read_csv(data / "tables/dry_bean.csv", sep=";", decimal=",").drop(columns="Bean ID")
    truth, found = X.pop("Class").to_numpy(), []
    totals = [20]
    while totals[-1] < 8000:
        totals.append(totals[-1] + max(20, totals[-1] // 100 * 10))
    for seed in range(seeds or 10):
        split = np.split(np.random.default_rng(seed).permutation(len(X)), [len(X) // 5])
        test, pool = ((X.iloc[rows], truth[rows]) for rows in split)
        for way in WAYS:
            rounds = loop(way, pool, test, totals, seed, "none")
            needed = next((n for n, accuracy in rounds if accuracy >= BEAN_ACCURACY), np.inf)
            found.append({"questions": way, "seed": seed, "answers": needed})
    table = pd.DataFrame(found)
    summary = table.groupby("questions", sort=False)["answers"].agg(["median", "min", "max"])
    return table, summary, summary["median"].iloc[0] <= BEAN_ANSWERS


def banking77(data, seeds):
    frames = (pd.read_csv(data / f"text/banking77_{part}.csv") for part in ("train", "test"))
    pool, test = ((frame[["text"]], frame["category"].to_numpy()) for frame in frames)
    # Random questions don't depend on a model, so one round gives the same answers as six.
    rounds = {WAYS[0]: range(0, 3001, 500), WAYS[2]: [3000]}
    table = pd.DataFrame(
        {"questions": way, "seed": seed, "answers": n, "accuracy": round(accuracy, 4)}
        for seed in range(seeds or 1)
        for way, totals in rounds.items()
        for n, accuracy in loop(way, pool, test, totals, seed, ENCODER)
    )
    summary = table.pivot_table("accuracy", "questions", "answers", sort=False).round(3)
    return table, summary, summary.loc["chosen", 3000] >= BANKING_ACCURACY


def page(data, seeds):
    """Time each answer, from sending it to having the next question, while a model trains."""
    path = data / "tables/dry_bean.csv"
    truth = pd.read_csv(path, sep=";")["Class"]
    with tempfile.TemporaryDirectory() as folder:
        options = ["--classes", ",".join(truth.unique()), "--answers", f"{folder}/answers.csv"]
        command = [sys.executable, "-m", "ruleout", "review", path, "--drop", "Class", *options]
        with subprocess.Popen([*command, "--port", "0"], stdout=subprocess.PIPE, text=True) as run:
            try:
                address = re.search(r"http://\S+", run.stdout.readline())[0]
                times, status = answer_at(address, truth, Path(folder, "bare"))
            finally:
                run.terminate()
    table = times.quantile([0.5, 0.99, 1]).set_axis(["median", "p99", "max"]).T.round(1)
    met = "learned" in status and times["answer"].max() <= SLOWEST_MS
    return table.reset_index(names="milliseconds"), f"Milliseconds:\n{table}\n{status}", met


def answer_at(address, truth, bare):
    """Beside each answer, time the least that it could take: one line flushed to the disk."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    state, times = json.load(opener.open(address + "state")), []
    for _ in range(500):
        question = state["question"]
        right = truth[int(question["place"].split()[1]) - 2] in question["classes"]
        body = json.dumps({"turn": state["turn"], "answer": "yes" if right else "no"}).encode()
        request = urllib.request.Request(address + "answer", body)
        request.add_header("Content-Type", "application/json")
        start = time.perf_counter()
        state = json.load(opener.open(request))
        answered = time.perf_counter()
        with bare.open("ab", buffering=0) as file:
            file.write(body)
            os.fsync(file.fileno())
        times.append((answered - start, time.perf_counter() - answered))
        time.sleep(0.1)
    return 1000 * pd.DataFrame(times, columns=["answer", "bare flush"]), state["status"]


def main():
    parts = {part.__name__: part for part in (dry_bean, banking77, page)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True, help="holds tables/ and text/")
    parser.add_argument("--seeds", type=int, help="by default 10 for dry_bean, 1 for banking77")
    options = parser.parse_args()
    table, summary, met = parts[options.part](options.data, options.seeds)
    table.to_csv(RESULTS / f"asking_{options.part}.csv", index=False)
    print(summary)
    if not met:
        sys.exit("The target is missed.")


if __name__ == "__main__":
    main()
