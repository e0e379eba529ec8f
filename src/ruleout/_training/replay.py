"""A training step as a CUDA graph."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

# Libraries set themselves up in their first calls, which a CUDA graph can't hold.
_WARM_UP_STEPS = 3


class Replay:
    """Records `step` as a CUDA graph, which starts its hundreds of small kernels in one call.

    The step's work may depend on the length of its arguments and on tensors that change in place,
    and on nothing else. What a call returns is overwritten by the next.
    """

    def __init__(self, step: Callable[..., Tensor], device: torch.device) -> None:
        self._step, self._stream = step, torch.cuda.Stream(device)
        self._calls: Counter[int] = Counter()
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, *arguments: Tensor) -> Tensor:
        size = len(arguments[0])
        self._calls[size] += 1
        if self._calls[size] <= _WARM_UP_STEPS:
            return self._warm_up(arguments)
        if size not in self._graphs:
            graph, inputs = torch.cuda.CUDAGraph(), [argument.clone() for argument in arguments]
            with torch.cuda.graph(graph, stream=self._stream):
                self._graphs[size] = graph, inputs, self._step(*inputs)
        graph, inputs, result = self._graphs[size]
        for buffer, argument in zip(inputs, arguments, strict=True):
            buffer.copy_(argument)
        graph.replay()
        return result

    def _warm_up(self, arguments: tuple[Tensor, ...]) -> Tensor:
        main_stream = torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(main_stream)
        with torch.cuda.stream(self._stream):
            result = self._step(*arguments)
        main_stream.wait_stream(self._stream)
        return result
