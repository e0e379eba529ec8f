"""Where tensors live, and how runs are seeded there."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ruleout._messages import shown
from ruleout.errors import InputError


def _count_gpus() -> int:
    """`device_count` alone also counts GPUs whose driver is too old to use."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def pick_device(name: str = "auto") -> torch.device:
    """The device of that name. "auto" is CUDA, else MPS, else the CPU."""
    counts = {"cuda": _count_gpus(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    present = [kind for kind, count in counts.items() if count]
    try:
        device = torch.device(present[0] if name == "auto" else name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or (device.index or 0) >= counts.get(device.type, 0):
        raise InputError(
            f"There is no device {shown(name)} here. Choose from: auto, {', '.join(present)}."
        )
    return device


def half_precision(device: torch.device) -> bool:
    """Whether the device computes faster in bfloat16."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and native()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's own generators for a while, and leave the caller's as they were."""
    with torch.random.fork_rng(devices=range(_count_gpus()), device_type="cuda"):
        torch.manual_seed(seed)
        yield
