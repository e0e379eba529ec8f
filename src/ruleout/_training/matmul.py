"""The large matrix product of a training step."""

import torch
from torch import Tensor

# On AMD processors with AVX-512, torch's BLAS leaves the wide units idle and oneDNN is over twice
# as fast. With AVX2 it gains a few percent, on large products only. On Intel's, BLAS leads at every
# size. The choice never rests on a timing, so that a seed gives the same result each time.
_LEAST_WORK = {"AVX512": 2**20, "AVX2": 2**26}.get(torch.backends.cpu.get_cpu_capability(), 0)
_PROCESSOR = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and _LEAST_WORK > 0
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    and "Intel" not in _PROCESSOR.get("cpu_name", "")
)


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b.T, outside autograd."""
    if _ONEDNN and a.is_cpu and a.dtype == torch.float32 and a.numel() * len(b) >= _LEAST_WORK:
        return torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], "")
    return a @ b.T
