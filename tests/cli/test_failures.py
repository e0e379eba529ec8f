"""Bad input gets a short message, and no failure costs a file."""

import errno
import gc
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ruleout._cli import COMMANDS

POSIX = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX's signals and limits")


def python(code, *arguments):
    command = [sys.executable, "-c", f"import sys\nfrom ruleout._cli import main\n{code}"]
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)


@pytest.fixture
def files(ruleout, plants):
    shutil.copy(plants.train, "train.csv")
    shutil.copy(plants.model, "model")
    Path("cut").write_bytes(Path("model").read_bytes()[:-20])
    Path("few.csv").write_text("size,soyl,age\n1,clay,2\n")
    Path("old").write_text("old")
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("fti", "Did you mean"),
        ("fit train.csv --not not", "--out"),
        ("fit trian.csv --not not --out model", "Did you mean 'train.csv'"),
        ("fit train.csv --not nto --out model", "no column 'nto'"),
        ("fit train.csv --not not --model lineer --out model", "Did you mean 'linear'"),
        ("fit train.csv --not not --loss l_w --out model", "Did you mean 'l-w'"),
        ("fit train.csv --not not --epochs many --out model", "many"),
        ("fit train.csv --not not --holdout 2 --out model", "holdout"),
        ("fit train.csv --not not --classes oak,pine --out model", "'fern' isn't a class"),
        ("fit train.csv --not not --out ./train.csv", "would overwrite the input"),
        ("fit train.csv --not not --out .", "is a folder"),
        ("fit train.csv --not not --out old/model", "can't be written"),
        ("predict model train.csv --out model", "would overwrite the input"),
        ("predict model few.csv --out old", "'soil', which the model needs. Did you mean 'soyl'"),
        ("predict cut train.csv --out old", "cut"),
        ("predict train.csv model --out old", "train.csv"),
        ("predict nothing train.csv --out old", "nothing"),
        ("predict model train.csv --out out.npy", "can't write the format"),
        ("predict model train.csv --out - --json", "both use standard output"),
        ("evaluate model train.csv", "--truth"),
        ("simulate train.csv --truth not --size 3 --out old", "from 1 to 2"),
        ("simulate train.csv --truth not --selection set1 --out old", "10 classes"),
        ("simulate train.csv --truth not --out train.csv", "would overwrite the input"),
        ("demo --out .", "would overwrite train.csv"),
    ],
)
def test_bad_input(ruleout, files, command, said):
    done = ruleout(*command.split(), status=2)
    assert said in done.err
    assert len(done.err) < 500
    assert {path: path.read_bytes() for path in Path().iterdir()} == files


def test_names_cant_steer_the_terminal(ruleout):
    Path("data.csv").write_text("a\x1b[2J,not\n1,x\x1b[31m\n2,y\n")
    done = ruleout("check", "data.csv", "--not", "not")
    assert "\x1b" not in done.out + done.err


@POSIX
def test_a_full_disk(files):
    limited = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))\n"
    done = python(limited + "sys.exit(main('simulate train.csv --truth not --out old'.split()))")
    assert (done.returncode, done.stderr.splitlines()[-1][:26]) == (1, "error: old: File too large")
    assert {path: path.read_bytes() for path in Path().iterdir()} == files


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it stands in for a full disk")
def test_a_full_temporary_folder(ruleout, monkeypatch):
    Path("long.csv").write_text("size,kind\n" + "".join(f"{n / 7},{n % 3}\n" for n in range(2000)))
    command = "fit", "long.csv", "--not", "kind", "--memory", "1e-4", "--out", "model"
    monkeypatch.setattr("sys.unraisablehook", (tracebacks := []).append)
    monkeypatch.setattr("tempfile.TemporaryFile", lambda: Path("/dev/full").open("w+b"))  # noqa: SIM115
    assert "No space left on device. TMPDIR names another" in ruleout(*command, status=1).err
    gc.collect()
    assert not tracebacks

    def nowhere():
        raise FileNotFoundError(errno.ENOENT, "No usable temporary directory found")

    monkeypatch.setattr("tempfile.TemporaryFile", nowhere)
    assert "No usable temporary directory" in ruleout(*command, status=1).err


@POSIX
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_while_writing(files, name):
    done = python(
        "import os, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"os.fsync = lambda _: signal.raise_signal(signal.{name})\n"
        "sys.exit(main('simulate train.csv --truth not --out old'.split()))"
    )
    number = getattr(signal, name)
    assert done.returncode == (-number if name == "SIGKILL" else 128 + number)
    assert "Traceback" not in done.stderr
    assert Path("old").read_text() == "old"
    assert name == "SIGKILL" or set(Path().iterdir()) == set(files)


def test_commands_import_only_what_they_need(files):
    done = python(
        "def run(line, *absent):\n"
        "    assert main(line.split()) == 0, line\n"
        "    assert not {*absent} & {*sys.modules}, (line, {*absent} & {*sys.modules})\n"
        "for command in sys.argv[1:]:\n"
        "    run(f'{command} --help', 'torch', 'sklearn', 'pandas', 'numpy')\n"
        "run('check train.csv --not not', 'torch', 'sklearn')\n"
        "run('simulate train.csv --truth not --out old', 'torch', 'sklearn')\n"
        "run('predict model train.csv --out old', 'torch')\n",
        "",
        *COMMANDS,
    )
    assert done.returncode == 0, done.stderr
