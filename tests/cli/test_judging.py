import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.ids, self.links, self.text = set(), [], [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.ids += [value for name, value in attributes if name == "id"]
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def blurred(ruleout, plants):
    """Rows on which the model is often unsure, and sometimes wrong."""
    rng = np.random.default_rng(0)
    frame = plants.frame.assign(size=plants.frame["size"] + rng.normal(0, 4, 300))
    frame.to_csv("new.csv", index=False)
    return "new.csv"


def test_abstaining_keeps_the_rows_and_the_accuracy_that_evaluate_shows(ruleout, plants, blurred):
    found = ruleout("evaluate", plants.model, blurred, "--truth", "kind", "--json").json
    assert len(found["thresholds"]) > 3
    for one in found["thresholds"][::3]:
        least = ("--min-confidence", one["min_confidence"])
        written = ruleout("predict", plants.model, blurred, *least, "-o", "p.csv", "--json").json
        kept = pd.read_csv("p.csv").dropna(subset="prediction")
        assert (len(kept), written["abstained"]) == (one["rows"], 300 - one["rows"])
        assert one["coverage"] == len(kept) / 300
        assert one["accuracy"] == pytest.approx((kept["prediction"] == kept["kind"]).mean())
    shares = {one["class"]: one["share"]["value"] for one in found["classes"]}
    assert shares == pytest.approx(plants.frame["kind"].value_counts(normalize=True).to_dict())
    too_high = ("--min-confidence", 80, "-o", "p.csv")
    assert "from 0 to 1" in ruleout("predict", plants.model, blurred, *too_high, status=2).err


def test_two_models_are_compared_on_the_same_rows(ruleout, plants):
    ruleout("fit", plants.train, "--not", "not", "--drop", "size", "--model", "linear", "-o", "w")
    judged = (plants.test, "--truth", "kind", "--json")
    good, weak = (ruleout("evaluate", m, *judged).json["accuracy"] for m in (plants.model, "w"))
    found = ruleout("evaluate", plants.model, *judged, "--compare", "w").json["comparison"]
    assert found["difference"] == pytest.approx(good - weak)
    assert found["interval"][0] > 0
    compared = "--compare", plants.model, "--report", "both.html"
    seen = ruleout("evaluate", "w", plants.train, "--not", "not", *compared)
    for said in (seen.out, Path("both.html").read_text(encoding="utf-8")):
        assert f"The model is worse than {plants.model}: " in said
    assert seen.err.count("was trained on") == 2


def test_fits_report_gives_the_printed_figure_first_and_keeps_text_as_text(ruleout, plants):
    frame = pd.read_csv(plants.known).replace({"oak": "<script>oak", "sand": '"><u>sand'})
    wrong = frame.index[frame["soil"] == '"><u>sand'][5]
    frame.loc[wrong, "kind"] = "<script>oak"
    frame.to_csv("<s>.csv", index=False)
    out = ruleout(
        "fit", "<s>.csv", "--is", "kind", "--model", "linear", "-o", "m", "--report", "r.html"
    ).out
    page = Page("r.html")
    assert page.ids == [
        "verdict",
        "accuracy",
        "confusion",
        "classes",
        "why",
        "plan",
        "training",
        "doubts",
    ]
    assert re.search("Accuracy is .*", out)[0] in page.text
    assert "selection" not in page.text.lower()
    assert not page.tags & {"script", "u", "s", "link"}
    assert page.links
    assert all(link.startswith("data:") for link in page.links)
    doubts = page.text.split("the labels to check")[1]
    assert f"{wrong + 2}is <script>oakpine" in doubts
    assert '"><u>sand' in doubts


def test_ruled_out_classes_given_as_the_truth_get_a_hint(ruleout, plants):
    assert "use --not" in ruleout("evaluate", plants.model, plants.train, "--truth", "not").err
    assert "use --not" not in ruleout("evaluate", plants.model, plants.test, "--truth", "kind").err


def test_a_report_paints_no_mistake_that_is_only_chance(ruleout):
    truth = np.arange(300) % 20
    pd.DataFrame({"code": [f"c{t}" for t in truth], "t": truth}).to_csv("all.csv", index=False)
    ruleout("fit", "all.csv", "--is", "t", "--model", "linear", "-o", "m")
    ruleout("simulate", "all.csv", "--truth", "t", "--size", 10, "-o", "not.csv")
    ruleout("evaluate", "m", "not.csv", "--not", "not", "--report", "r.html")
    html = Path("r.html").read_text(encoding="utf-8")
    painted = ["background:" in cell for cell in re.findall("<td [^>]*(?:faint|rgb)[^>]*>", html)]
    assert painted == np.eye(20, dtype=bool).ravel().tolist()
    assert "-0.0" not in html


def test_a_report_never_turns_bounds_into_a_figure(ruleout, plants):
    ruleout(
        "evaluate",
        plants.model,
        plants.train,
        "--not",
        "not",
        "--selection",
        "unknown",
        "--report",
        "r.html",
    )
    verdict = Page("r.html").text.split("Accuracy by confidence")[0]
    for words in ("can't tell how good", "only bounds", "was trained on", "ask --audit"):
        assert words in verdict


def test_a_report_without_held_out_rows_shows_the_matrix_and_no_figure(ruleout, plants):
    Path("q.csv").write_text(",fern,oak,pine\nfern,0,.4,.6\noak,.45,0,.55\npine,.5,.5,0\n")
    options = ("--selection", "q.csv", "--holdout", 0, "--model", "linear", "--report", "r.html")
    ruleout("fit", plants.train, "--not", "not", *options, "-o", "m")
    page = Page("r.html")
    assert page.ids == ["verdict", "why", "plan", "selection", "training", "doubts"]
    assert "Set more aside with --holdout" in page.text
    assert "oak 45 0 55" in " ".join(page.text.split())


def test_a_report_on_many_classes_lists_the_surest_mistakes(ruleout):
    rng = np.random.default_rng(0)
    truth = np.arange(800) % 40
    frame = pd.DataFrame({"code": [f"c{t}" for t in truth], "noise": rng.random(800), "t": truth})
    frame.to_csv("train.csv", index=False)
    frame.assign(t=np.where(truth == 7, 99, truth)).to_csv("test.csv", index=False)
    ruleout("fit", "train.csv", "--is", "t", "--model", "linear", "-o", "m")
    ruleout("evaluate", "m", "test.csv", "--truth", "t", "--report", "r.html")
    assert re.search(r"surest mistakes.*\s9972\.50", Page("r.html").text, re.DOTALL)


@pytest.mark.parametrize(("name", "message"), [("r.csv", "like a table"), ("m", "both use m")])
def test_a_report_replaces_no_other_file(ruleout, plants, name, message):
    fit = ("fit", plants.train, "--not", "not", "-o", "m")
    assert message in ruleout(*fit, "--report", name, status=2).err
