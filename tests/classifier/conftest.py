import numpy as np
import pandas as pd
import pytest

import ruleout

NAMES = np.array(["ant", "bee", "cat"])


@pytest.fixture(scope="session")
def blobs():
    """Three clear clusters: rows, their classes, and one ruled-out class each."""
    truth = np.arange(300) % 3
    x = 4 * np.eye(3, 4)[truth] + np.random.default_rng(0).normal(size=(300, 4))
    return x, NAMES[truth], ruleout.simulate(NAMES[truth])


@pytest.fixture(scope="session")
def table(blobs):
    """The clusters among columns of every kind, with gaps."""
    x, truth, y = blobs
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(x.copy(), columns=["a", "b", "c", "d"])
    frame.loc[::7, "d"] = np.nan
    frame["colour"] = rng.choice(["red", "green", None], 300)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(400, size=300), "D")
    frame["note"] = [f"seen {row % 151} times today" for row in range(300)]
    return frame, truth, y


@pytest.fixture(scope="session")
def pictures(draw_pictures):
    return draw_pictures(240)


@pytest.fixture(scope="session")
def texts():
    rng = np.random.default_rng(3)
    truth = np.arange(300) % 3
    topics = [["card", "pin", "chip"], ["loan", "rate", "debt"], ["app", "login", "crash"]]
    filler = ["my", "the", "is", "please", "help", "today", "why"]
    rows = [" ".join([*rng.choice(filler, 3), *rng.choice(topics[k], 2)]) for k in truth]
    names = np.array(["card", "loan", "app"])[truth]
    return rows, names, ruleout.simulate(names)
