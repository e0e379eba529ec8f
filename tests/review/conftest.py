import csv
import os
import queue
import re
import shlex
import shutil
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest
import waitress
from selenium import webdriver
from selenium.common import TimeoutException
from selenium.webdriver.support.wait import WebDriverWait

import ruleout
from ruleout._cli import main, review
from ruleout._review import modes, server
from ruleout._review.answers_file import AnswersFile
from ruleout._review.pool import Pool
from ruleout._review.server import create_app
from ruleout._review.session import Session
from ruleout.errors import InputError


class Reviewer:
    def answer_truly(self, truth, most=10**6):
        """Gives each question with its answer."""
        given = []
        while len(given) < most and (question := (state := self.session.state())["question"]):
            cells = {field["name"]: field["text"] for field in question["fields"]}
            given.append((question, "yes" if truth(cells) in question["classes"] else "no"))
            self.session.answer(state["turn"], given[-1][1])
        return given


class Audit(modes.Audit):
    def __post_init__(self):
        """It needs no model, as a test gives it the plan."""


class Sitting(Reviewer):
    """A review without its server and its training."""

    def __init__(self, data, answers, classes="a,b,c", mode="learn", size="2", name="", **options):
        self.pool = Pool(ruleout.read(data, classes=classes, **options))
        self.file = AnswersFile(Path(answers), self.pool, name)
        make = {"learn": modes.Learn, "audit": Audit, "propose": partial(modes.Propose, size=size)}
        make["doubts"] = partial(modes.Doubts, final=True)
        self.mode = make[mode](self.file.answers, self.pool, 0, name)
        self.file.open(self.mode.kind)
        self.begin()

    def begin(self, plan=None):
        self.mode.plan = plan
        self.session = Session(self.mode, self.file, list)
        self.client = create_app(self.session).test_client()
        return self

    def audit(self, predict):
        rows = self.mode.rows(self.pool.labelled).tolist()
        return self.begin([(row, predict(row)) for row in rows])

    def pick(self, name, row="this"):
        return self.client.post(
            "/pick", json={"turn": self.state["turn"], "class": name, "row": row}
        )

    @property
    def state(self):
        return self.client.get("/state").json

    @property
    def cells(self):
        return {field["name"]: field["text"] for field in self.state["question"]["fields"]}

    def press(self, key):
        route = "/undo" if key == "undo" else "/answer"
        return self.client.post(route, json={"turn": self.state["turn"], "answer": key})


@pytest.fixture
def sit():
    return Sitting


@pytest.fixture(autouse=True)
def _no_flushing(monkeypatch):
    """The disk is slow, and only a test that starts a process can kill one."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def table(tmp_path):
    """Sixty rows, of which `x` below 2 is class a, below 4 class b, and the rest class c."""
    path = tmp_path / "data.csv"
    path.write_text(
        "x,shade\n" + "".join(f"{i / 10 + 0.05:.2f},{'pq'[i % 2]}\n" for i in range(60))
    )
    return path


@pytest.fixture
def truth():
    return lambda cells: "abc"[int(float(cells["x"]) // 2)]


@pytest.fixture
def start(tmp_path):
    """Start the real command, and give its process and its address."""
    started = []

    def start(*arguments, port=0):
        process = subprocess.Popen(
            [sys.executable, "-m", "ruleout", "review", *map(str, arguments), "--port", str(port)],
            stdout=subprocess.PIPE,
            text=True,
            cwd=tmp_path,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
        )
        started.append(process)
        return process, re.search(r"http://\S+", process.stdout.readline())[0]

    yield start
    for process in started:
        process.kill()
        process.communicate()


class Live(Reviewer):
    """The command, in a thread. It trains only if it `learns`, and then in this process."""

    def __init__(self, line, learns, patch):
        class Worker:
            def __init__(self, learner):
                self.learner = learner

            def __call__(self, *arguments):
                return self.learner(*arguments) if learns else []

            def close(self):
                pass

        def create_server(*arguments, **options):
            servers.put(made := waitress.server.create_server(*arguments, **options, threads=2))
            return made

        def app(session):
            self.session = session
            return create_app(session)

        def run():
            main(["review", *shlex.split(line), "--no-browser"])
            servers.put(None)

        servers, self.output = queue.Queue(), []
        patch.setattr(server, "Worker", Worker)
        patch.setattr(server, "create_app", app)
        patch.setattr(waitress, "create_server", create_server)
        patch.setattr(review, "say", lambda *lines: self.output.extend(lines))
        self.thread = threading.Thread(target=run, daemon=True)
        self.thread.start()
        self.server = servers.get(timeout=120)
        self.address = re.search(r"http://\S+", self.output[0])[0]

    def stop(self):
        """As by Ctrl-C. Gives the last line that it prints."""
        if self.thread.is_alive():
            self.server.trigger.pull_trigger(self._interrupt)
            self.thread.join(120)
        return self.output[-1].strip()

    def _interrupt(self):
        self.server.task_dispatcher.set_thread_count(0)
        waitress.wasyncore.close_all(self.server._map)


@pytest.fixture
def live(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    started = []

    def live(line, learns=False):
        started.append(Live(line, learns, monkeypatch))
        return started[-1]

    yield live
    for one in reversed(started):
        one.stop()


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("Chromium and its driver aren't installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync" + " no-sandbox" * (os.geteuid() == 0)
    for flag in flags.split():
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


class Page:
    """The review page, as its user sees and works it."""

    def __init__(self, browser):
        self.browser, self.script = browser, browser.execute_script

    def open(self, address):
        self.browser.get(address)
        self.until(lambda: self.turn)
        return self

    def __getitem__(self, selector):
        """The visible text of an element, by its id or else by a selector."""
        element = "document.getElementById(arguments[0]) ?? document.querySelector(arguments[0])"
        return self.script(
            f"const e = {element}; return e?.checkVisibility() ? e.innerText : ''", selector
        )

    @property
    def turn(self):
        return self.script("return document.body.dataset.turn")

    def until(self, condition):
        WebDriverWait(self.browser, 120, 0.03).until(lambda _: condition())

    def shows(self, id, words):
        try:
            self.until(lambda: words in self[id])
        except TimeoutException:
            pytest.fail(f"{id} says {self[id]!r}, without {words!r}")

    def type(self, keys):
        webdriver.ActionChains(self.browser, duration=0).send_keys(keys).perform()

    def press(self, *answers):
        """Type each, and wait for the next question."""
        for keys in answers:
            before = self.turn
            self.type(keys)
            self.until(lambda before=before: self.turn != before)

    def answer_truly(self, truth, times):
        for _ in range(times):
            self.press("y" if self["mark"] == truth({"x": self["dd"]}) else "n")


@pytest.fixture
def page(browser):
    browser.set_window_size(900, 700)
    yield Page(browser)
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    browser.get("about:blank")


@pytest.fixture
def column(tmp_path):
    """Gives the cells of one column of an answers file."""

    def column(name="answer", file="answers.csv"):
        with (tmp_path / file).open(newline="", encoding="utf-8") as opened:
            return [line[name] for line in csv.DictReader(opened)]

    return column


@pytest.fixture
def printed():
    """Reads the table and labels as the `fit` command that a review printed does."""

    def printed(command):
        datasets = []

        def fit(model, data):
            datasets.append(data)
            raise InputError("Enough.")

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(ruleout.RuleOutClassifier, "fit", fit)
            main(shlex.split(command)[1:])
        return datasets[0]

    return printed
