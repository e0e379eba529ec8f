import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from selenium import webdriver

import ruleout
from ruleout._cli.review import _pool
from ruleout._cli.tables import with_columns
from ruleout._review import modes
from ruleout._review.app import create_app
from ruleout._review.record import OUR_COLUMNS, Record
from ruleout._review.session import Session
from ruleout._review.view import RowView


class Sitting:
    """A review without its server and its training."""

    def __init__(self, data, answers, classes="a,b,c", mode="learn", size=2, **columns):
        self.pool, _ = _pool(ruleout.read(data, classes=classes, **columns), None)
        _, names = with_columns(self.pool.table, {name: [] for name in OUR_COLUMNS})
        self.record = Record(Path(answers), self.pool, names)
        kind = {"learn": modes.Learn, "audit": modes.Audit, "propose": modes.Propose}[mode]
        self.asker = kind(self.record.answers, self.pool, 0, *[size] * (mode == "propose"))
        self.record.open(mode)
        self.begin()

    def begin(self, plan=None):
        self.asker.plan = plan
        self.session = Session(self.asker, self.record, RowView(self.pool))
        self.client = create_app(self.session).test_client()
        return self

    @property
    def state(self):
        return self.client.get("/state").json

    @property
    def cells(self):
        return {field["name"]: field["text"] for field in self.state["question"]["fields"]}

    def press(self, key):
        route = "/undo" if key == "undo" else "/answer"
        return self.client.post(route, json={"turn": self.state["turn"], "answer": key})

    def answer_truly(self, truth, most=10**6):
        for _ in range(most):
            if (question := self.state["question"]) is None:
                break
            reply = self.press("yes" if truth(self.cells) in question["classes"] else "no")
            assert reply.status_code == 200


@pytest.fixture
def sit():
    return Sitting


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
