"""A training step recorded once as a CUDA graph, and then replayed."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

# Libraries set themselves up in their first calls, which a graph can't hold.
_WARM_UP = 3


class Replay:
    """Stands for `step`, whose hundreds of small kernels then start in one call.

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
        if self._calls[size] <= _WARM_UP:
            return self._warm_up(arguments)
        if size not in self._graphs:
            graph, places = torch.cuda.CUDAGraph(), [argument.clone() for argument in arguments]
            with torch.cuda.graph(graph, stream=self._stream):
                self._graphs[size] = graph, places, self._step(*places)
        graph, places, result = self._graphs[size]
        for place, argument in zip(places, arguments, strict=True):
            place.copy_(argument)
        graph.replay()
        return result

    def _warm_up(self, arguments: tuple[Tensor, ...]) -> Tensor:
        usual = torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            result = self._step(*arguments)
        usual.wait_stream(self._stream)
        return result
