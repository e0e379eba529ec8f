"""A model's views as ONNX operations."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from onnx import TensorProto
from PIL import Image

from ruleout._arrays import Floats
from ruleout._export.graph import Graph, floats, ints
from ruleout._export.table import Table
from ruleout._export.texts import Texts
from ruleout._features.columns import Block
from ruleout._features.combined import Joined, Reduced, leaves, parts
from ruleout._features.embedded import Embedded
from ruleout._features.images import Pixels
from ruleout._features.tabular import CLIP, Coded, OneHot, Scaled, Wide
from ruleout._features.words import Tfidf
from ruleout._model import Model


class Features:
    """Adds each view to the graph once, with the inputs that it needs.

    Attributes:
        table: The inputs of numbers, dates and categories, and each input's columns.
        encoders: For each input of embeddings, how they are made.
    """

    def __init__(self, graph: Graph, model: Model) -> None:
        self._graph, self._op, self._schema = graph, graph.op, model.schema
        self._leaves = [block for one in model.members for block in leaves(one.view)]
        self._made: dict[int, str] = {}
        # A number that is rounded may cross a tree's threshold.
        exact = any(isinstance(block, Coded) for block in self._leaves)
        self.table = Table(graph, model.schema, exact)
        self.encoders: dict[str, dict[str, Any]] = {}

    def flat(self, block: Block, width: int) -> str:
        """The features (n, width). Images keep their channels last."""
        value = self.of(block, width)
        return self._op("Flatten", value) if isinstance(block, Pixels) else value

    def of(self, block: Block, width: int) -> str:
        """The block's features, of which a row has `width`; images are (n, H, W, C)."""
        if id(block) not in self._made:
            self._made[id(block)] = self._added(block, width)
        return self._made[id(block)]

    def for_trees(self, view: Block) -> str:
        """The features in double precision."""
        assert isinstance(view, Joined)
        each = [self.flat(block, _width(block)) for block in view.blocks]
        return self._op(
            "Concat", *(self._op("Cast", x, to=TensorProto.DOUBLE) for x in each), axis=1
        )

    def _added(self, block: Block, width: int) -> str:
        op, table = self._op, self.table
        match block:
            case Scaled():
                return self._scaled(block)
            case OneHot():
                pairs = zip(table.codes(block), block.levels, strict=True)
                hot = [op("Equal", codes, ints(range(len(one) + 1))) for codes, one in pairs]
                return op("Cast", op("Concat", *hot, axis=1), to=TensorProto.FLOAT)
            case Coded():
                codes = [op("Add", one, ints(1)) for one in table.codes(block)]
                each = [op("Cast", one, to=TensorProto.DOUBLE) for one in codes]
                return op("Concat", *each, *[table.numbers] if table.width else [], axis=1)
            case Pixels():
                return self._pixels(block)
            case Wide():
                given = self._graph.input("numbers", self._schema.shape)
                return op("Asinh", given) if block.damped else given
            case Tfidf():
                return self._texts.tfidf(block)
            case Embedded():
                return self._embeddings(block, width)
            case Reduced():
                along = op("MatMul", self.flat(block.block, len(block.axes)), floats(block.axes))
                return op("Sub", along, floats(block.shift))
        assert isinstance(block, Joined)
        # No block says how long an embedding is, so they share what the others leave.
        widths = [_width(one) for one in block.blocks]
        left = (width - sum(widths)) // max(widths.count(0), 1)
        pieces = (
            op("Mul", self.flat(one, own or left), floats(weight))
            for one, own, weight in zip(block.blocks, widths, block.weights, strict=True)
        )
        return op("Concat", *pieces, axis=1)

    @cached_property
    def _texts(self) -> Texts:
        given = self.table.words("texts", "text")
        return Texts(self._graph, given, [one for one in self._leaves if isinstance(one, Tfidf)])

    def _embeddings(self, block: Embedded, width: int) -> str:
        kind = "text" if block.pixels is None else "image"
        name = _numbered(f"{kind}_embeddings", block.column)
        self.table.columns[name] = [self.table.named(kind)[block.column]]
        self.encoders[name] = {"name": block.name, "pooling": block.pooling, "prompt": block.prompt}
        return self._graph.input(name, [width])

    def _scaled(self, block: Scaled) -> str:
        op = self._op
        x = given = self.table.numbers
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

    def _pixels(self, block: Pixels) -> str:
        op, (channels, height, width) = self._op, block.shape
        if block.column is None:
            given = op("Cast", self.table.numbers, to=TensorProto.FLOAT)
            x = op("Where", op("IsNaN", given), floats(0), given)
            rows = columns = math.isqrt(self.table.width)
        elif self._schema.form == "images":
            x = self._graph.input("images", self._schema.shape)
            rows, columns = self._schema.shape[:2]
        else:
            name = _numbered("images", block.column)
            self.table.columns[name] = [self.table.named("image")[block.column]]
            x = self._graph.input(name, [height, width, channels])
            rows, columns = height, width
        x = op("Reshape", x, ints([-1, rows, columns, channels]))
        if (rows, columns) != (height, width):
            planes = op("Transpose", x, perm=[0, 3, 1, 2])
            planes = op("MatMul", planes, _resizing(columns, width))
            planes = op("MatMul", _resizing(rows, height).T, planes)
            x = op("Transpose", planes, perm=[0, 2, 3, 1])
        return op("Div", op("Sub", x, floats(block.low)), floats(block.high - block.low))


def _numbered(name: str, column: int) -> str:
    return f"{name}_{column + 1}" if column else name


def _width(block: Block) -> int:
    """How many features a part of a view has; 0 where the block doesn't say."""
    match block:
        case Scaled():
            return len(block.mean) + len(block.gaps)
        case OneHot():
            return sum(len(levels) + 1 for levels in block.levels)
        case Pixels():
            return math.prod(block.shape)
        case Tfidf():
            return len(block.terms)
        case Reduced():
            return len(block.shift)
    return sum(map(_width, parts(block)))


def _resizing(old: int, new: int) -> Floats:
    """The matrix (old, new) that resizes a line of pixels just as Pillow does."""
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    return np.asarray(identity.resize((new, old), Image.Resampling.BILINEAR))
