"""Write the tables and pictures of docs/paper-results.md from what `papers_run.py` measured.

    python benchmarks/papers_page.py

It fills the page between each `<!-- NAME -->` and the next `<!-- end -->`.
"""

import itertools
import json
import re
from pathlib import Path

import pandas as pd
from papers_run import (
    OTHER_ARITHMETIC,
    RESULTS,
    SPEED_CASES,
    column_protocol,
    has_tried,
    read_trials,
    settings_due,
    tuning_cell_of,
)

from ruleout.papers import _bounds, _figures, _results
from ruleout.papers._experiments import CELL, TABLES, Cell
from ruleout.papers._results import is_far, markdown

PAGE = Path(__file__).parents[1] / "docs" / "paper-results.md"

UNBIASED = ["mae", "mse", "gce", "phuber", "cce"]
DECOMPOSED = ["ga", "nn", "free", "pc", "forward"]
FENG = "table.str.startswith('feng')"
UNIFORM, BIASED = "table == 'gao2021-table1'", "table == 'gao2021-table4'"


def beat(better, worse):
    return "loss", list(itertools.product(better, worse))


def descending(*labels):
    return "labels", list(itertools.pairwise(labels))


# A claim has its cells, the field that it varies, and pairs of values whose first should lead.
FENG_CLAIMS = {
    "EXP and LOG beat the unbiased risks": (FENG, *beat(["exp", "log"], UNBIASED)),
    "EXP and LOG beat Forward": (FENG, *beat(["exp", "log"], ["forward"])),
    "Bounded losses beat the unbounded CCE": (FENG, *beat(UNBIASED[:-1], ["cce"])),
    "The losses on whole sets beat those that decompose": (
        f"{FENG} and labels != 'size=1'",
        *beat(["exp", "log", *UNBIASED], DECOMPOSED),
    ),
    "Accuracy rises with set size": (FENG, *descending(*(f"size={8 - s}" for s in range(8)))),
}
GAO_CLAIMS = {
    "L-W and L-UW beat PC, GA and NN": (UNIFORM, *beat(["l-w", "l-uw"], ["pc", "ga", "nn"])),
    "L-W and L-UW beat Forward": (UNIFORM, *beat(["l-w", "l-uw"], ["forward"])),
    "L-W beats L-UW": (UNIFORM, *beat(["l-w"], ["l-uw"])),
    "On biased labels, L-W and L-UW beat PC and Forward": (
        BIASED,
        *beat(["l-w", "l-uw"], ["pc", "forward"]),
    ),
    "Accuracy falls with bias": (
        f"{UNIFORM} or {BIASED}",
        *descending("uniform", "set3", "set2", "set1"),
    ),
}
CLAIMS = {"Feng et al.": FENG_CLAIMS, "Gao and Zhang": GAO_CLAIMS}

# The first query that a far cell matches gives its cause.
CAUSES = {
    f"{BIASED} and loss == 'ga' and gap < 0": (
        "`ga` in Table 4, low",
        "It counts the labels' `shares`, which bias makes unequal. With equal ones, linear `ga` on "
        "Fashion gains 18 to 45 points and beats `l-w` on sets 1 and 2. So no claim compares it "
        "with other losses.",
    ),
    BIASED: (
        "The rest of Table 4",
        "The matrices aren't published, and the result turns on them: by how the wrong classes are "
        "split, linear `forward` on Fashion's set 3 gets 64 to 82. The paper's `forward` on "
        "Fashion is the same for sets 1 and 2, so its set 2 may not be what it describes.",
    ),
    "dataset == 'control' and gap > 0": (
        "Control, high",
        "Ours is standardised. Unscaled, `log` and `cce` are near the paper's, and `exp` and `mae` "
        "fall to about 60 ± 21.",
    ),
    "dataset == 'yeast' and loss == 'ga' and gap < 0": (
        "`ga` on Yeast",
        "`ga` ascends while a class's estimated risk is negative, as a rare class's mostly is. "
        "With equal `shares`, `ga before` gets 21.8 ± 2.3.",
    ),
    "dataset in ('yeast', 'dermatology') and gap < 0": (
        "Yeast and Dermatology, low",
        "They have 149 and 37 test rows, and the paper gives no splits. With true labels, logistic "
        "regression scores 55.6 and 97.3 on ours.",
    ),
    "table == 'feng2020-table7' and loss == 'exp' and gap < 0": (
        "`exp` in Table 7",
        "A run can stall: at size 4, two trials of three stay near 80, and one reaches 85.5.",
    ),
    "table == 'feng2020-table7' and labels >= 'size=3' and decompose == 'after' and loss == 'ga'": (
        "`ga after` in Table 7, low",
        "The paper's deviations are 3 to 5 there, as if four trials were its `ga before` and one "
        "were like ours. No run tests that.",
    ),
    "dataset == 'kmnist' and model == 'mlp' and loss == 'phuber' and gap < 0": (
        "`phuber` with KMNIST's MLP, low",
        "Our grid stops at a decay of 0.001. On random sizes, 0.01 gives 78.6.",
    ),
    "unfair": ("Low cells with ‡", "They haven't tried all of their column's settings."),
    "dataset == '20news' and model == 'mlp' and gap < 0": (
        "20 Newsgroups' MLP, low",
        "Each picked the lowest rate of our grid, and the paper's goes lower.",
    ),
    "dataset == 'texture' and gap < 0": (
        "Texture, low",
        "Not traced. They had all 36 settings, and unscaled features don't close the gap.",
    ),
    "table == 'feng2020-table6' and loss in ('free', 'pc') and gap < 0": (
        "`free` and `pc` in Table 6, low",
        "More settings hardly help: at size 1, all 36 give `free` 53.9 and `pc` 51.8, by true "
        "labels. Equal `shares` add 0.2 to `free`.",
    ),
    "dataset == '20news' and gap > 0": (
        "20 Newsgroups, high",
        "The paper doesn't say how it made its features. Ours read whole posts; without their "
        "headers, linear `log` is within a point of the paper's.",
    ),
    f"{UNIFORM} and loss in ('ga', 'nn')": (
        "`ga` and `nn` in Table 1",
        "With equal `shares`, they come within 0.4 points.",
    ),
    "table == 'feng2020-table6' and loss == 'ga' and gap > 0": (
        "`ga after` in Table 6, high",
        "The paper's is within 0.05 of its `ga before` at every size, as if both were one run.",
    ),
}


def table_of(experiment, trials):
    """A row for each cell that has run, as the paper's validation labels pick.

    A `narrow` cell didn't try every setting that it is due. It is `unfair` to its method if
    it is also far below the paper's.
    """
    by_truth = experiment.pick_by == "truth"
    accuracy = "accuracy" if by_truth else "accuracy_by_ruled_out"
    ours = trials.groupby(CELL, as_index=False).agg(
        mean=(accuracy, "mean"),
        std=(accuracy, "std"),
        trials=(accuracy, "size"),
        **{name: (name, "first") for name in ("grid", "device", "note")},
    )
    table = _results.beside_published(experiment, ours.round(2))
    cells = [Cell(*values) for values in table[CELL].to_numpy()]
    due = [settings_due(experiment.table, cell, trials) for cell in cells]
    table["inherits"] = [tuning_cell_of(cell) != cell for cell in cells]
    table["gap"] = table["mean"] - table["published_mean"]
    table["narrow"] = [not has_tried(*pair) for pair in zip(table["grid"], due, strict=True)]
    table["unfair"] = table["narrow"] & is_far(table) & (table["gap"] < 0)
    return table


def pairs_of(cells, field, values):
    """A row for each two cells that differ in the field alone, and have one pair of its values."""
    varied = {"loss", "decompose"} if field == "loss" else {field}
    pairs = cells.merge(cells, on=[name for name in CELL if name not in varied])
    return pairs.merge(pd.DataFrame(values, columns=[f"{field}_x", f"{field}_y"]))


def verdict(pairs):
    """Pairs with an unfair cell are open. A verdict stands only if they can't change it."""
    is_open = pairs["unfair_x"] | pairs["unfair_y"]
    won = ((pairs["mean_x"] > pairs["mean_y"]) & ~is_open).sum()
    worst, best = (
        "yes" if count >= 0.75 * len(pairs) else "partly" if count >= 0.5 * len(pairs) else "no"
        for count in (won, won + is_open.sum())
    )
    theirs = (pairs["published_mean_x"] > pairs["published_mean_y"]).sum()
    text = f"**{worst if worst == best else 'undecided'}**: {won} ({theirs}) of {len(pairs)}"
    text += f", {is_open.sum()} open" if is_open.any() else ""
    return f"{text}, by {(pairs['mean_x'] - pairs['mean_y']).median():+.1f}"


def claims(cells):
    tables = []
    for paper, its_claims in CLAIMS.items():
        rows = []
        for claim, (query, field, values) in its_claims.items():
            pairs = pairs_of(cells.query(query), field, values)
            rows.append([claim, *(verdict(pairs[pairs["model"] == m]) for m in ("linear", "mlp"))])
        tables.append(markdown([paper, "linear", "MLP"], rows))
    return "\n\n".join(tables)


def causes(cells):
    rows, far = [], cells[is_far(cells)]
    for query, (name, cause) in CAUSES.items():
        if len(matched := far.query(query)):
            rows.append([name, len(matched), cause])
            far = far.drop(matched.index)
    rows.sort(key=lambda row: -row[1])
    for name, rest in (("high", far[far["gap"] > 0]), ("low", far[far["gap"] < 0])):
        counts = rest.groupby(["table", "dataset"]).size().sort_values(ascending=False)
        places = (f"{n} on {dataset} in `{table}`" for (table, dataset), n in counts.items())
        rows.append([f"Others, {name}", len(rest), f"Not traced: {', '.join(places)}."])
    return markdown(["cells", "far", "cause"], rows)


def coverage(tables):
    rows = []
    for name, table in tables.items():
        far = table.loc[is_far(table), "gap"]
        counts = [len(table) - len(far), (far > 0).sum(), (far < 0).sum()]
        rows.append([f"`{name}`", *counts, len(TABLES[name].cells) - len(table)])
    return markdown(["table", "near", "far above", "far below", "not run"], rows)


def side_by_side(table):
    marks = table["narrow"].map({True: "‡", False: ""})
    marks += table["device"].isin(OTHER_ARITHMETIC).map({True: "†", False: ""})
    notes = table["note"].map(lambda note: note and f", {note}")
    texts = [text.replace(" ± ", "±") for text in _results.cell_texts(table)]
    return _results.comparison(table, list(texts + marks + notes))


def with_grids(cells):
    """One model's cells, above the settings that each data set's columns searched."""
    # Methods that ran in under half of the columns get a table of their own.
    ran = cells.groupby(["loss", "decompose"], dropna=False)["mean"].transform("size")
    tables = [side_by_side(part) for _, part in cells.groupby(ran < ran.max() / 2, sort=False)]
    columns = cells.groupby(["table", "dataset", "model"], sort=False)["inherits"].all()
    datasets_by_grid = {}
    for column, inherits in columns.items():
        grid = _results.grid_text(column_protocol(*column))
        grid = "as picked on KMNIST's random sizes" if inherits else grid
        datasets_by_grid.setdefault(grid, []).append(column[1])
    grids = [f"- {', '.join(names)}: {grid}" for grid, names in datasets_by_grid.items()]
    return "\n\n".join(filter(None, [f"`{cells['model'].iloc[0]}`:", *tables, "\n".join(grids)]))


def section(experiment, table):
    """The cells, the win counts and the figures."""
    if experiment.table.startswith("feng"):
        parts = [with_grids(cells) for _, cells in table.groupby("model", sort=False)]
    else:
        parts = [side_by_side(table)]
    if len(wins := _results.count_wins(table)):
        parts += ["Wins/losses, with the paper's in brackets:", _results.wins_text(wins)]
    curves = pd.read_parquet(RESULTS / "curves.parquet").merge(table[CELL])
    curves = curves[curves["epochs"] == experiment.epochs]
    for plot in experiment.plots:
        if _figures.draw(curves, table, plot, PAGE.parent / "pictures" / f"{plot.name}.png"):
            parts.append(f"![{plot.measure.replace('_', ' ')} by epoch](pictures/{plot.name}.png)")
    return "\n\n".join(parts)


def bounds():
    table = pd.read_csv(RESULTS / "bounds.csv")
    _figures.draw_bounds(table, PAGE.parent / "pictures" / "bounds.png")
    return (
        f"![Test risk and the bounds, by rows](pictures/bounds.png)\n\n{_bounds.bounds_text(table)}"
    )


def speed():
    """Each model's quickest plain epoch stands for all its cases, so no hiccup flatters one."""
    record = json.loads((RESULTS / "speed.json").read_text())
    cases = pd.DataFrame(record["cases"].values(), index=list(record["cases"]))
    models, runs, *_ = map(list, zip(*map(SPEED_CASES.get, cases.index), strict=True))
    epochs = cases["epochs"] * runs
    plain = (cases["plain_seconds"] / epochs).groupby(models).transform("min") * epochs
    cases["plain_seconds"] = plain.round(1)
    cases.insert(3, "speedup", (plain / cases["command_seconds"]).round(1))
    header = ["", "epochs", "command (s)", "plain loop (s)", "speed-up", "peak (GB)"]
    machine = f"{record['processor']}, torch {record['torch']}. Threads: {record['threads']}."
    return f"{markdown(header, cases.itertuples())}\n\n{machine}"


def main():
    trials = read_trials()
    tables = {name: table_of(experiment, trials) for name, experiment in TABLES.items()}
    cells = pd.concat(tables.values(), ignore_index=True)
    blocks = {name: section(TABLES[name], table) for name, table in tables.items()}
    blocks |= {"claims": claims(cells), "causes": causes(cells), "coverage": coverage(tables)}
    blocks |= {"bounds": bounds(), "speed": speed()}
    page = re.sub(
        r"(?s)<!-- ([\w-]+) -->.*?<!-- end -->",
        lambda match: f"<!-- {match[1]} -->\n\n{blocks[match[1]]}\n\n<!-- end -->",
        PAGE.read_text(encoding="utf-8"),
    )
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
