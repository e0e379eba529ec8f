"""Fit and predict a CSV file that is too large to hold, beside pyarrow merely reading it.

    python benchmarks/scale.py rows      # 500,000 and 5,000,000 rows of 50 columns
    python benchmarks/scale.py growth    # more classes, and more columns

The rows are simulated: each class is two Gaussian clouds, and each row rules out one other class.
Each command is a process of its own, timed whole. The files go to the temporary folder, which
needs 7 GB. The results go to benchmarks/results/. Exits 1 if a target is missed.
"""

import argparse
import csv
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

MOST_GB, MOST_RATIO = 3, 11
RESULTS = Path(__file__).parent / "results"
READ = "import sys; from pyarrow import csv; sum(map(len, csv.open_csv(sys.argv[1])))"


def write_rows(path, rows, columns, classes):
    """Write the file, and return each row's true class."""
    centres = np.random.default_rng(0).normal(size=(2 * classes, columns)) * 3.2 / columns**0.5
    rng, truth, writer = np.random.default_rng(1), [], None
    step = 2_500_000 // columns
    for start in range(0, rows, step):
        cloud = rng.integers(2 * classes, size=min(step, rows - start))
        x = (centres[cloud] + rng.normal(size=(len(cloud), columns))).round(4)
        truth.append(cloud % classes)
        wrong = (truth[-1] + rng.integers(1, classes, size=len(cloud))) % classes
        table = pa.table({f"x{at}": x[:, at] for at in range(columns)} | {"not": wrong})
        writer = writer or arrow_csv.CSVWriter(path, table.schema)
        writer.write_table(table)
    writer.close()
    return np.concatenate(truth)


def timed(*words):
    """Seconds on the clock, seconds of CPU, and peak gigabytes."""
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, words)], stdout=sys.stderr)
    _, status, used = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{words} failed")
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - started, used.ru_utime + used.ru_stime, peak / 1e9


def measure(rows, columns, classes, model):
    with tempfile.TemporaryDirectory() as folder:
        data, fitted, out = (Path(folder, name) for name in ("in.csv", "model", "out.csv"))
        truth = write_rows(data, rows, columns, classes)
        fit = "fit", data, "--not", "not", "--model", model, "--out", fitted
        steps = {
            "read": timed("-c", READ, data),
            "fit": timed("-m", "ruleout", *fit),
            "predict": timed("-m", "ruleout", "predict", fitted, data, "--out", out),
        }
        wanted = arrow_csv.ConvertOptions(include_columns=["prediction"])
        predicted = [b[0].to_numpy() for b in arrow_csv.open_csv(out, convert_options=wanted)]
        result = {"rows": rows, "columns": columns, "classes": classes, "model": model}
        result["file_gb"] = round(data.stat().st_size / 1e9, 2)
    result["accuracy"] = round(float(np.mean(np.concatenate(predicted) == truth)), 4)
    for step, (clock, cpu, peak) in steps.items():
        result[f"{step}_seconds"], result[f"{step}_cpu_seconds"] = round(clock, 1), round(cpu, 1)
        result[f"{step}_rows_a_cpu_second"] = round(rows / cpu)
        result[f"{step}_peak_gb"] = round(peak, 2)
    result |= {"cores": os.cpu_count(), "threads": os.environ.get("OMP_NUM_THREADS", "")}
    result |= {"load": round(os.getloadavg()[1], 1), "machine": platform.machine()}
    print(result, flush=True)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["rows", "growth"])
    parser.add_argument("--rows", type=int, help="by default 5,000,000, or 300,000 for growth")
    parser.add_argument("--model", help="by default auto, or linear for growth")
    parser.add_argument("--results", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    if arguments.what == "rows":
        rows, model = arguments.rows or 5_000_000, arguments.model or "auto"
        cases = [(rows // 10, 50, 10), (rows, 50, 10)]
    else:
        rows, model = arguments.rows or 300_000, arguments.model or "linear"
        cases = [(rows, *size) for size in [(50, 10), (50, 3), (50, 100), (10, 10), (250, 10)]]
    results = []
    for case in cases:
        results.append(measure(*case, model))
        with (arguments.results / f"scale_{arguments.what}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(results[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(results)
    if arguments.what == "growth":
        return 0
    tenth, whole = (one["fit_cpu_seconds"] + one["predict_cpu_seconds"] for one in results)
    peak = max(results[1]["fit_peak_gb"], results[1]["predict_peak_gb"])
    print(f"{whole / tenth:.1f} times the CPU time of a tenth (target {MOST_RATIO} at most)")
    print(f"{peak:.2f} GB at the peak (target under {MOST_GB})")
    return int(whole / tenth > MOST_RATIO or peak >= MOST_GB)


if __name__ == "__main__":
    sys.exit(main())
