"""The report in a real browser."""

import base64
import io
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import ruleout

browser = runpy.run_path(Path(__file__).parents[1] / "review" / "conftest.py")["browser"]
NAMES = np.array([f"{'Unbroken_name_of_a_class_' * 4}{end}" for end in "abc"] + ["بطاقة ضائعة!"])
# The cells of figures that lie past the window's edge, and how far the page scrolls sideways.
HIDDEN = """
const edge = document.documentElement.clientWidth;
const cells = [...document.querySelectorAll("td:not(.text)")].filter((cell) =>
  cell.getBoundingClientRect().right > cell.closest(".scroll").getBoundingClientRect().right + 1);
return [cells.map((cell) => cell.innerText), document.documentElement.scrollWidth - edge];
"""
CLIPPED = """
return [...document.querySelectorAll("main, main *")]
  .filter((e) => e.scrollWidth > e.clientWidth + 1 || e.getBoundingClientRect().right > 380)
  .map((e) => e.tagName);
"""
DIRECTIONS = """
return [...document.querySelectorAll("td, th:not(:has(bdi)), bdi")]
  .filter((cell) => cell.textContent.startsWith(arguments[0]))
  .map((cell) => getComputedStyle(cell).direction);
"""


def test_figures_stay_in_view_in_any_script_and_theme(browser, tmp_path):
    rng = np.random.default_rng(0)
    truth = np.arange(200) % 4
    X = pd.DataFrame({"size_" * 30: truth + rng.normal(0, 0.4, 200), "note": "שלום, עולם!"})
    y = ruleout.labels(is_=NAMES[truth])
    model = ruleout.RuleOutClassifier("linear").fit(X[:100], y[:100])
    ruleout.evaluate(model, X[100:], y[100:]).to_html(page := tmp_path / "report.html")
    browser.get(page.as_uri())
    for width in (1280, 375):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 400}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        assert browser.execute_script(HIDDEN) == [[], 0]
        assert browser.execute_script("return innerWidth") == width
    for words, way in (("שלום", "rtl"), (NAMES[3], "rtl"), (NAMES[0], "ltr")):
        assert {*browser.execute_script(DIRECTIONS, str(words))} == {way}
    assert f"is \u2068{NAMES[3]}\u2069" in page.read_text(encoding="utf-8")
    for theme, lowest, highest in (("light", 200, 255), ("dark", 0, 60)):
        features = [{"name": "prefers-color-scheme", "value": theme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        shot = browser.find_element("css selector", "figure img").screenshot_as_png
        grey = np.asarray(Image.open(io.BytesIO(shot)).convert("L"), dtype=int)
        assert lowest <= np.median(grey) <= highest
        assert np.ptp(grey) > 150


def test_a_plan_opens_with_its_verdict_and_is_whole_on_a_phone(browser, tmp_path):
    X, truth = load_digits(return_X_y=True)
    plan = ruleout.plan(X[:600], ruleout.simulate(truth[:600]), model="linear", target=0.85)
    plan.to_html(page := tmp_path / "plan.html")
    size = {"width": 380, "height": 640, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.get(page.as_uri())
    assert "85%" in browser.find_element("tag name", "h1").text
    assert browser.execute_script(CLIPPED) == []
    lines = browser.find_elements("tag name", "li")
    for line, one in zip(lines, plan.forecasts.itertuples(), strict=True):
        assert f"{one.accuracy:.0%} ({one.low:.0%} to {one.high:.0%})" in line.text


@pytest.mark.parametrize("form", ["files", "array"])
def test_a_doubted_picture_is_shown(draw_pictures, tmp_path, form):
    images, truth, _ = draw_pictures(90)
    X = images
    if form == "files":
        X = np.array([str(tmp_path / f"{at}.png") for at in range(90)], dtype=object)
        for path, image in zip(X, images, strict=True):
            Image.fromarray(image).save(path)
    model = ruleout.RuleOutClassifier("kernel").fit(X[:70], ruleout.labels(is_=truth[:70]))
    said = truth[70:].copy()
    said[[3, 11]] = (said[[3, 11]] + 1) % 3
    page = ruleout.evaluate(model, X[70:], ruleout.labels(is_=said))._page()
    shown = re.findall(r'src="data:image/png;base64,([^"]*)" alt="The picture of row (\d+)', page)
    assert {int(row) for _, row in shown} >= {3, 11}
    for data, row in shown:
        picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(data))), dtype=int)
        assert np.abs(picture - images[70 + int(row), ..., None]).max() <= 1
    assert "The model reads one column" in page
