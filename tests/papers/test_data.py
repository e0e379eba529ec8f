import io
import shutil
import tarfile

import numpy as np
import pytest

from ruleout import papers
from ruleout.errors import InputError


def write_archive(path, members):
    path.parent.mkdir()
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


@pytest.fixture
def cifar_folder(tmp_path):
    # Every image is red on its top row, and black elsewhere.
    image = np.zeros((3, 32, 32), np.uint8)
    image[0, 0] = 255
    batch = b"".join(bytes([row % 10]) + image.tobytes() for row in range(20))
    names = [f"cifar-10-batches-bin/{name}.bin" for name in ("data_batch_1", "test_batch")]
    write_archive(tmp_path / "cifar10/cifar-10-binary-part.tar.gz", dict.fromkeys(names, batch))
    return tmp_path


def test_idx_pixels_lie_in_the_unit_interval(small_folder):
    data = papers.load_dataset("kmnist", small_folder)
    assert (data.x.shape, data.x_test.shape, data.x.max()) == ((600, 4, 4), (200, 4, 4), 1)
    assert (data.x.reshape(600, -1).argmax(1) == data.y).all()


def test_cifar_is_normalised_as_in_the_paper(cifar_folder):
    data = papers.load_dataset("cifar10", cifar_folder)
    assert data.x[3, 0, 5] == pytest.approx([2.0591, -1.9844, -1.7107], abs=1e-3)
    assert data.x[3, 1, 5, 0] == pytest.approx(-1.9895, abs=1e-3)


def test_results_on_a_part_of_cifar_are_flagged(cifar_folder):
    quick = {"trials": 1, "epochs": 1, "learning_rates": 1e-3}
    results = papers.reproduce(
        "feng2020-main", dataset="cifar10", loss="log", data=cifar_folder, **quick
    )
    assert results.table.model.tolist() == ["resnet32", "densenet22"]
    assert set(results.table.note) == {"short: 1 of 250 epochs; partial data: 20 rows"}
    assert "partial data" in repr(results)


def test_news_features_are_cached_by_content(tmp_path, cache):
    posts = {
        f"20news-bydate-{part}/{group}/{number}": f"{group} word{number % 3} caf\xe9".encode("l1")
        for part in ("train", "test")
        for group in ("autos", "space")
        for number in range(6)
    }
    write_archive(tmp_path / "20news/20news-bydate.tar.gz", posts)
    first = papers.load_dataset("20news", tmp_path)
    assert (len(first.x), first.classes.tolist(), first.x_test) == (24, ["autos", "space"], None)
    (kept,) = cache.rglob("*.npy")
    kept.write_bytes(b"damaged")
    assert papers.load_dataset("20news", tmp_path).x == pytest.approx(first.x)
    assert np.load(kept) == pytest.approx(first.x)


def test_texture_from_openml_is_checked(monkeypatch):
    reply = [np.zeros((5500, 40)), np.repeat(np.arange(11), 500)]
    monkeypatch.setattr("sklearn.datasets.fetch_openml", lambda **options: reply)
    assert len(papers.load_dataset("texture").classes) == 11
    reply[0] = reply[0][:, 1:]
    with pytest.raises(InputError, match=r"OpenML.*40 features"):
        papers.load_dataset("texture")


@pytest.mark.parametrize(
    ("name", "training", "test", "features", "classes"),
    [  # Table 5 of Feng et al.
        ("kmnist", 60_000, 10_000, 784, 10),
        ("yeast", 1335, 149, 8, 10),
        ("texture", 4950, 550, 40, 11),
        ("dermatology", 329, 37, 34, 6),
        ("control", 540, 60, 60, 6),
    ],
)
def test_real_sets_have_the_published_sizes(data_folder, name, training, test, features, classes):
    data = papers.load_dataset(name, data_folder)
    (x, _), (_, y_validation), (x_test, _) = data.split(0).values()
    assert len(x) + len(y_validation) == training
    assert (len(x_test), x_test[0].size, len(data.classes)) == (test, features, classes)
    assert np.isfinite(x).all()
    assert not data.partial


def test_missing_and_damaged_files_are_named(small_folder, tmp_path):
    with pytest.raises(InputError, match="doesn't exist"):
        papers.load_dataset("mnist", tmp_path / "absent")
    with pytest.raises(InputError, match=r"yeast\.data is missing"):
        papers.load_dataset("yeast", small_folder)
    shutil.copytree(small_folder / "mnist", tmp_path / "mnist")
    path = tmp_path / "mnist" / "train-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="Couldn't read mnist"):
        papers.load_dataset("mnist", tmp_path)


def test_a_split_is_a_partition():
    parts = papers.Dataset("rows", np.arange(100)[:, None], np.arange(100) % 3).split(seed=4)
    rows = [parts[name][0][:, 0].tolist() for name in ("train", "validation", "test")]
    assert [len(part) for part in rows] == [81, 9, 10]
    assert sorted(rows[0] + rows[1] + rows[2]) == list(range(100))
    assert all((y == x[:, 0] % 3).all() for x, y in parts.values())


def test_only_training_rows_set_the_scale():
    x = np.column_stack([np.arange(50.0), np.ones(50)])
    data = papers.Dataset("rows", x, np.arange(50) % 2, x + 1000, np.zeros(50), standardize=True)
    parts = data.split(seed=0)
    assert parts["train"][0].mean(0) == pytest.approx([0, 0], abs=1e-6)
    assert parts["train"][0].std(0) == pytest.approx([1, 0])
    assert parts["test"][0].min() > 50


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((30, 2)), np.arange(29), "inconsistent numbers of samples"),
        (np.full((30, 2), np.nan), np.arange(30), "NaN"),
        (np.full((30, 2), "a"), np.arange(30), "convert string to float"),
        (np.ones((30, 2)), np.zeros(30), "one class"),
        (np.ones((30, 2)), [None, "a", "b"] * 10, "gaps"),
        (np.ones((5, 2)), np.arange(5), "20 or more"),
    ],
)
def test_unusable_rows_are_refused(x, y, message):
    with pytest.raises(InputError, match=message):
        papers.Dataset("mine", x, y)
