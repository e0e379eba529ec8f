"""Where the papers' data sets are published, and how a file is fetched and verified."""

import gzip
import hashlib
import zlib
from dataclasses import dataclass
from pathlib import Path

import pooch

from ruleout._cache import cache_folder
from ruleout.errors import InputError

_RETRIES = 2
_IDX_NAMES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)
_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_KMNIST = "http://codh.rois.ac.jp/kmnist/dataset/kmnist/"
TEXTURE_OPENML_ID = 40499


@dataclass(frozen=True)
class Download:
    """A published file. With `unpacked`, the checksum is that of the bytes inside its gzip."""

    path: str
    url: str
    sha256: str
    unpacked: bool = False
    mirrors: tuple[str, ...] = ()


def fetch(file: Download) -> Path:
    """The verified file in the cache. A missing or damaged one is downloaded."""
    path = cache_folder() / file.path
    if path.is_file() and not is_intact(path, file):
        path.unlink()

    def download(url: str, to: str, cache: pooch.Pooch) -> None:
        pooch.HTTPDownloader(chunk_size=2**18)(url, to, cache)
        if not is_intact(Path(to), file):
            raise ValueError("its checksum is wrong")

    faults = []
    for url in (file.url, *file.mirrors):
        cache = pooch.Pooch(cache_folder(), "", {file.path: None}, {file.path: url}, _RETRIES)
        try:
            return Path(cache.fetch(file.path, downloader=download))
        except (OSError, ValueError) as error:
            faults.append(f"{url}: {error}")
    raise InputError(
        f"Couldn't download {'; nor '.join(faults)}. If that stays so, get the file elsewhere and "
        f"save it as {path}, where it is verified. Or save it as DIR/{file.path}, and name that "
        "folder with --data DIR."
    )


def is_intact(path: Path, file: Download) -> bool:
    """Whether its checksum is the published one."""
    try:
        with gzip.open(path) if file.unpacked else path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == file.sha256
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False


def _idx(folder: str, address: str, *sums: str, mirrors: tuple[str, ...] = ()) -> list[Download]:
    return [
        Download(f"{folder}/{name}", address + name, sha256, True, tuple(m + name for m in mirrors))
        for name, sha256 in zip(_IDX_NAMES, sums, strict=True)
    ]


def _uci(folder: str, name: str, sha256: str) -> list[Download]:
    return [Download(f"uci/{name}", f"{_UCI}/{folder}/{name}", sha256)]


SOURCES = {
    "mnist": _idx(
        "mnist",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
    "fashion-mnist": _idx(
        "fashion-mnist",
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
    "kmnist": _idx(
        "kmnist",
        _KMNIST,
        "7112ba9ec422d98de4885262d4a4dff14cc4fefb81c11ace8bf563a8255df5c3",
        "2a16eeae62da984b8bd24fa32e31d47291f01dac3fe84d5594f304f71e7d374b",
        "76fbd229ce87db80dd281af5e6670de4ad0e42fb30a7bd643972994c47c1f42e",
        "a11dc742be8e781a40a92f53d6a4957e7b7d36df2faa097659131ebfd8fd60c6",
        mirrors=(f"https://web.archive.org/web/2024id_/{_KMNIST}",),
    ),
    "20news": [
        Download(
            "20news/20news-bydate.tar.gz",
            "https://ndownloader.figshare.com/files/5975967",
            "8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
        )
    ],
    "cifar10": [
        Download(
            "cifar10/cifar-10-binary.tar.gz",
            "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
            "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
        )
    ],
    "yeast": _uci(
        "yeast", "yeast.data", "7cf61776fc04f527f93bf57a327b863893a1225d82df02d457e8950173218258"
    ),
    "dermatology": _uci(
        "dermatology",
        "dermatology.data",
        "455eba77f72cd087ce54a5a266c514c5f34e85000c8689ad09e796d68ad45742",
    ),
    "control": _uci(
        "synthetic_control-mld",
        "synthetic_control.data",
        "bb716cde4ab0fb4bd512dd90ccc61bf77fc795266b87b786ed273d6ea3fb5a45",
    ),
}
