"""The measured figures, in `results/VERSION/SUITE.csv`: a line for each case, method and seed."""

import platform
import re
from pathlib import Path

import pandas as pd
from packaging.version import Version

FOLDER = Path(__file__).parents[1] / "results"
KEY = ["case", "method"]
# `source` is a hash of the code that was measured.
FACTS = [*KEY, "seed", "source", "machine"]


def versions():
    """The versions that have results, the oldest first."""
    return sorted((path.name for path in FOLDER.glob("[0-9]*")), key=Version)


def read(suite, version):
    file = FOLDER / version / f"{suite.name}.csv"
    if not file.exists():
        return pd.DataFrame(columns=FACTS)
    return pd.read_csv(file, dtype={"case": str, "method": str, "source": str})


def add(suite, version, row):
    """Store a row. It replaces what other code of this version measured of its case and method."""
    rows = read(suite, version)
    same_work = (rows["case"] == row["case"]) & (rows["method"] == row["method"])
    rows = rows[~same_work | (rows["source"] == row["source"])]
    file = FOLDER / version / f"{suite.name}.csv"
    file.parent.mkdir(exist_ok=True)
    rows = pd.DataFrame([*rows.to_dict("records"), row])
    rows.round(3).to_csv(part := file.with_suffix(".part"), index=False, lineterminator="\n")
    part.replace(file)


def latest(suite, until=None):
    """Each case's and method's rows from the newest version that has any, up to `until`."""
    rows = [
        row | {"version": version}
        for version in versions()
        if until is None or Version(version) <= Version(until)
        for row in read(suite, version).to_dict("records")
    ]
    rows = pd.DataFrame(rows) if rows else pd.DataFrame(columns=[*FACTS, "version"])
    rows = rows[rows["version"] == rows.groupby(KEY)["version"].transform("last")]
    # In the order of the cases, with ruleout before its peers.
    rows = rows.sort_values("method", key=lambda methods: methods != "ruleout", kind="stable")
    places = {case: place for place, case in enumerate(suite.cases)}
    return rows.sort_values("case", key=lambda cases: cases.map(places), kind="stable")


def average(suite, rows):
    """The figures by case and method, over the seeds."""
    figures = rows.columns.difference([*FACTS, "version"], sort=False)
    return rows.groupby(KEY, sort=False)[list(figures)].agg(suite.average)


def machine():
    """The processor's name and family, as a cloud may give slow and quick ones the same name."""
    if not (info := Path("/proc/cpuinfo")).exists():
        return platform.processor()
    facts = dict(re.findall(r"(model name|cpu family)\s*: (.*)", info.read_text()))
    name = re.sub(r"\(\w+\)| Processor", "", facts.get("model name", platform.machine()))
    return f"{name} (family {facts['cpu family']})" if "cpu family" in facts else name
