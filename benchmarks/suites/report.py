"""The results page, and the comparison of two versions that a run ends with."""

import textwrap

import pandas as pd

from suites import results

BASELINE = "0.2.0"
# In points of accuracy: what a change may lose on average, and on any one figure.
MEAN_LOSS, WORST_LOSS = 0.2, 0.7
MARKS = "¹²³⁴⁵⁶⁷⁸⁹"
INTRODUCTION = """# Results

<!-- Written by `python benchmarks/run.py --page`. The words are in benchmarks/suites. -->

`python benchmarks/run.py --data DIR SUITE` measures a table again. Below each stand its suite, the
version of ruleout, and the seeds that it averages; one seed can be off by a point or so. Times are
for one thread of a busy machine, without imports or the embedding of texts unless stated.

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


def provenance(rows, timed):
    """The version, the seeds and, for times, the processor of one line's figures."""
    seeds = rows["seed"].nunique()
    facts = [*rows["version"].unique(), *(rows["machine"].unique() if timed else [])]
    return ", ".join([*facts, f"{seeds} seed{'s' if seeds > 1 else ''}"])


def by_method(suite, figures, marks):
    """A line for each method: its first figure in each case, then each figure's mean."""
    measured = figures.index.unique("case")
    titles = {name: case.title for name, case in suite.cases.items() if name in measured}
    wide = {name: figures[name].unstack("case").reindex(marks.index) for name in figures}
    means = pd.DataFrame({name: table.mean(axis=1, skipna=False) for name, table in wide.items()})
    first = figures.columns[0]
    table = wide[first][list(titles)].rename(columns=titles)
    table = table.join(means.rename(columns={first: "Mean"}))
    return table.set_axis(table.index + marks).reset_index(names=first)


def by_case(suite, figures, marks):
    """A line for each case and method."""
    table = figures.reset_index(names=["Case", "Method"])
    titles = {name: case.title for name, case in suite.cases.items()}
    table["Case"] = table["Case"].map(titles).mask(table["Case"].duplicated(), "")
    if table["Method"].nunique() == 1:
        table = table.drop(columns="Method")
    table["Method" if "Method" in table else "Case"] += marks[figures.index].to_numpy()
    return table


def table_and_note(suite, rows):
    """A suite's table, and how it was measured. A mark sets apart the lines that differ in that."""
    figures = results.average(suite, rows).reindex(columns=list(suite.figures)).astype(float)
    figures = figures.dropna(axis=1, how="all").rename(columns=suite.figures)
    timed = any(figure.endswith(("seconds", "_ms")) for figure in suite.figures)
    lines = rows.groupby("method" if suite.across else results.KEY, sort=False)
    facts = lines[["version", "machine", "seed"]].apply(provenance, timed)
    marks = dict(zip(facts.unique(), ["", *MARKS], strict=False))
    table = (by_method if suite.across else by_case)(suite, figures, facts.map(marks))
    note = " ".join(f"{mark}{fact}." for fact, mark in marks.items())
    return markdown(table), paragraph(f"`{suite.name}`: {note}")


def paragraph(text):
    return textwrap.fill(" ".join(text.split()), 100, break_on_hyphens=False)


def page(suites):
    parts, others = [INTRODUCTION.strip()], []
    for suite in suites:
        rows = results.latest(suite)
        if len(shown := rows[~rows["case"].isin(suite.off_page)]):
            parts += [f"## {suite.title}", paragraph(suite.text), *table_and_note(suite, shown)]
        elif len(rows):
            others.append(f"`{suite.name}` ({suite.title.lower()})")
    more = "`benchmarks/results` has every figure by seed, and further cases"
    more += f" and suites: {', '.join(others)}." if others else "."
    return "\n\n".join([*parts, "## More", paragraph(more)]) + "\n"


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
