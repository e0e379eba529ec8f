"""What goes wrong in daily use, in a real browser."""

import json
import shlex
import socket
import threading
import time
import urllib.request
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from scipy import stats
from selenium.webdriver import ActionChains, Keys

import ruleout
from ruleout._cli import main
from ruleout._review import server
from ruleout._review.session import Session

REVIEW = "data.csv --classes a,b,c --answers answers.csv"


def from_another_tab(address, route, **body):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    body = json.dumps({"turn": json.load(opener.open(f"{address}state"))["turn"], **body}).encode()
    opener.open(urllib.request.Request(address + route, body, {"Content-Type": "application/json"}))


def test_a_double_click_or_a_held_key_is_one_answer(page, live, table, column):
    def repeat(key, **details):
        event = {"type": "keyDown", "key": key, "autoRepeat": True, **details}
        page.browser.execute_cdp_cmd("Input.dispatchKeyEvent", event)

    page.open(live(f"{REVIEW} --port 0").address)
    yes = page.browser.find_element("id", "yes")
    ActionChains(page.browser, duration=0).double_click(yes).pause(0.15).click().perform()
    page.shows("counts", "1 answered")
    for answers, key in ((2, Keys.ENTER), (3, "y")):
        ActionChains(page.browser).key_down(key).perform()
        page.shows("counts", f"{answers} answered")
        ActionChains(page.browser).key_down(key).key_up(key).perform()
    repeat("Enter", text="\r", windowsVirtualKeyCode=13)
    repeat("y", text="y")
    page.browser.execute_cdp_cmd("Input.dispatchKeyEvent", {"type": "keyUp", "key": "y"})
    page.press("s")
    assert column() == ["yes", "yes", "yes", "skip"]


def tap(page, selector, times):
    """Touch an element at these times, in seconds. They are stamped, so no delay can blur them."""
    box, start = page.browser.find_element("css selector", selector).rect, time.time()
    point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    for offset in times:
        for kind, points in (("touchStart", [point]), ("touchEnd", [])):
            event = {"type": kind, "touchPoints": points, "timestamp": start + offset}
            page.browser.execute_cdp_cmd("Input.dispatchTouchEvent", event)
        yield


def test_two_quick_taps_are_one_answer_and_five_slow_clicks_are_five(page, live, table, column):
    page.open(live(f"{REVIEW} --port 0").address)
    for _ in tap(page, "#yes", [0, 0.15]):
        page.shows("counts", "1 answered")
    page.press("s")
    assert column() == ["yes", "skip"]

    box, start = page.browser.find_element("id", "no").rect, time.time()
    for number in range(1, 6):  # The system counts them as one multiple click.
        event = {"x": box["x"] + 9, "y": box["y"] + 9, "button": "left", "clickCount": number}
        for kind in ("mousePressed", "mouseReleased"):
            event |= {"type": kind, "timestamp": start + 0.45 * number}
            page.browser.execute_cdp_cmd("Input.dispatchMouseEvent", event)
        page.shows("counts", f"{number} no")
    assert column()[2:] == ["no"] * 5


def test_a_run_of_letters_answers_nothing(page, live, table, column):
    def type_and_pause(letters):
        page.type(letters)
        ActionChains(page.browser).pause(0.9).perform()

    classes = "support,unsure,new business,payment,top up,pin,invoice"
    review = live(f"data.csv --classes '{classes}' --answers answers.csv --port 0")
    page.open(review.address).browser.find_element("id", "no").click()  # It keeps the focus.
    page.shows("counts", "1 no")
    turn = page.turn
    for name in ("support", "unsure", "new business", "top up"):
        type_and_pause(name + Keys.ENTER)
        assert (page.turn, page["picker"]) == (turn, "")
    assert "press P first, or B for the row that had your no" in page["notice"]
    page.type(f"pin{Keys.ENTER}")  # Its P opens the picker, and the rest begins another class.
    assert page["matches"].startswith("invoice")
    page.type(f"{Keys.ESCAPE}payment{Keys.ENTER}")
    assert (page["matches"], column()) == ("payment", ["no"])

    from_another_tab(review.address, "answer", answer="skip")
    page.shows("notice", "Another tab answered")
    type_and_pause("s")
    assert (page["picker"], column()) == ("", ["no", "skip"])
    page.press("y")
    assert column() == ["no", "skip", "yes"]


@pytest.mark.parametrize("size", [(600, 600), (300, 900), (28, 28)])
def test_the_picker_hides_nothing_of_a_picture_on_a_phone(page, live, size):
    Image.new("RGB", size, "teal").save("a.png")
    Path("data.csv").write_text("photo\na.png\n")
    phone = {"width": 380, "height": 640, "deviceScaleFactor": 1, "mobile": True}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    review = live("data.csv --image photo --classes a,b,c,d,e,f --answers answers.csv --port 0")
    page.open(review.address).press("n")
    for keys in ("", "p"):
        page.type(keys)
        page.until(lambda: page.script("return document.querySelector('img').naturalWidth"))
        picture, main = (page.browser.find_element("tag name", tag).rect for tag in ("img", "main"))
        assert main["y"] <= picture["y"] <= main["y"] + main["height"] - picture["height"]
        assert picture["height"] >= 200
    assert page["question"] == "Which class is it?"


def test_after_a_restart_undo_takes_back_a_whole_pick_and_no_more(page, live, table, column):
    page.open((review := live(f"{REVIEW} --port 0")).address).press("n", "y")
    assert len({*column("x")}) == 1  # A no and a yes on one row, like a pick's.
    asked = page["row"], page["mark"]
    page.press(f"p{'b' if page['mark'] == 'a' else 'a'}{Keys.ENTER}")
    review.stop()
    assert column() == ["no", "yes", "no", "yes"]
    page.open(live(f"{REVIEW} --port 0").address).press("u")
    assert (column(), page["row"], page["mark"]) == (["no", "yes"], *asked)
    page.press("u")
    assert column() == ["no"]


def test_the_printed_fit_reads_numbers_and_dates_as_the_review_did(page, live, printed):
    rows = [f"{row + 1},999;0{row + 1}/02/2024" for row in range(6)]
    Path("data.csv").write_text("\n".join(["x;day", *rows]))
    review = live(f"{REVIEW} --port 0")
    page.open(review.address).press("y", "y", "y")
    alone = "ruleout fit answers.csv --suggested suggested --answer answer --classes a,b,c -o m"
    for command in (review.stop(), alone):
        X = printed(command).X
        assert (X["x"] - X["day"].dt.day).tolist() == pytest.approx([0.999] * len(X))


@pytest.mark.parametrize("options", ["a,b", "a,b,c,d", "a,b,c,d,e,f --size 4"])
def test_proposals_keep_their_counts_over_a_restart(page, live, table, options):
    line = f"data.csv --mode propose --answers answers.csv --port 0 --classes {options}"
    page.open((review := live(line)).address).press("y", "y", "n")
    review.stop()
    assert page.open(live(f"{line} --seed 1").address)["counts"] == "3 answered: 2 yes, 1 no"


def test_an_audit_agrees_with_evaluate(page, live, table, truth, capsys):
    def audit(model):
        review = live(f"data.csv --mode audit --model {model} --answers audit.csv --port 0")
        page.open(review.address)
        return review

    def agreed(review):
        shown, _ = page["status"], capsys.readouterr()
        assert main(shlex.split(review.stop())[1:]) == 0
        evaluated = capsys.readouterr().out.splitlines()[0]
        assert shown.startswith(evaluated)
        return evaluated

    for name, classes in (("a.ruleout", "aaaabc"), ("b.ruleout", "bbbbac")):
        X = pd.DataFrame({"x": [9.0] * 6})  # Each predicts its commonest class.
        ruleout.RuleOutClassifier("linear").fit(X, ruleout.labels(is_=[*classes])).save(name)
    review = audit("a.ruleout")
    page.press("y", "y", "n", "n", "n", f"pb{Keys.ENTER}", "s", "s")
    # Two of eight are right, and with the skipped ones four may be.
    low, high = (stats.binomtest(right, 8).proportion_ci() for right in (2, 4))
    assert f"is from {low[0]:.1%} to {high[1]:.1%}," in agreed(review)

    review = audit("b.ruleout")
    page.press("y")
    assert "2 rows to ask anew" in page["status"]
    assert "only bounds" in agreed(review)
    review = audit("b.ruleout")
    page.press("y", "n")
    low, high = (stats.binomtest(right, 8).proportion_ci() for right in (3, 5))
    assert f"is from {low[0]:.1%} to {high[1]:.1%}," in agreed(review)


def test_a_truncated_picture_is_left_out(page, live, printed, draw_pictures, column):
    Path("photos").mkdir()
    for row, image in enumerate(draw_pictures(60)[0]):
        Image.fromarray(image).save(f"photos/{row:02}.png")
    Path("photos/07.png").write_bytes(Path("photos/07.png").read_bytes()[:60])
    line = "photos --classes a,b --answers answers.csv --port 0"
    page.open((review := live(line, learns=True)).address).press("y", "n")
    page.shows("status", "learned from 2 answers")
    assert page["notes"] == "Left out, as a picture can't be read: row 8 ('07.png')."
    review.stop()
    review = live(line)
    review.answer_truly(lambda cells: "a")
    assert page.open(review.address)["message"] == "No question is left."
    assert {*column("image")} == {f"photos/{row:02}.png" for row in range(60) if row != 7}
    assert {*printed(review.stop()).X["image"]} == {*column("image")}


def test_the_page_says_what_another_tab_did(page, live, table, column):
    page.open((review := live(f"{REVIEW} --port 0")).address)
    place, asked, first = page["small"], page["mark"], page.browser.current_window_handle
    page.browser.switch_to.new_window("tab")
    page.open(review.address).press("y")
    page.browser.close()
    page.browser.switch_to.window(first)
    page.shows("notice", f"Another tab answered: {place} is {asked}.")
    from_another_tab(review.address, "undo")
    page.shows("notice", "Another tab took an answer back.")

    page.script("window.setTimeout = () => {}")  # It polls once more, and then hears of nothing.
    ActionChains(page.browser).pause(0.9).perform()
    from_another_tab(review.address, "answer", answer="skip")
    page.press("y")
    assert page["notice"].startswith("That wasn't saved")
    assert (f"{place} is skipped" in page["notice"], column()) == (True, ["skip"])


@pytest.mark.parametrize("saved", [True, False])
def test_after_a_restart_the_page_says_whether_the_last_answer_was_saved(
    page, live, table, column, monkeypatch, saved
):
    def cut_off(session, *arguments):
        if saved:
            answer(session, *arguments)
        arrived.set()
        released.wait(60)

    answer, arrived, released = Session.answer, threading.Event(), threading.Event()
    page.open((review := live(f"{REVIEW} --port 0")).address)
    monkeypatch.setattr(Session, "answer", cut_off)
    page.type("y")
    assert arrived.wait(60)
    review.stop()
    released.set()
    page.shows("error", "Your answer may not have been saved")
    live(f"{REVIEW} --port {review.server.effective_port}")
    page.shows("notice", "started again. Your last answer was" + "n't" * (not saved) + " saved.")
    assert column() == ["yes"] * saved


def test_a_restart_keeps_the_port_of_the_open_page(page, live, table, monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(server, "USUAL_PORT", taken.getsockname()[1])
        page.open((first := live(REVIEW)).address).press("y")
        first.stop()
        second = live(REVIEW)
        assert second.address == first.address
        page.shows("notice", "started again")
        page.press("n")
        second.stop()
    port = first.server.effective_port
    live(f"data.csv --classes a,b,c --answers other.csv --port {port}")
    page.shows("error", "Another review has this address")
    assert live(REVIEW).address != first.address
    assert f"Port {port} is taken, so a page that is open there" in capsys.readouterr().err


def test_there_is_always_a_next_step(page, live, printed, column):
    Path("data.csv").write_text("x\n1.5\n2.5\n3.5\n")
    page.open((review := live(f"{REVIEW} --port 0")).address).press("s")
    assert review.stop().startswith("No answer is a yes or a no yet. The same command goes on")

    page.open((review := live(f"{REVIEW} --port 0")).address).press("y")
    Path("answers.csv").unlink()
    page.press("y")
    assert (column(), "To start over" in page["notes"]) == (["skip", "yes", "yes"], True)
    assert (page["message"], page["next"][:16]) == ("No question is left.", "To train a model")
    assert printed(page["command"]).y.sizes.sum() == 4
    Path("answers.csv").unlink()
    assert review.stop() == "answers.csv was moved or deleted. The same command starts it anew."
