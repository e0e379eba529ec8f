"""What the page offers, in a real browser."""

import shlex
import signal
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
from PIL import Image
from selenium.webdriver import Keys

import ruleout
from ruleout._cli import main

MARKUP = "<img src=x onerror=document.title=1><b>bold</b>"
REVIEW = "data.csv --classes a,b,c --answers answers.csv"


def test_from_no_labels_through_a_pause_and_a_kill_to_a_model(
    page, start, live, table, truth, column
):
    process, address = start(*REVIEW.split())
    page.open(address)
    first = page["row"], page["question"]
    page.press("s")
    assert column() == ["skip"]
    page.press("u")
    assert (page["row"], page["question"]) == first
    page.answer_truly(truth, 3)
    page.shows("status", "learned from 3 answers")

    process.send_signal(signal.SIGSTOP)
    page.type("s")
    page.shows("error", "isn't responding, so the page takes no answers")
    assert "may not have been saved" in page["error"]
    page.type("y")
    process.send_signal(signal.SIGCONT)
    page.shows("notice", "your answer was saved")
    assert (column()[3:], page["error"]) == (["skip"], "")

    process.kill()
    process.wait()
    page.shows("error", "can't be reached")
    assert len(column()) == 4
    review = live(f"{REVIEW} --port {urlsplit(address).port}", learns=True)
    page.shows("notice", "The review was started again.")
    assert (page["counts"][:10], page["error"]) == ("3 answered", "")
    page.answer_truly(truth, 3)
    page.shows("status", "learned from 6 answers")

    assert urlsplit(address).hostname == "127.0.0.1"
    assert main([*shlex.split(review.stop())[1:], "--model", "linear"]) == 0
    assert "answers.csv holds 6 answers and 1 skip." in review.output
    assert list(ruleout.load("model.ruleout").feature_kinds_) == ["x", "shade"]


def test_a_class_is_picked_by_a_few_letters_in_place_of_a_no_or_after_one(
    page, live, table, column
):
    classes = ["top_up", "card_arrival", "lost or stolen card", "Café", "card"]
    Path("classes.txt").write_text("\n".join(classes), encoding="utf-8")
    page.open(live("data.csv --classes classes.txt --answers answers.csv --port 0").address)
    first = page["row"], page["question"]
    page.type("pcard")
    assert page["matches"].splitlines() == ["card", "card_arrival", "lost or stolen card"]
    page.type(f"zz{Keys.ENTER}")
    assert (page["more"], column()) == ("No class has these letters.", [])
    page.type(Keys.ESCAPE)
    assert (page["row"], page["question"]) == first

    suggested = page["mark"]
    letters, picked = ("sto ca", classes[2]) if suggested == "Café" else ("CAFE", "Café")
    page.press(f"p{letters}{Keys.ENTER}")
    assert (column("suggested"), column()) == ([suggested, picked], ["no", "yes"])
    page.press("u")
    assert (column(), page["row"], page["question"]) == ([], *first)

    page.press("n")
    page.type("b")
    assert (page["row"], page["question"]) == (first[0], "Which class is it?")
    page.press(f"card{Keys.DOWN}{Keys.ENTER}")
    assert (column("suggested")[1], column(), len({*column("x")})) == (
        "card_arrival",
        ["no", "yes"],
        1,
    )
    assert page["saved"].endswith("is card_arrival.")
    assert page["row"] != first[0]


def test_doubted_labels_come_first_and_are_put_right(
    page, live, table, truth, printed, monkeypatch
):
    monkeypatch.setattr(ruleout, "clean", partial(ruleout.clean, model="linear"))  # It is quick.
    frame = pd.read_csv(table, dtype=str)
    frame["team"] = frame.apply(truth, axis=1)
    frame.loc[[3, 55], "team"] = ["c", "a"]
    frame.to_csv(table, index=False)
    before = table.read_bytes()
    review = live("data.csv --is team --mode doubts --answers answers.csv --port 0", learns=True)
    page.open(review.address).shows("question", "Is it")
    doubt = ruleout.clean(ruleout.read(table, is_="team")).items["doubt"]
    for row in doubt.nlargest(2).index:
        assert (page["small"], page["mark"]) == (f"row {row + 2}", frame["team"][row])
        assert page["not"] == f"Your label: is {page['mark']}. Doubt: {doubt[row]:.0%}."
        page.answer_truly(truth, 2)
    assert page["status"] == "A label is likely wrong on 2 rows: 0 left to check."
    data = printed(review.stop())
    assert [data.y.classes[~mask].tolist() for mask in data.y.mask[[3, 55]]] == [["a"], ["c"]]
    assert (len(data.y.statements), table.read_bytes()) == (60 + 4, before)


def test_any_text_stays_text_and_fits_in_either_theme(page, live, tmp_path):
    def style(selector, name):
        return page.script(f"return getComputedStyle(document.querySelector('{selector}')).{name}")

    def fits():
        edges = "[...document.querySelectorAll('body *')].map((e) => e.getBoundingClientRect())"
        return page.script(
            f"return {edges}.every((box) => box.left >= 0 && box.right <= innerWidth)"
        )

    Image.new("RGB", (300, 200), "teal").save("a.png")
    Path("data.csv").write_text(f"<u>note</u>,photo,city\n{MARKUP},a.png,חיפה!\n", encoding="utf-8")
    classes = ",".join(f"<i>{letter * 150}</i>" for letter in "ab")
    options = "--text '<u>note</u>' --image photo --answers answers.csv --port 0"
    page.browser.set_window_size(360, 700)
    page.open(live(f"data.csv {options} --classes '{classes}'").address)
    page.until(
        lambda: page.script("return document.querySelector('article img').naturalWidth") == 300
    )
    assert (page["h2"], page[".text"], page["mark"][:3]) == ("<u>note</u>", MARKUP, "<i>")
    assert (style(".text", "direction"), style("dd", "direction")) == ("ltr", "rtl")
    assert fits()
    page.type("p")
    assert (page["li"][:3], fits()) == ("<i>", True)
    for theme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": theme}]
        page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        for part in ("body", "article", "input"):
            ink, paper = (
                int(style(part, name)[4:].split(",")[0]) for name in ("color", "backgroundColor")
            )
            assert (ink - paper if theme == "dark" else paper - ink) > 150
    page.browser.find_element("css selector", "li").click()
    page.shows("message", "No question is left.")
    assert fits()
    assert not page.browser.find_elements("css selector", "article b, u, i, img[src=x]")
    assert page.browser.title == "ruleout review"


def test_a_class_that_is_ruled_out_is_offered_last(page, live, table):
    page.open(live("data.csv --classes xa,xb,xc --answers answers.csv --port 0").address)
    denied = page["mark"]
    page.press("n")
    page.type("bx")
    assert page["matches"].splitlines() == [*sorted({"xa", "xb", "xc"} - {denied}), denied]
    assert page["not"] == f"Already ruled out: {denied}"
