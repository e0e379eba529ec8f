import csv
import shlex
from urllib.parse import urlsplit

from PIL import Image
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

import ruleout
from ruleout._cli import main

MARKUP = "<img src=x onerror=document.title=1><b>bold</b>"


def text(browser, id):
    return browser.find_element("id", id).text


def until(browser, condition):
    WebDriverWait(browser, 180, 0.02).until(lambda _: condition())


def turn(browser):
    return browser.execute_script("return document.body.dataset.turn")


def press(browser, key):
    before = turn(browser)
    ActionChains(browser, duration=0).send_keys(key).perform()
    until(browser, lambda: turn(browser) != before)


def answers_in(path):
    with path.open(newline="", encoding="utf-8") as file:
        return [line["answer"] for line in csv.DictReader(file)]


def test_from_no_labels_through_a_kill_to_a_model(
    browser, start, table, truth, tmp_path, monkeypatch
):
    def answer(times):
        for _ in range(times):
            right = truth({"x": browser.find_element("tag name", "dd").text})
            press(browser, "y" if browser.find_element("tag name", "mark").text == right else "n")

    arguments = (table, "--classes", "a,b,c", "--answers", "answers.csv")
    process, address = start(*arguments)
    browser.get(address)
    until(browser, lambda: turn(browser))
    first = text(browser, "row"), text(browser, "question")
    press(browser, "s")
    assert answers_in(tmp_path / "answers.csv") == ["skip"]
    press(browser, "u")
    assert (text(browser, "row"), text(browser, "question")) == first
    answer(15)
    until(browser, lambda: "learned from 15 answers" in text(browser, "status"))
    answer(5)

    process.kill()
    process.wait()
    ActionChains(browser).send_keys("y").perform()
    until(browser, lambda: "can't be reached" in text(browser, "error"))
    assert len(answers_in(tmp_path / "answers.csv")) == 20
    before = turn(browser)
    process, _ = start(*arguments, port=urlsplit(address).port)
    until(browser, lambda: turn(browser) != before)
    assert (text(browser, "counts")[:11], text(browser, "error")) == ("20 answered", "")
    answer(15)

    monkeypatch.chdir(tmp_path)
    assert urlsplit(address).hostname == "127.0.0.1"
    process.terminate()
    said = process.stdout.read()
    assert (process.wait(), "holds 35 answers" in said) == (0, True)
    assert main([*shlex.split(said.splitlines()[-1])[1:], "--model", "linear"]) == 0
    model = ruleout.load("model.ruleout")
    assert list(model.feature_kinds_) == ["x", "shade"]


def test_markup_stays_text_and_pictures_show(browser, start, tmp_path):
    Image.new("RGB", (300, 200), "teal").save(tmp_path / "a.png")
    (tmp_path / "data.csv").write_text(f"<u>note</u>,photo\n{MARKUP},a.png\n")
    _, address = start(
        *("data.csv", "--text", "<u>note</u>", "--image", "photo", "--mode", "propose"),
        *("--classes", "<i>a</i>,<i>b</i>", "--answers", "answers.csv"),
    )
    browser.set_window_size(360, 700)
    browser.get(address)
    width = "return document.querySelector('article img')?.naturalWidth"
    until(browser, lambda: browser.execute_script(width) == 300)
    assert f"<u>note</u>\n{MARKUP}" in text(browser, "row")
    assert "<i>" in text(browser, "question")
    assert not browser.find_elements("css selector", "article b, u, i, img[src=x]")
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    browser.find_element("id", "no").click()
    until(browser, lambda: text(browser, "message") == "No question is left.")
    assert browser.title == "ruleout review"
