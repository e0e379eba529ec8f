"""The results page, and the comparison of two versions that a run ends with."""

import textwrap

import pandas as pd

from suites import results

BASELINE = "0.2.0"
# In points of accuracy: what a change may lose on average, and on any one figure.
MEAN_LOSS, WORST_LOSS = 0.2, 0.7
INTRODUCTION = """# Results

<!-- Written by `python benchmarks/run.py --page`. The words are in benchmarks/suites. -->

`python benchmarks/run.py --data DIR SUITE` measures a section of this page, and `--help` says more.
Each table names the version of ruleout that it was measured with. Figures are means over the seeds,
and one seed can be off by a point or so. Times are for one thread of a busy machine, and leave out
imports and the embedding of texts unless stated.

The *calibration gap* is the mean distance, in points, between confidence and accuracy in ten
equally full bins; lower is better. The papers' experiments have [their own page](paper-results.md).
"""


def number(value):
    if pd.isna(value):
        return ""
    if abs(value) > 100:
        return f"{value:,.0f}"
    return f"{value:.2f}" if 0 < abs(value) < 1 else f"{value:.1f}"


def markdown(table):
    """A table whose float columns are rounded and set to the right."""
    figures = table.select_dtypes(float).columns
    cells = table.assign(**{name: table[name].map(number) for name in figures})
    rule = ["--:" if name in figures else "---" for name in table]
    lines = [table.columns, rule, *cells.to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def provenance(rows, keys, timed):
    """The version, the seeds and, for times, the processor of each group of rows."""
    groups = rows.groupby(keys, sort=False)
    facts = {"Version": "version", "Processor": "machine"} if timed else {"Version": "version"}
    table = groups[list(facts.values())].agg(lambda names: ", ".join(names.unique()))
    return table.set_axis(list(facts), axis=1).assign(Seeds=groups["seed"].nunique().astype(str))


def tables(suite, rows):
    """A suite's tables. What all their rows share is said once, below them."""
    figures = results.average(suite, rows).reindex(columns=list(suite.figures)).astype(float)
    figures = figures.dropna(axis=1, how="all").rename(columns=suite.figures)
    titles = {name: case.title for name, case in suite.cases.items()}
    timed = any(figure.endswith(("seconds", "_ms")) for figure in suite.figures)
    facts = provenance(rows, "method" if suite.across else results.KEY, timed)
    shared = facts.columns[facts.nunique() == 1]
    note = " ".join(f"{name}: {facts[name].iloc[0]}." for name in shared)
    facts = facts.drop(columns=shared)
    if suite.across:
        parts = []
        for heading, values in figures.items():
            table = values.unstack("case").reindex(facts.index, columns=list(titles))
            table = table.dropna(how="all")
            table = table.rename(columns=titles).assign(Mean=table.mean(axis=1, skipna=False))
            parts.append(table.join(facts).reset_index(names=heading))
    else:
        table = figures.join(facts).reset_index(names=["Case", "Method"])
        table["Case"] = table["Case"].map(titles).mask(table["Case"].duplicated(), "")
        parts = [table.drop(columns="Method") if table["Method"].nunique() == 1 else table]
    return [*map(markdown, parts), f"Suite: `{suite.name}`. {note}".strip()]


def page(suites):
    parts = [INTRODUCTION.strip()]
    for suite in suites:
        if len(rows := results.latest(suite)):
            text = textwrap.fill(" ".join(suite.text.split()), 100, break_on_hyphens=False)
            parts += [f"## {suite.title}", text, *tables(suite, rows)]
    return "\n\n".join(parts) + "\n"


def side_by_side(suite, now, old):
    """Each figure beside the baseline's, over the seeds that both have, where they have any."""
    key = [*results.KEY, "seed"]
    paired = now.merge(old[key], on=key)
    unpaired = now[~now.set_index(results.KEY).index.isin(paired.set_index(results.KEY).index)]
    sides = {"old": old.merge(now[key], on=key), "now": pd.concat([paired, unpaired])}
    figures = list(dict.fromkeys([*suite.figures, *suite.accuracies]))
    now, old = (results.average(suite, sides[side]) for side in ("now", "old"))
    return now.reindex(columns=figures), old.reindex(now.index, columns=figures)


def compare(cases, version, source):
    """Print this code's figures beside the baseline's, and the targets. Return if all are met."""
    verdicts, changes = {}, {}
    for suite in {suite.name: suite for suite, _ in cases}.values():
        measured, old = results.read(suite, version), results.latest(suite, until=BASELINE)
        chosen = measured["case"].isin([case for owner, case in cases if owner is suite])
        if not chosen.any():
            continue
        if version == BASELINE:
            print(f"\n{results.average(suite, measured[chosen]).round(1).to_string()}")
            continue
        now, before = side_by_side(suite, measured[chosen], old)
        table = before.map(number) + " → " + now.map(number)
        print(f"\n{suite.name}: {BASELINE} → {version}\n{table.replace(' → ', '').to_string()}")
        ours = measured[chosen & (measured["method"] == "ruleout")]
        if len(stale := ours["case"][ours["source"] != source].unique()):
            print("Measured on other code than this:", *stale)
        theirs = old.merge(measured[chosen][results.KEY].drop_duplicates())
        if others := set(theirs["machine"]) - set(measured["machine"]):
            print(f"Some times of {BASELINE} are from another processor:", ", ".join(others))
        gains = (now - before)[list(suite.accuracies)].stack().dropna()
        changes |= {
            (case, name): gain for (case, how, name), gain in gains.items() if how == "ruleout"
        }
        for name, is_met in suite.targets.items():
            try:
                met = is_met(results.average(suite, measured), results.average(suite, old))
                verdicts[f"{suite.name}: {name}"] = "met" if met else "MISSED"
            except KeyError:
                verdicts[f"{suite.name}: {name}"] = "not measured"
    if changes:
        mean = sum(changes.values()) / len(changes)
        verdicts[f"accuracy changes by {mean:+.2f} on average"] = (
            "met" if mean >= -MEAN_LOSS else "MISSED"
        )
        for (case, name), gain in changes.items():
            if gain < -WORST_LOSS:
                verdicts[f"{case}: {name} falls by {-gain:.1f}"] = "MISSED"
    print("", *(f"{verdict:>12}  {name}" for name, verdict in verdicts.items()), sep="\n")
    return "MISSED" not in verdicts.values()
