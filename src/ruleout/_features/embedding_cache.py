"""Embeddings kept on disk by the hash of what was embedded, in a file for each encoder."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from ruleout._arrays import Floats
from ruleout._cache import cache_folder

MOST_BYTES = 2 * 10**9


def _path(shelf: str) -> Path:
    return cache_folder() / "embeddings" / f"{shelf}.sqlite"


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA auto_vacuum = FULL")  # The file shrinks as vectors are dropped.
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, value BLOB)")
        yield database
    path.touch()


def recall(shelf: str, keys: Sequence[bytes]) -> dict[bytes, Floats]:
    """The vectors that are kept. A cache that is damaged or can't be opened holds none."""
    found = {}
    with suppress(OSError, sqlite3.Error, ValueError), _opened(_path(shelf)) as database:
        for key in keys:
            for (value,) in database.execute("SELECT value FROM vectors WHERE key = ?", (key,)):
                found[key] = np.frombuffer(value, dtype="<f4")
    return found


def remember(shelf: str, vectors: Mapping[bytes, Floats]) -> None:
    """Keep vectors, if the cache can be written."""
    rows = [(key, vector.astype("<f4").tobytes()) for key, vector in vectors.items()]
    with suppress(OSError, sqlite3.Error):
        with _opened(path := _path(shelf)) as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
        _make_room(path)


def _make_room(path: Path) -> None:
    """Past `MOST_BYTES`, the files longest unused go, and then this one's oldest vectors."""
    size = total = path.stat().st_size
    others = set(path.parent.glob("*.sqlite")) - {path}
    for other in sorted(others, key=lambda other: -other.stat().st_mtime):
        if (total := total + other.stat().st_size) > MOST_BYTES:
            other.unlink()
    if size > MOST_BYTES:
        with _opened(path) as database:
            database.execute(
                "DELETE FROM vectors WHERE rowid <= "
                "(SELECT max(rowid) - count(*) * ? FROM vectors)",
                (0.9 * MOST_BYTES / size,),
            )
