import gzip
import struct

import numpy as np
import pytest

from ruleout import papers


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """No test reads or fills the user's cache."""
    monkeypatch.setenv("RULEOUT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def blobs():
    """Four well-separated classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=900)
    x = 3 * np.eye(4, 6)[y] + 0.5 * rng.normal(size=(900, 6))
    return papers.Dataset("blobs", x[:700], y[:700], x[700:], y[700:])


def _idx(array):
    header = struct.pack(f">2x2B{array.ndim}I", 8, array.ndim, *array.shape)
    return gzip.compress(header + array.astype(np.uint8).tobytes())


@pytest.fixture(scope="session")
def small_folder(tmp_path_factory):
    """A data folder whose three IDX sets hold 4×4 images, in which pixel y is the brightest."""
    folder = tmp_path_factory.mktemp("data")
    rng = np.random.default_rng(1)
    for name in ("mnist", "fashion-mnist", "kmnist"):
        (folder / name).mkdir()
        for part, rows in (("train", 600), ("t10k", 200)):
            y = np.arange(rows) % 10
            x = np.maximum(255 * np.eye(10, 16)[y], rng.integers(40, size=(rows, 16)))
            (folder / name / f"{part}-images-idx3-ubyte.gz").write_bytes(_idx(x.reshape(-1, 4, 4)))
            (folder / name / f"{part}-labels-idx1-ubyte.gz").write_bytes(_idx(y))
    return folder
