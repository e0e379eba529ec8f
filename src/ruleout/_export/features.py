"""A model's views as ONNX operations."""

import math

import numpy as np
from onnx import TensorProto
from PIL import Image

from ruleout._arrays import Floats
from ruleout._export.graph import Graph, floats, ints
from ruleout._features.columns import Block
from ruleout._features.combined import Joined, Reduced
from ruleout._features.images import Pixels
from ruleout._features.schema import Schema
from ruleout._features.tabular import CLIP, OneHot, Scaled, Wide


class Features:
    """Adds each view to the graph once, with the inputs that it needs.

    Attributes:
        columns: The columns that each input holds, in order.
    """

    def __init__(self, graph: Graph, schema: Schema) -> None:
        self._graph, self._op, self._schema = graph, graph.op, schema
        self._made: dict[int, str] = {}
        self.columns: dict[str, list[str]] = {}

    def flat(self, block: Block) -> str:
        """The features (n, d). Images keep their channels last."""
        value = self.of(block)
        return self._op("Flatten", value) if isinstance(block, Pixels) else value

    def of(self, block: Block) -> str:
        """The block's features; images are (n, H, W, C)."""
        if id(block) not in self._made:
            self._made[id(block)] = self._added(block)
        return self._made[id(block)]

    def _added(self, block: Block) -> str:
        op = self._op
        match block:
            case Scaled():
                return self._scaled(block)
            case OneHot():
                return self._one_hot(block)
            case Pixels():
                return self._pixels(block)
            case Wide():
                return op("Asinh", self._numbers()) if block.damped else self._numbers()
            case Reduced():
                along = op("MatMul", self.flat(block.block), floats(block.axes))
                return op("Sub", along, floats(block.shift))
        assert isinstance(block, Joined)
        pairs = zip(block.blocks, block.weights, strict=True)
        return op("Concat", *(op("Mul", self.flat(b), floats(w)) for b, w in pairs), axis=1)

    def _named(self, kind: str) -> list[str]:
        return [name for name, own in self._schema.kinds.items() if own == kind]

    def _numbers(self) -> str:
        if self._schema.form == "wide":
            return self._graph.input("numbers", self._schema.shape)
        self.columns["numbers"] = self._named("number")
        return self._graph.input("numbers", [len(self.columns["numbers"])])

    def _scaled(self, block: Scaled) -> str:
        op, given = self._op, self._numbers()
        # A large mean and a small spread would lose their digits in single precision.
        x = op("Cast", given, to=TensorProto.DOUBLE)
        if (bent := block.knee > 0).any():
            ratio = op("Div", op("Sub", x, block.middle), np.where(bent, block.knee, 1.0))
            curved = op("Asinh", op("Cast", ratio, to=TensorProto.FLOAT))
            x = op("Where", bent, op("Cast", curved, to=TensorProto.DOUBLE), x)
        x = op("Cast", op("Div", op("Sub", x, block.mean), block.scale), to=TensorProto.FLOAT)
        gaps = op("IsNaN", given)
        x = op("Clip", op("Where", gaps, floats(0), x), floats(-CLIP), floats(CLIP))
        if not block.gaps.size:
            return x
        flags = op("Gather", op("Cast", gaps, to=TensorProto.FLOAT), ints(block.gaps), axis=1)
        return op("Concat", x, flags, axis=1)

    def _one_hot(self, block: OneHot) -> str:
        op = self._op
        self.columns["categories"] = self._named("category")
        given = self._graph.input("categories", [len(block.levels)], TensorProto.STRING)
        pieces = []
        for at, levels in enumerate(block.levels):
            places = list(range(len(levels) + 1))
            codes = op(
                "LabelEncoder",
                op("Gather", given, ints([at]), axis=1),
                domain="ai.onnx.ml",
                keys_strings=[*levels, ""],
                values_int64s=places,
                default_int64=-1,
            )
            pieces.append(op("Cast", op("Equal", codes, ints(places)), to=TensorProto.FLOAT))
        return op("Concat", *pieces, axis=1)

    def _pixels(self, block: Pixels) -> str:
        op, (channels, height, width) = self._op, block.shape
        if block.column is None:
            given = self._numbers()
            x = op("Where", op("IsNaN", given), floats(0), given)
            rows = columns = math.isqrt(self._schema.shape[0])
        elif self._schema.form == "images":
            x = self._graph.input("images", self._schema.shape)
            rows, columns = self._schema.shape[:2]
        else:
            name = f"images_{block.column + 1}" if block.column else "images"
            self.columns[name] = [self._named("image")[block.column]]
            x = self._graph.input(name, [height, width, channels])
            rows, columns = height, width
        x = op("Reshape", x, ints([-1, rows, columns, channels]))
        if (rows, columns) != (height, width):
            planes = op("Transpose", x, perm=[0, 3, 1, 2])
            planes = op("MatMul", planes, _resizing(columns, width))
            planes = op("MatMul", _resizing(rows, height).T, planes)
            x = op("Transpose", planes, perm=[0, 2, 3, 1])
        return op("Div", op("Sub", x, floats(block.low)), floats(block.high - block.low))


def _resizing(old: int, new: int) -> Floats:
    """The matrix (old, new) that resizes a line of pixels just as Pillow does."""
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    return np.asarray(identity.resize((new, old), Image.Resampling.BILINEAR))
