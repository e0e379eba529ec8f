"""What the work costs in time and memory."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from sklearn.linear_model import LogisticRegression

import ruleout
from suites import data
from suites.suite import Case, Peer, Suite, fit_and_test, of, percent, time_share, timed

# A child starts with its parent's peak memory, so a small process stands between.
WATCH = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024))"""
READ = "import sys; from pyarrow import csv; sum(map(len, csv.open_csv(sys.argv[1])))"


def run_python(*words):
    """The CPU seconds and peak gigabytes of a process of its own."""
    command = [sys.executable, "-c", WATCH, sys.executable, *map(str, words)]
    seconds, peak = map(float, subprocess.check_output(command).split())
    return seconds, peak / 1e9


run_ruleout = partial(run_python, "-m", "ruleout")


def clouds(n, columns, classes, rng):
    """Simulated rows and their classes, each of which is two Gaussian clouds."""
    centres = np.random.default_rng(0).normal(size=(2 * classes, columns)) * 3.2 / columns**0.5
    cloud = rng.integers(2 * classes, size=n)
    return (centres[cloud] + rng.normal(size=(n, columns))).round(4), cloud % classes


def fit_clouds(n, family, labelled, size, seed):
    x, truth = clouds(n + 5000, 50, 10, np.random.default_rng(seed))
    rows = data.split(x, truth, 5000)
    known = np.where(np.arange(n) < labelled, rows.truth, None)
    return fit_and_test(rows, ruleout.simulate(known, size, random_state=seed), seed, model=family)


def clean_votes(n, seed):
    """Five votes an item, by a thousand simulated labellers."""
    rng = np.random.default_rng(seed)
    truth, rates = rng.integers(10, size=n // 5), rng.uniform(0.05, 0.5, 1000)
    x = rng.normal(size=(n // 5, 20)) + 2 * np.eye(10, 20)[truth]
    item, by = np.arange(n) // 5, rng.integers(1000, size=n)
    votes = (truth[item] + (rng.random(n) < rates[by]) * rng.integers(1, 10, n)) % 10
    y = ruleout.labels(is_=votes, by=by, item=item)
    cleaned, seconds = timed(ruleout.clean, x, y, model="linear")
    return {"test": percent(cleaned.items["label"] == truth), "seconds": seconds}


def predict_many_classes(options, seed):
    x, truth = clouds(15_000, 20, 1000, np.random.default_rng(seed))
    x = pd.DataFrame(x).add_prefix("x")
    with tempfile.TemporaryDirectory() as folder:
        model, rows, out = (Path(folder, name) for name in ("model", "in.csv", "out.csv"))
        y = ruleout.labels(is_=truth[:5000])
        ruleout.RuleOutClassifier("linear", random_state=seed).fit(x[:5000], y).save(model)
        x[5000:].to_csv(rows, index=False)
        return {"seconds": run_ruleout("predict", model, rows, "--out", out, *options)[0]}


def single(title, measure, *arguments):
    return Case(title, lambda seed: {"ruleout": partial(measure, *arguments, seed)})


def times_as_long(most, case, other):
    return lambda now, old: of(now, "seconds", case) <= most * of(now, "seconds", other)


SPEED = Suite(
    "speed",
    "Speed",
    """Simulated rows in memory, of 10 classes unless stated. A fit has 50 columns and one "not"
    label a row, or five for `graph`. The votes are by 1,000 labellers, five an item, and are
    cleaned with a linear model.""",
    {
        "rows-100000": single("the default, 100,000 rows", fit_clouds, 100_000, "auto", 100_000, 1),
        **{
            f"graph-{n}": single(
                f"`graph`, {n:,} rows, 500 labelled", fit_clouds, n, "graph", 500, 5
            )
            for n in (1500, 15_000)
        },
        **{f"votes-{n}": single(f"`clean`, {n:,} votes", clean_votes, n) for n in (10**5, 10**6)},
        "predict": single("`predict`, 10,000 rows, 1,000 classes", predict_many_classes, []),
        "coverage": single(
            "the same, with `--coverage`", predict_many_classes, ["--coverage", 0.9]
        ),
    },
    {"test": "Accuracy, %", "seconds": "CPU seconds"},
    accuracies=("test",),
    targets={
        "100,000 rows in a sixth of the time": time_share(1 / 6, ["rows-100000"]),
        "graph in proportion to its rows": times_as_long(10, "graph-15000", "graph-1500"),
        "shortlists in three times the time": times_as_long(3, "coverage", "predict"),
    },
)


def write_clouds(path, n, columns, classes, seed):
    """Write rows that each rule out one class, and return their true classes."""
    rng, truths, step = np.random.default_rng(seed + 1), [], 2_500_000 // columns
    with path.open("wb") as file:
        for start in range(0, n, step):
            x, truth = clouds(min(step, n - start), columns, classes, rng)
            wrong = (truth + rng.integers(1, classes, size=len(x))) % classes
            table = pa.table({f"x{i}": x[:, i] for i in range(columns)} | {"not": wrong})
            csv.write_csv(table, file, csv.WriteOptions(include_header=not start))
            truths.append(truth)
    return np.concatenate(truths)


def large_file(family, n, columns, classes, seed):
    with tempfile.TemporaryDirectory() as folder:
        rows, model, out = (Path(folder, name) for name in ("in.csv", "model", "out.csv"))
        truth = write_clouds(rows, n, columns, classes, seed)
        read = run_python("-c", READ, rows)
        fit = run_ruleout("fit", rows, "--not", "not", "--model", family, "--out", model)
        predict = run_ruleout("predict", model, rows, "--out", out)
        predictions = pd.read_csv(out, usecols=["prediction"])["prediction"]
    return {
        "read_seconds": read[0],
        "fit_seconds": fit[0],
        "predict_seconds": predict[0],
        "peak_gb": max(fit[1], predict[1]),
        "accuracy": percent(predictions == truth),
    }


FILES = [
    ("auto", 5_000_000, 50, 10),
    ("auto", 500_000, 50, 10),
    *(("linear", 300_000, *size) for size in [(50, 3), (50, 10), (50, 100), (10, 10), (250, 10)]),
]
SCALE = Suite(
    "scale",
    "Large files",
    """CPU seconds of the whole commands on simulated CSV files of so many rows × columns, with one
    "not" label a row. "Read" is pyarrow merely reading the file. The largest is 1.9 GB, and its run
    needs 7 GB of disk. One label among 100 classes is too little to learn from.""",
    {
        f"scale-{n}x{columns}x{k}": single(
            f"`{family}`, {n:,} × {columns}, {k} classes", large_file, family, n, columns, k
        )
        for family, n, columns, k in FILES
    },
    {
        "read_seconds": "Read",
        "fit_seconds": "`fit`",
        "predict_seconds": "`predict`",
        "peak_gb": "Peak GB",
        "accuracy": "Accuracy, %",
    },
    accuracies=("accuracy",),
    targets={"under 3 GB": lambda now, old: now["peak_gb"].max() < 3},
)


def start_seconds(*words):
    return statistics.median(run_python(*words)[0] for _ in range(3))


def milliseconds(function, *arguments):
    def repeat():
        for _ in range(30):
            function(*arguments)

    function(*arguments)
    return 1000 / 30 * statistics.median(timed(repeat)[1] for _ in range(7))


def latency(family, options, seed):
    import onnxruntime

    x, truth = data.table_rows("digits")
    y, row = ruleout.simulate(truth, size=5, random_state=seed), x[:1]
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    inputs = {"numbers": row.to_numpy(np.float64 if family == "trees" else np.float32)}
    with tempfile.TemporaryDirectory() as folder:
        file, rows, graph = (Path(folder, name) for name in ("model", "row.csv", "model.onnx"))
        ruleout.RuleOutClassifier(family, selection="uniform", **options).fit(x, y).save(file)
        model = ruleout.load(file)
        model.to_onnx(graph)
        row.to_csv(rows, index=False)
        session = onnxruntime.InferenceSession(graph, settings, ["CPUExecutionProvider"])
        return {
            "command_seconds": start_seconds("-m", "ruleout", "predict", file, rows, "-o", "-"),
            "array_ms": milliseconds(model.predict_proba, row.to_numpy()),
            "frame_ms": milliseconds(model.predict_proba, row),
            "onnx_ms": milliseconds(session.run, None, inputs),
        }


def plain_latency(seed):
    x, truth = data.table_rows("digits")
    figures = {"command_seconds": start_seconds("-c", "import pandas, pyarrow.csv")}
    for name, rows in {"array_ms": x.to_numpy(), "frame_ms": x}.items():
        model = LogisticRegression(tol=0.01).fit(rows, truth)
        figures[name] = milliseconds(model.predict_proba, rows[:1])
    return figures


def one_row(seed):
    options = {"linear": {}, "mlp": {"epochs": 5}, "trees": {}, "cnn": {"epochs": 1}}
    methods = {f"`{name}`": partial(latency, name, options[name], seed) for name in options}
    return methods | {"scikit-learn": Peer(plain_latency, seed)}


LATENCY = Suite(
    "latency",
    "Start-up and latency",
    """Medians of CPU time for one row of 64 numbers and 10 classes. The command is `ruleout
    predict`, from start to end, and the others are `predict_proba` or ONNX Runtime in a running
    process. The last row only imports pandas and pyarrow, and predicts with
    `LogisticRegression`.""",
    {"one-row": Case("one row", one_row)},
    {
        "command_seconds": "Command, s",
        "array_ms": "Array, ms",
        "frame_ms": "DataFrame, ms",
        "onnx_ms": "ONNX, ms",
    },
)


def answer_questions(address, truth, scratch, n):
    """Yield the milliseconds of each answer, and of one line flushed to the disk beside it."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    state = json.load(opener.open(address + "state"))
    for _ in range(n):
        question = state["question"]
        right = truth[int(question["place"].split()[1]) - 2] in question["classes"]
        body = json.dumps({"turn": state["turn"], "answer": "yes" if right else "no"}).encode()
        request = urllib.request.Request(address + "answer", body)
        request.add_header("Content-Type", "application/json")
        started = time.perf_counter()
        state = json.load(opener.open(request))
        answered = time.perf_counter()
        with scratch.open("ab", buffering=0) as file:
            file.write(body)
            os.fsync(file.fileno())
        yield 1000 * (answered - started), 1000 * (time.perf_counter() - answered)
        time.sleep(0.1)


def review_page(n, seed):
    path, truth = data.folder() / "tables" / "dry_bean.csv", data.table_rows("dry_bean")[1]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ruleout", "review", path, "--drop", "Class"]
        command += ["--classes", ",".join(pd.unique(truth)), "--answers", f"{folder}/answers.csv"]
        command += ["--port", "0", "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as review:
            try:
                address = re.search(r"http://\S+", review.stdout.readline())[0]
                times = list(answer_questions(address, truth, Path(folder, "scratch"), n))
            finally:
                review.terminate()
    (median, flush), (slowest, slowest_flush) = np.median(times, axis=0), np.max(times, axis=0)
    return {
        "median_ms": median,
        "slowest_ms": slowest,
        "flush_ms": flush,
        "slowest_flush_ms": slowest_flush,
    }


REVIEW = Suite(
    "review",
    "Waits on the review page",
    """Milliseconds on the clock from sending an answer to receiving the next question, while the
    model retrains. A bare flush of one line to the disk is the least that it could take. A busier
    disk or processor can push it past 100.""",
    {"answers": single("500 answers on `dry_bean`", review_page, 500)},
    {
        "median_ms": "Median",
        "slowest_ms": "Slowest",
        "flush_ms": "Median flush",
        "slowest_flush_ms": "Slowest flush",
    },
    off_page=("answers",),
    targets={"none over 100 ms": lambda now, old: now["slowest_ms"].max() <= 100},
)

SUITES = [SPEED, SCALE, LATENCY, REVIEW]
