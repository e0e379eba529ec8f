"""Write a file so that the old one stays whole until the new one is."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ruleout.errors import InputError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, and move it to `path` if the block ends without an error.

    The temporary name ends as `path` does, for writers that choose a format by the name. Missing
    folders are made, a link is followed, and a file that is replaced passes on its permissions.
    """
    given = Path(path)
    if given.is_dir():
        raise InputError(f"{given} is a folder. Name a file to write.")
    if given.exists() and not given.is_file():
        # A device or a pipe, such as /dev/null, must be written to and never replaced.
        with tempfile.TemporaryDirectory() as folder:
            yield (temporary := Path(folder, given.name))
            with temporary.open("rb") as source, given.open("wb") as sink:
                shutil.copyfileobj(source, sink)
        return
    target = given.resolve()
    temporary = target.with_name(f".{secrets.token_hex(4)}.{target.name[-48:]}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(given)) from error
    try:
        if target.exists():
            temporary.chmod(target.stat().st_mode & 0o777 | 0o600)
        yield temporary
        _flush(temporary, os.O_RDWR)
        temporary.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror, str(given)) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)
    with suppress(OSError):  # Windows and some file systems can't flush a folder.
        _flush(target.parent, os.O_RDONLY)


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
