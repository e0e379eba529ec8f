"""What each process runs in test_workers.py: `worker.py CASE FOLDER`."""

import os
import signal
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch

import ruleout
from ruleout import RuleOutClassifier
from ruleout._training import context, distributed
from ruleout._training.trainer import Trainer
from ruleout.errors import InputError

TRUTH = np.arange(1300) % 4
X = 2.5 * np.eye(4, 6)[TRUTH] + np.random.default_rng(0).normal(size=(1300, 6))
Y = ruleout.simulate(TRUTH, size="random")


def hardest_half(logits, ruled_out):
    """No sum of the workers' own losses would give this one."""
    values = (logits.softmax(1) * ruled_out).sum(1)
    return values.topk(len(values) // 2 + 1).values.mean()


def module():
    torch.manual_seed(int(os.environ.get("RANK", 0)))  # Each worker draws other weights.
    return torch.nn.Linear(6, 4)


# 126 rows give 101 to train on. In batches of 33, two workers get 16 and 17, and then 2 rows
# are left, which are too few to share.
CASES = {
    **{name: {"model": "linear", "loss": name} for name in ("free", "nn", "ga", "scarce")},
    "before": {"model": "mlp", "loss": "l-w", "decompose": "before"},
    "dropout": {"model": "mlp"},
    "own": {"model": module, "loss": hardest_half},
    "streamed": {"model": "linear", "loss": "nn", "memory": 1e-6},
}


def fitted(name, **more):
    options = CASES[name] | more
    if callable(options["model"]):
        options["model"] = options["model"]()
    n = 1300 if "memory" in options else 126
    model = RuleOutClassifier(selection="uniform", epochs=3, batch_size=33, **options)
    return model.fit(X[:n], Y[:n])


def compare(folder, rank):
    shares, step = set(), Trainer._step

    def watched(self, objective, x, examples, *rest):
        shares.add((x.shape[0], len(examples)))
        return step(self, objective, x, examples, *rest)

    Trainer._step = watched
    found = {name: fitted(name).predict_proba(X) for name in CASES}
    cnn = RuleOutClassifier("cnn", "log", "uniform", None, epochs=2)
    images = np.tile(X[:, :, None], 6)
    found["cnn"] = cnn.fit(images[:100], Y[:100]).predict_proba(images[:100])
    refusals = []
    for options in ({"learning_rate": 0.1 + rank}, {"time_limit": 60}):
        try:
            fitted("free", **options)
        except InputError as error:
            refusals.append(str(error))
    np.savez(folder / f"{rank}.npz", shares=list(shares), refusals=refusals, **found)


def fail(folder, rank, how):
    """The second worker gets the signal in its sixth epoch, once."""
    context.SECONDS_BETWEEN, train, done = 0, Trainer._one_epoch, []

    def failing(*arguments):
        if rank == 1 and len(done) == 5 and not (folder / "failed").exists():
            (folder / "failed").touch()
            os.kill(os.getpid(), how)
        if how == signal.SIGSTOP and len(done) == 4:
            group = torch.distributed.group.WORLD
            torch.distributed.distributed_c10d._set_pg_timeout(timedelta(seconds=3), group)
        done.append(1)
        return train(*arguments)

    Trainer._one_epoch = failing
    model = fitted("streamed", checkpoints=folder / f"kept{rank}")
    np.savez(folder / f"{rank}.npz", found=model.predict_proba(X), epochs=len(done))


if __name__ == "__main__":
    if "RANK" not in os.environ:  # Without a launcher, this process starts the second worker.
        os.environ["RANK"] = "0" if os.fork() else "1"
    case, where = sys.argv[1], (Path(sys.argv[2]), int(os.environ["RANK"]))
    distributed.PATIENCE = timedelta(minutes=3)
    compare(*where) if case == "compare" else fail(*where, getattr(signal, case))
