import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import ruleout

# Tests download nothing, and stay quick on a busy machine.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no core waits for them at the end."""
    items.sort(key=lambda item: item.path.name != "test_workers.py")


@pytest.fixture(scope="session", autouse=True)
def _own_caches(tmp_path_factory):
    """No test reads or fills the user's caches."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RULEOUT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
        yield


@pytest.fixture(scope="session")
def data_folder():
    """The real data sets: RULEOUT_TEST_DATA, or `shared/data` beside the checkout."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("RULEOUT_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("the real data sets are absent; name their folder in RULEOUT_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def draw_pictures():
    """Gives n noisy 8×8 images of a horizontal line, a vertical line or a square."""
    import numpy as np  # Only after OMP_NUM_THREADS is set.

    def draw(n):
        rng = np.random.default_rng(2)
        truth = np.arange(n) % 3
        images = rng.integers(40, size=(n, 8, 8)).astype(np.uint8)
        for image, kind, at in zip(images, truth, rng.integers(2, 5, size=n), strict=True):
            image[[np.s_[at, :], np.s_[:, at], np.s_[at : at + 3, at : at + 3]][kind]] = 255
        return images, truth, ruleout.simulate(truth)

    return draw
