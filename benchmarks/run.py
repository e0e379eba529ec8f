"""Run the benchmarks, compare them with the version before, and write docs/results.md.

    python benchmarks/run.py --data DIR                    # the gate
    python benchmarks/run.py --data DIR crowd letter       # suites or cases; `all` is every suite
    python benchmarks/run.py --data DIR --commit c88a877   # the code of another commit
    python benchmarks/run.py crowd                         # only compare what is stored
    python benchmarks/run.py --page                        # only write the page

What the same code has already measured is skipped, so a stopped run goes on where it was. Exits 1
if a case fails or a target is missed. Needs the `encoders` and `onnx` extras; `--peers` also needs
`pip install crowd-kit snorkel cleanlab`.
"""

import argparse
import hashlib
import io
import os
import subprocess
import sys
import tarfile
import traceback
import warnings
from pathlib import Path

# Times are those of one thread. The libraries read these as they load.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np
from suites import cost, data, estimates, gate, learning, logs, report, results
from suites.suite import Peer

import ruleout

ROOT = Path(__file__).parents[1]
SUITES = [*gate.SUITES, *learning.SUITES, *estimates.SUITES, *logs.SUITES, *cost.SUITES]
# Release 0.2.0, commit c88a877, calls itself 0.1.0. It is known by the hash of its source.
VERSIONS = {"ed2c6b2c62fb": "0.2.0"}


def select(names):
    """The (suite, case) pairs that the names stand for, in their order."""
    groups = {"gate": gate.SUITES, "all": SUITES} | {suite.name: [suite] for suite in SUITES}
    cases = {case: [(suite, case)] for suite in SUITES for case in suite.cases}
    for name, suites in groups.items():
        cases[name] = [(suite, case) for suite in suites for case in suite.cases]
    if unknown := [name for name in names if name not in cases]:
        sys.exit(f"No suite or case is called {unknown[0]!r}. --list shows them.")
    return [pair for name in names for pair in cases[name]]


def unpack(commit):
    """The folder with a commit's `src`, in the cache."""
    tree = subprocess.check_output(["git", "rev-parse", f"{commit}:src"], cwd=ROOT, text=True)
    folder = data.cache_folder() / tree.strip()
    if not folder.exists():
        content = subprocess.check_output(["git", "archive", folder.name], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            archive.extractall(part := folder.with_suffix(".part"), filter="data")
        part.rename(folder)
    return folder.resolve()


def hash_source():
    files = sorted(Path(ruleout.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def load_libraries():
    """Fit something tiny, so that imports are no part of a timed fit."""
    for model, options in {"mlp": {"epochs": 1}, "trees": {}, "graph": {}}.items():
        ruleout.RuleOutClassifier(model, **options).fit(np.eye(90, 3), np.arange(90) % 3)


def run(cases, version, source, seeds, with_peers):
    """Measure what isn't measured yet. Return whether all went well."""
    passed = True
    load_libraries()
    for suite, case in cases:
        for seed in range(seeds or suite.cases[case].seeds):
            for method, measure in suite.cases[case].methods(seed).items():
                key = {"case": case, "method": method, "seed": seed}
                rows = results.read(suite, version)
                sources = set(rows["source"][(rows[list(key)] == list(key.values())).all(axis=1)])
                if source in sources or (isinstance(measure, Peer) and (sources or not with_peers)):
                    continue
                try:
                    figures = measure()
                except Exception:  # The other cases still run.
                    print(f"{case}, {method}, seed {seed} failed:\n{traceback.format_exc()}")
                    passed = False
                    continue
                facts = {"source": source, "machine": results.machine()}
                results.add(suite, version, key | facts | figures)
                shown = ", ".join(f"{name} {value:.2f}" for name, value in figures.items())
                print(f"{case}, {method}, seed {seed}: {shown}", flush=True)
    return passed


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="SUITE or CASE", help="by default, the gate")
    parser.add_argument("--data", type=Path, help="the data's folder; without it, nothing is run")
    parser.add_argument("--commit", help="measure this commit, and not the installed code")
    parser.add_argument("--seeds", type=int, help="by default, each case's own number")
    parser.add_argument("--peers", action="store_true", help="also run the methods compared with")
    parser.add_argument("--page", action="store_true", help="write docs/results.md")
    parser.add_argument("--list", action="store_true", help="list the suites and their cases")
    arguments = parser.parse_intermixed_args()
    if arguments.list:
        print(*(f"{suite.name}: {' '.join(suite.cases)}" for suite in SUITES), sep="\n")
        return 0
    cases = select(arguments.names or ["gate"])
    if arguments.commit:
        folder = unpack(arguments.commit)
        if folder not in Path(ruleout.__file__).resolve().parents:
            paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
            return subprocess.call(
                [sys.executable, *sys.argv], env=os.environ | {"PYTHONPATH": paths}
            )
    source, passed = hash_source(), True
    version = VERSIONS.get(source, ruleout.__version__)
    if arguments.data:
        os.environ["RULEOUT_BENCHMARK_DATA"] = str(arguments.data)
        with warnings.catch_warnings(action="ignore"):
            passed = run(cases, version, source, arguments.seeds, arguments.peers)
    if arguments.page:
        (ROOT / "docs" / "results.md").write_text(report.page(SUITES), encoding="utf-8")
    if arguments.data or not arguments.page:
        passed &= report.compare(cases, version, source)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
