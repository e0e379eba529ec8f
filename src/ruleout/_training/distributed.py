"""The processes that torchrun starts for one fit, and what passes between them.

Only tensors pass, so nothing that a worker receives can run code.
"""

import atexit
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor
from torch import distributed as dist
from torch.distributed.rendezvous import rendezvous

from ruleout.errors import InputError, TrainingError

PATIENCE = timedelta(minutes=10)


class Workers:
    """This process among the others. Each calls the same methods in the same order."""

    def __init__(self) -> None:
        """Join the caller's process group, or start one from torchrun's variables."""
        if not dist.is_initialized():
            cuda = torch.cuda.is_available() and dist.is_nccl_available()
            if cuda:
                local = int(os.environ.get("LOCAL_RANK", 0))
                torch.cuda.set_device(local % torch.cuda.device_count())
            with _report_lost_worker():
                store, rank, size = next(rendezvous("env://", timeout=PATIENCE))
                # torchrun's store outlives a restart, with the dead workers' addresses in it.
                attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
                dist.init_process_group(
                    "cpu:gloo,cuda:nccl" if cuda else "gloo",
                    store=dist.PrefixStore(f"ruleout/{attempt}", store),  # type: ignore[attr-defined]
                    rank=rank,
                    world_size=size,
                    timeout=PATIENCE,
                )
            atexit.register(_leave)
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        on_gpus_only = dist.get_backend() == "nccl"
        self._home = torch.device("cuda" if on_gpus_only else "cpu")

    def share(self, rows: int) -> slice | None:
        """This worker's rows of a batch; None where it is so small that each takes all of it."""
        if rows < 2 * self.size:
            return None
        return slice(rows * self.rank // self.size, rows * (self.rank + 1) // self.size)

    def total(self, tensors: list[Tensor]) -> list[Tensor]:
        """Each tensor summed over the workers, in one exchange."""
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        flat = flat if flat.is_cuda else flat.to(self._home)
        with _report_lost_worker():
            dist.all_reduce(flat)
        parts = flat.split([tensor.numel() for tensor in tensors])
        return [
            torch.empty_like(tensor).copy_(part.view(tensor.shape))
            for tensor, part in zip(tensors, parts, strict=True)
        ]

    def from_first(self, content: bytes) -> bytes:
        """Broadcast the first worker's bytes."""
        length = torch.tensor(len(content), device=self._home)
        with _report_lost_worker():
            dist.broadcast(length, 0)
            if not (size := int(length)):
                return b""
            own = bytearray(content if self.rank == 0 else size)
            sent = torch.frombuffer(own, dtype=torch.uint8).to(self._home)
            dist.broadcast(sent, 0)
        return sent.cpu().numpy().tobytes()

    def agree(self, text: str, what: str) -> None:
        """Stop every worker unless all pass the same text."""
        digest = hashlib.sha256(text.encode(errors="replace")).digest()
        differs = torch.tensor([float(self.from_first(digest) != digest)])
        if self.total([differs])[0].item():
            raise InputError(
                f"The workers differ in {what}. Give each all the rows, the same options and the "
                "same versions; they share out the work themselves."
            )


@contextmanager
def _report_lost_worker() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, TimeoutError) as error:
        cause = " ".join(str(error).split())[:200]
        raise TrainingError(
            "Another worker died or stopped answering. Start the same command again, and it "
            f"resumes from its last checkpoint, if it has one. ({cause})"
        ) from error


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
