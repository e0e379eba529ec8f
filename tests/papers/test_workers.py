"""Several processes, and a real Dask cluster on this machine."""

import contextlib
import os
import signal
import socket
from concurrent.futures import CancelledError

import pandas as pd
import pytest

from ruleout import papers
from ruleout.errors import InputError, RuleOutError
from ruleout.papers import _workers

QUICK = {"trials": 2, "epochs": 4, "learning_rates": 0.05}


def test_processes_give_what_one_gives(blobs):
    here, apart = (papers.sweep(blobs, ["log", "l-w"], jobs=n, **QUICK).curves for n in (1, 2))
    pd.testing.assert_frame_equal(apart, here, atol=1e-4)


@pytest.mark.skipif(os.name != "posix", reason="kills a worker by signal")
def test_a_cluster_outlives_a_worker_that_is_killed_midway(blobs, tmp_path):
    distributed = pytest.importorskip("distributed")
    parent, killed, calls = os.getpid(), tmp_path / "killed", []

    def fatal(logits, ruled_out):
        calls.append(None)
        if os.getpid() != parent and len(calls) > 15 and not killed.exists():
            killed.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return logits.softmax(1)[ruled_out].mean()

    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        spread = papers.sweep(blobs, [fatal, "log"], scheduler=cluster.scheduler_address, **QUICK)
    assert int(killed.read_text()) != parent
    here = papers.sweep(blobs, [fatal, "log"], **QUICK)
    pd.testing.assert_frame_equal(spread.curves, here.curves, atol=1e-4)


@pytest.mark.parametrize("fault", [TypeError, Exception, CancelledError])
def test_a_lost_scheduler_is_named_however_the_client_fails(blobs, monkeypatch, fault):
    class Client(contextlib.nullcontext):
        status = "running"

        def nthreads(self):
            return {"worker": 1}

        def submit(self, *_, **__):
            self.status = "closed"
            raise fault

    monkeypatch.setattr(pytest.importorskip("distributed"), "Client", lambda *_, **__: Client())
    with pytest.raises(RuleOutError, match="connection to the Dask scheduler was lost"):
        papers.sweep(blobs, "log", scheduler="tcp://127.0.0.1:1", **QUICK)


def test_an_absent_scheduler_is_named(blobs, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(_workers, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            papers.sweep(blobs, "log", scheduler=address, **QUICK)
