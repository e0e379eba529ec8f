"""How `saved/0.2.0` was made, with commit c88a877 on PYTHONPATH.

All data is made up. The files stand for what users hold, so they are never made anew.
"""

import contextlib
import inspect
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import test_stored_0_2_0 as stored
import test_surface as surface
from conftest import SAVED, reviewing, run

import ruleout
from ruleout import RuleOutClassifier
from ruleout._cli import COMMANDS

NAMES, POINTS = np.array(stored.CLASSES), stored.POINTS
JSON_LINES = [
    f"clean {stored.TEAM} --model linear --out cleaned.csv",
    "plan labelled.csv --not not --id id --model linear",
    "predict 0.2.0/true.ruleout items.csv --coverage 0.9 --familiarity --out new.csv",
]
rng = np.random.default_rng(0)


def rows(n):
    """Rows whose classes overlap a little."""
    x = rng.uniform(0, 6, n).round(2)
    truth = ((x + rng.normal(0, 0.4, n)) // 2).clip(0, 2).astype(int)
    return pd.DataFrame({"x": x, "shade": rng.choice(["p", "q"], n)}), truth


def voters(x, truth):
    """One is careful, one careless, and one mostly takes b for c."""
    item, by = np.divmod(np.arange(3 * len(x)), 3)
    wrong = rng.random(len(item)) < np.array([0.05, 0.4, 0.05])[by]
    votes = (truth[item] + wrong * rng.integers(1, 3, len(item))) % 3
    votes[(by == 2) & (truth[item] == 1) & (rng.random(len(item)) < 0.7)] = 2
    return ruleout.labels(
        is_=NAMES[votes], by=np.array(["careful", "careless", "swaps"])[by], item=item
    )


def answers(x, truth):
    item, by = np.divmod(np.arange(2 * len(x)), 2)
    suggested = np.where(rng.random(len(x)) < 0.6, truth, rng.integers(3, size=len(x)))[item]
    answer = (suggested == truth[item]) ^ (rng.random(len(item)) < np.array([0.05, 0.3])[by])
    by = np.array(["careful", "careless"])[by]
    return ruleout.labels(suggested=NAMES[suggested], answer=answer, by=by, item=item)


def rules(x, truth):
    fires = {"low": x["x"] < 2.3, "middle": x["x"].between(2, 4.2), "high": x["x"] > 3.9}
    votes = {
        rule: np.where(where & (rng.random(len(x)) < 0.7), name, None)
        for name, (rule, where) in zip(stored.CLASSES, fires.items(), strict=True)
    }
    return ruleout.labels(votes=pd.DataFrame(votes))


def saved(name, model):
    model.save(f"0.2.0/{name}.ruleout")
    return ruleout.load(f"0.2.0/{name}.ruleout")


def with_labellers(label):
    x, truth = rows(300)
    model = saved(label.__name__, RuleOutClassifier("linear").fit(x, label(x, truth)))
    later = stored.later_labels(label.__name__)
    return {
        "labellers": model.labellers_.to_dict("list"),
        "summary": model.summary_,
        "probabilities": model.predict_proba(POINTS),
        "given_labels": model.predict(POINTS, labels=later),
        "posterior": model.predict_proba(POINTS, labels=later),
    }


def with_shortlists(name, n, label):
    x, truth = rows(n)
    model = saved(name, RuleOutClassifier("linear", holdout=0.3).fit(x, label(NAMES[truth])))
    return {
        "probabilities": model.predict_proba(POINTS),
        "familiarity": model.familiarity(POINTS),
        "sets": {level: model.predict_sets(POINTS, level) for level in (0.8, 0.9, 0.95)},
        "estimate": [model.estimate_.low, model.estimate_.value, model.estimate_.high],
    }


def with_texts():
    x, truth = rows(204)
    words, cues = ["my", "the", "why", "is", "so", "late"], ["card", "loan", "app"]
    x["note"] = [" ".join([*rng.choice(words, 4), cues[one]]) for one in truth]
    model = RuleOutClassifier("linear", encoder="none", kinds={"note": "text"})
    model = saved("notes", model.fit(x[4:], ruleout.labels(is_=NAMES[truth[4:]])))
    new = x[:4].copy()
    new.loc[2, "x"], new.loc[3, "note"] = 40, "quux"
    return {
        "rows": new.to_dict("list"),
        "probabilities": model.predict_proba(new),
        "familiarity": model.familiarity(new),
    }


def review(line):
    """Answer truthfully but once. Skip one row, and pick the class of every third."""
    with reviewing(line) as send:
        _, state = send("GET /state")
        for turn in range(24):
            question, body = state["question"], {"turn": state["turn"]}
            x = next(field["text"] for field in question["fields"] if field["name"] == "x")
            truth = str(NAMES[int(float(x) // 2)])
            answer = "yes" if (truth in question["classes"]) != (turn == 7) else "no"
            if turn % 3 == 0:
                status, state = send("POST /pick", body | {"class": truth, "row": "this"})
            else:
                status, state = send(
                    "POST /answer", body | {"answer": "skip" if turn == 5 else answer}
                )
            assert status == 200, state
    return state["counts"]


def documented(name):
    """Whether the manual, or a docstring that it shows, has the attribute."""
    owner, _, member = name.rpartition(".")
    if " " in name or not inspect.isclass(kind := surface.everything().get(owner)):
        return True
    pattern = rf"[.`]{member}\b|members:.*\b{member}\b"
    search = ["git", "grep", "-qE", pattern, "c88a877", "--", ":/docs"]
    return subprocess.call(search, cwd=SAVED) == 0 or bool(re.search(rf"\b{member}:", kind.__doc__))


def added_surface():
    old = json.loads(Path("surface.json").read_text())
    # Only ruleout itself calls the constructors of these.
    results = "Labels losses.Loss papers.Results Cleaned Dataset Evaluation Plan"
    signatures = {
        name: arguments
        for name, arguments in surface.signatures().items()
        if name.removeprefix("ruleout.") not in results.split() and documented(name)
    }
    names = surface.missing(surface.names() + surface.later_names(), old["names"])
    return {
        "names": list(filter(documented, names)),
        "signatures": {n: one for n, one in signatures.items() if one != old["signatures"].get(n)},
        "flags": {
            command: surface.missing(surface.flags(run, command), old["flags"].get(command, []))
            for command in COMMANDS
        },
        "json": {
            line: surface.missing(surface.json_keys(run, line), old["json"].get(line, []))
            for line in [*old["json"], *JSON_LINES]
        },
    }


def write(name, content):
    text = json.dumps(content, indent=1, default=lambda value: value.tolist())
    (SAVED / "0.2.0" / name).write_text(text + "\n")


os.chdir(SAVED)
Path("0.2.0").mkdir()
expected = {
    **{label.__name__: with_labellers(label) for label in (voters, answers, rules)},
    "true": with_shortlists("true", 400, lambda truth: ruleout.labels(is_=truth)),
    "ruled-out": with_shortlists("ruled-out", 1500, ruleout.simulate),
    "notes": with_texts(),
    "counts": review(stored.REVIEW),
}
review("items.csv --classes a,b,c --name agent_2 --answers 0.2.0/two.csv")
with (
    tempfile.TemporaryDirectory() as folder,
    contextlib.chdir(shutil.copytree(SAVED, Path(folder, "saved"))),
):
    team = ruleout.read("items.csv", labels=["0.2.0/one.csv", "0.2.0/two.csv"])
    expected |= {"team": stored.read_team(run), "team_mask": team.y.mask.astype(int)}
    write("expected.json", expected)
    write("surface.json", added_surface())
