"""The Python and shell examples in the README and the manual run as they stand."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ruleout
from ruleout._cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?ms)(?<!<!-- not run -->\n)^```(python|sh)\n(.*?)^```")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEAMS = np.array(["billing", "sales", "support"])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The files that the manual speaks of. A row's true class is its size over 10."""
    folder, rng = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)

    def write(name, columns, n=50):
        truth = rng.integers(3, size=n)
        wrong, suggested = TEAMS[(truth + rng.integers(1, 3, n)) % 3], rng.choice(TEAMS, n)
        table = {
            "size": (10 * truth + rng.uniform(3, 7, n)).round(3),
            "soil": rng.choice(["clay", "peat"], n),
            "wrong": wrong,
            "not": wrong,
            "team": TEAMS[truth],
            "suggested": suggested,
            "answer": np.where(suggested == TEAMS[truth], "yes", "no"),
        }
        pd.DataFrame(table)[["size", "soil", *columns]].to_csv(folder / name, index=False)

    for name in ("tickets.csv", "plants.csv"):
        write(name, ["wrong"])
    for name in ("train.csv", "new.csv", "data.csv"):
        write(name, ["not"])
    write("rows.csv", ["not"], 400)
    write("test.csv", ["team"])
    write("answers.csv", ["suggested", "answer"])
    write("items.csv", ["suggested", "answer"])
    items = pd.read_csv(folder / "items.csv").assign(ticket=[f"T-{at}" for at in range(50)])
    items[["ticket", "size", "soil"]].to_csv(folder / "items.csv", index=False)
    log = items.rename(columns={"suggested": "team", "answer": "verdict"})
    log = log.assign(agent=rng.choice(["agent_1", "agent_2"], 50))
    log[["ticket", "agent", "team", "verdict"]].to_csv(folder / "log.csv", index=False)
    (folder / "costs.csv").write_text("class,cost\nbilling,10\nsales,1\nsupport,1\n")
    (folder / "intents.txt").write_text("\n".join(TEAMS))
    model = ruleout.RuleOutClassifier("linear").fit(ruleout.read(folder / "train.csv", not_="not"))
    for name in ("old", "new"):
        model.save(folder / f"{name}.ruleout")
    return folder


def answer(path):
    """Fill in a sheet of questions, as its reader would."""
    sheet = pd.read_csv(path, dtype={"answer": object})
    right = sheet["suggested"] == TEAMS[(sheet["size"] // 10).astype(int)]
    sheet["answer"] = right.map({True: "yes", False: "no"}).where(sheet["suggested"].notna())
    sheet.to_csv(path, index=False)


def run_shell(block):
    for line in block.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["ruleout"]:  # The other lines install it, or run these tests.
            assert main(words[1:]) == 0, line
            if words[1] == "ask":
                answer(words[words.index("--out") + 1])


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "files"))
    names = {}
    for number, (language, block) in enumerate(BLOCK.findall(page.read_text()), 1):
        if language == "sh":
            run_shell(block)
        else:
            exec(compile(block, f"{page.name}, example {number}", "exec"), names)


def test_the_readme_links_to_pages_that_exist():
    links = re.findall(r"\]\(([^)#]+)", PAGES[0].read_text())
    assert links
    assert [link for link in links if not (ROOT / link).is_file()] == []
