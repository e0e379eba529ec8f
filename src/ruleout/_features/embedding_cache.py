"""Embeddings kept on disk by the hash of what was embedded."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np

from ruleout._arrays import Floats
from ruleout._cache import cache_folder


@contextmanager
def _opened(fingerprint: str) -> Iterator[sqlite3.Connection]:
    path = cache_folder() / "embeddings" / f"{fingerprint}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, value BLOB)")
        yield database


def recall(fingerprint: str, keys: Sequence[bytes]) -> dict[bytes, Floats]:
    """The vectors that are kept. A cache that is damaged or can't be opened holds none."""
    found = {}
    with suppress(OSError, sqlite3.Error, ValueError), _opened(fingerprint) as database:
        for key in keys:
            for (value,) in database.execute("SELECT value FROM vectors WHERE key = ?", (key,)):
                found[key] = np.frombuffer(value, dtype="<f4")
    return found


def remember(fingerprint: str, vectors: Mapping[bytes, Floats]) -> None:
    """Keep vectors, if the cache can be written."""
    rows = [(key, vector.astype("<f4").tobytes()) for key, vector in vectors.items()]
    with suppress(OSError, sqlite3.Error), _opened(fingerprint) as database:
        database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
