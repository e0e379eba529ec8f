"""Run a benchmark's cases over seeds, keep each result, and put their means in the manual."""

import argparse
import re
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]
KEY = ["case", "method", "seed"]


@dataclass
class Runs:
    """A benchmark.

    Attributes:
        name: Of its results file. Its table follows `<!-- NAME -->` on its `page` of the manual.
        cases: For each, a function of the data's folder and a seed, and how many seeds. The
            function gives, for each method, a function that returns figures by name.
        columns: The headings of the figures that the table shows.
        targets: Tells from the means, by case and method, whether each target is met.
    """

    name: str
    page: str
    cases: dict
    columns: dict
    targets: Callable

    @property
    def file(self):
        return ROOT / "benchmarks" / "results" / f"{self.name}.csv"

    def results(self):
        return pd.read_csv(self.file) if self.file.exists() else pd.DataFrame(columns=KEY)

    def run(self, case, folder):
        methods_of, seeds = self.cases[case]
        for seed in range(seeds):
            for method, measure in methods_of(folder, seed).items():
                if (case, method, seed) in self.results().set_index(KEY).index:
                    continue
                started = time.process_time()
                with warnings.catch_warnings(action="ignore"):
                    found = measure()
                found.setdefault("seconds", time.process_time() - started)
                row = pd.DataFrame([{"case": case, "method": method, "seed": seed, **found}])
                print(row.round(3).to_string(index=False, header=False), flush=True)
                rows = pd.concat([self.results(), row]) if self.file.exists() else row
                rows.round(4).to_csv(self.file, index=False)

    def table(self, mean):
        shown = mean.reindex(columns=list(self.columns)).dropna(how="all")
        lines = [["Case", "Method", *self.columns.values()]]
        lines.append(["---", "---", *["--:"] * len(self.columns)])
        for (case, method), row in shown.iterrows():
            lines.append([case, method, *("" if pd.isna(one) else f"{one:.1f}" for one in row)])
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def main(self, description):
        parser = argparse.ArgumentParser(description=description.splitlines()[0])
        parser.add_argument("cases", nargs="*", help=f"of {', '.join(self.cases)}; by default all")
        parser.add_argument("--data", type=Path, help="the folder of the data sets")
        parser.add_argument("--page", action="store_true", help="only write the table")
        arguments = parser.parse_args()
        for case in [] if arguments.page else arguments.cases or self.cases:
            self.run(case, arguments.data)
        mean = self.results().drop(columns="seed").groupby(KEY[:2], sort=False).mean()
        print(mean.round(2).to_string())
        if arguments.page:
            page, mark = ROOT / "docs" / self.page, f"<!-- {self.name} -->\n\n"
            page.write_text(re.sub(rf"{mark}(\|.*\n)*", mark + self.table(mean), page.read_text()))
        if left := self.cases.keys() - set(mean.index.get_level_values("case")):
            print("Not run:", *left)
            return 1
        missed = [name for name, met in self.targets(mean).items() if not met]
        print("Missed:" if missed else "Every target is met.", *missed, sep="\n")
        return 1 if missed else 0
