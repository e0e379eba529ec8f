"""Two real processes on the loopback interface."""

import contextlib
import os
import runpy
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ruleout

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
SCRIPT = str(Path(__file__).with_name("worker.py"))
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
TORCHRUN = "torch.distributed.run"
ALONE = runpy.run_path(SCRIPT)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def forked(*words):
    """Torchrun with `worker.py`'s imports made once, and not again in each worker."""
    start = f"from runpy import *; run_path({SCRIPT!r}); run_module({TORCHRUN!r}, {{}}, '__main__')"
    return torchrun("--start-method", "fork", "--run-path", *words, start=("-c", start))


def torchrun(*words, start=("-m", TORCHRUN)):
    launcher = [sys.executable, *start, "--nproc-per-node", "2"]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    done = subprocess.run(
        [*launcher, *map(str, words)],
        env=os.environ | LOOPBACK,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def alone(name):
    return ALONE["fitted"](name, device="cpu").predict_proba(ALONE["X"])


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    forked(SCRIPT, "compare", folder)
    return [dict(np.load(folder / f"{rank}.npz")) for rank in range(2)]


@pytest.mark.parametrize("name", ALONE["CASES"])
def test_two_give_what_one_gives(pair, name):
    np.testing.assert_array_equal(pair[0][name], pair[1][name])
    np.testing.assert_allclose(pair[0][name], alone(name), atol=1e-4)
    assert np.ptp(pair[0][name], axis=0).max() > 0.01


def test_each_took_only_its_uneven_share(pair):
    first, second = ({tuple(share) for share in one["shares"].tolist()} for one in pair)
    assert {(16, 33), (2, 2)} <= first
    assert {(17, 33), (2, 2)} <= second
    assert (33, 33) not in first | second


def test_without_a_seed_and_with_batch_norm_they_end_with_one_model(pair):
    np.testing.assert_array_equal(pair[0]["cnn"], pair[1]["cnn"])


def test_both_refuse_what_would_split_them(pair):
    for one in pair:
        differing, timed = one["refusals"]
        assert "The workers differ in their data or options" in differing
        assert "A time limit can't hold under torchrun" in timed


def test_a_restart_resumes_from_the_first_workers_folder(tmp_path):
    forked("--max-restarts", 1, SCRIPT, "SIGKILL", tmp_path)
    assert (tmp_path / "failed").exists()
    for rank in range(2):
        result = np.load(tmp_path / f"{rank}.npz")
        np.testing.assert_allclose(result["found"], alone("streamed"), atol=1e-4)
        # 3 epochs on the sample and 3 passes of 5 pieces, of which 5 were done; or 4 were saved.
        assert result["epochs"] in (13, 14)


@pytest.mark.parametrize("how", ["SIGKILL", "SIGSTOP"])
def test_a_dead_or_frozen_worker_is_an_error_and_no_hang(tmp_path, how):
    """With no launcher to stop it, the survivor must notice by itself."""
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    with (told := tmp_path / "told.txt").open("w") as stderr:
        survivor = subprocess.Popen(
            [sys.executable, SCRIPT, how, tmp_path],
            env=os.environ | LOOPBACK | shared,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        assert survivor.wait(timeout=600) == 1
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(survivor.pid, signal.SIGKILL)
    assert "TrainingError: Another worker died or stopped answering" in told.read_text()


def test_the_command_speaks_and_writes_once(command, tmp_path, clouds):
    x, _, y = (part[::30] for part in clouds)
    rows = pd.DataFrame(x, columns=list("abcdef")).assign(wrong=np.asarray(y).argmax(axis=1))
    rows.to_csv("rows.csv", index=False)
    line = "fit rows.csv --not wrong --model mlp --loss ga --epochs 3 --device cpu --out"
    told = torchrun("-m", "ruleout", *line.split(), "two")
    assert told.count("Saved the model") == told.count("2 workers shared") == 1
    command(f"{line} one")
    one, two = (ruleout.load(name).predict_proba(rows) for name in ("one", "two"))
    np.testing.assert_allclose(two, one, atol=1e-4)
