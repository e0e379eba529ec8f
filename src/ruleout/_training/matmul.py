"""The large matrix product of a training step."""

import torch
from torch import Tensor

# On AMD processors with AVX-512, torch's BLAS leaves the wide units idle and oneDNN is over twice
# as fast. With AVX2, and on Intel's, BLAS leads. The choice never rests on a timing, so that a seed
# gives the same result each time.
_LEAST_WORK = 2**20
_PROCESSOR = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    and "Intel" not in _PROCESSOR.get("cpu_name", "")
)


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b.T, outside autograd."""
    if _ONEDNN and a.is_cpu and a.dtype == torch.float32 and a.numel() * len(b) >= _LEAST_WORK:
        return torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], "")
    return a @ b.T
