"""A model's inputs and views as ONNX operations."""

import math
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from onnx import TensorProto
from PIL import Image

from ruleout._arrays import Floats
from ruleout._export.graph import Graph, doubles, floats, ints
from ruleout._export.texts import Texts
from ruleout._features.columns import Block, Columns, Joined, Reduced, leaves, parts
from ruleout._features.embedded import Embedded
from ruleout._features.images import Pixels
from ruleout._features.schema import DATE_PARTS
from ruleout._features.tabular import CLIP, Coded, Levels, OneHot, Scaled, Wide
from ruleout._features.words import Tfidf
from ruleout._io.formats import GAPS
from ruleout._model import Model

FLOAT, DOUBLE = TensorProto.FLOAT, TensorProto.DOUBLE
_CASES = (str.lower, str.upper, str.title, str.capitalize)


class Features:
    """Adds each view to the graph once, with the inputs that it needs."""

    def __init__(self, graph: Graph, model: Model, settings: Columns | None) -> None:
        self._graph, self._op, self._cast, self._schema = graph, graph.op, graph.cast, model.schema
        self._leaves = [block for one in model.members for block in leaves(one.view)]
        self._added: dict[int, str] = {}
        self._settings, self._traced = settings, dict[Any, Any]()
        self._named = model.schema.named_as
        self._n_numbers = len(self._named("number")) + DATE_PARTS * len(self._named("date"))

    def flat(self, block: Block, width: int) -> str:
        """The features (n, width). Images keep their channels last."""
        value = self.of(block, width)
        return self._op("Flatten", value) if isinstance(block, Pixels) else value

    def of(self, block: Block, width: int) -> str:
        """The block's features, of which a row has `width`; images are (n, H, W, C)."""
        if id(block) not in self._added:
            self._added[id(block)] = self._add(block, width)
        return self._added[id(block)]

    def for_trees(self, view: Block) -> str:
        """The features in float64."""
        each = [self._cast(self.flat(block, _width(block)), DOUBLE) for block in parts(view)]
        return self._op("Concat", *each, axis=1)

    def _add(self, block: Block, width: int) -> str:
        op, cast = self._op, self._cast
        match block:
            case Scaled():
                return self._scaled(block)
            case OneHot():
                pairs = zip(self._codes(block), block.levels, strict=True)
                hot = [op("Equal", codes, ints(range(len(one) + 1))) for codes, one in pairs]
                return cast(op("Concat", *hot, axis=1))
            case Coded():
                codes = [cast(op("Add", one, ints(1)), DOUBLE) for one in self._codes(block)]
                return op("Concat", *codes, *[self._numbers] if self._n_numbers else [], axis=1)
            case Pixels():
                return self._pixels(block)
            case Wide():
                given = cast(self._graph.input("numbers", self._schema.shape, DOUBLE, None))
                return op("Asinh", given) if block.damped else given
            case Tfidf():
                return self._texts.tfidf(block)
            case Embedded(pixels=None) if self._settings is not None:
                return self._encoded(block, self._settings)
            case Embedded():
                kind = "text" if block.pixels is None else "image"
                name = _numbered(f"{kind}_embeddings", block.column)
                about = {"name": block.name, "pooling": block.pooling or "own"}
                encoders = self._graph.metadata.setdefault("encoders", {})
                encoders[name] = about | {"prompt": block.prompt}
                return self._graph.input(name, [width], FLOAT, [self._named(kind)[block.column]])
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

    def _encoded(self, block: Embedded, settings: Columns) -> str:
        """The vectors of a column of texts, from its tokens."""
        encoder, column = block.encoder(settings), [self._named("text")[block.column]]
        from ruleout._export.tokens import TracedEncoder

        if encoder not in self._traced:
            self._traced[encoder] = TracedEncoder(encoder, block.prompt, self._schema.formats)
        names = (_numbered(name, block.column) for name in ("input_ids", "attention_mask"))
        tokens = (self._graph.input(name, [None], TensorProto.INT64, column) for name in names)
        return self._traced[encoder].add_to(self._graph, *tokens)

    def _input(self, name: str, kind: str, element: int) -> str:
        """The input that holds all columns of a kind."""
        return self._graph.input(name, [len(self._named(kind))], element, self._named(kind))

    def _strings(self, name: str, kind: str) -> str:
        """An input of strings. A model that reads `N/A` and the like as a gap does so here too."""
        given = self._input(name, kind, TensorProto.STRING)
        if self._schema.formats is None:
            return given
        letters = (zip(gap, gap.upper(), strict=True) for gap in GAPS)
        gaps = sorted({"".join(cased) for one in letters for cased in product(*one)})
        is_gap = self._cast(self._graph.look_up(given, dict.fromkeys(gaps, 1), 0), TensorProto.BOOL)
        return self._op("Where", is_gap, np.array("", object), given)

    @cached_property
    def _texts(self) -> Texts:
        blocks = [one for one in self._leaves if isinstance(one, Tfidf)]
        return Texts(self._graph, self._strings("texts", "text"), blocks)

    def _codes(self, block: Levels) -> list[str]:
        """As `Levels.codes`, each (n, 1). Of other spellings, it knows the usual letter cases."""
        given = self._strings("categories", "category") if block.levels else ""
        codes = []
        for column, levels in enumerate(block.levels):
            cased = {case(level) for level in levels for case in _CASES}
            places = {name: block.place_of_variant(column, name) for name in sorted(cased)}
            places |= {level: place for place, level in enumerate([*levels, ""])}
            cells = self._op("Gather", given, ints([column]), axis=1)
            codes.append(self._graph.look_up(cells, places, -1))
        return codes

    @cached_property
    def _numbers(self) -> str:
        """As `Columns.numbers`, in float64, which a large mean with a small spread needs."""
        each = [self._input("numbers", "number", DOUBLE)] if self._named("number") else []
        if not self._named("date"):
            return each[0]
        each += self._date_parts(self._input("dates", "date", DOUBLE))
        # `each` has the plain numbers, then the dates' first parts, their second ones, and so on.
        places = self._schema.places
        by_date = np.array([places[name][1] for name in self._named("date")])
        held = [*(places[name][1].start for name in self._named("number")), *by_date.T.flat]
        return self._op("Gather", self._op("Concat", *each, axis=1), ints(np.argsort(held)), axis=1)

    def _date_parts(self, seconds: str) -> list[str]:
        """The `DATE_PARTS` numbers of each date."""
        op, seven = self._op, doubles(7)
        days = op("Div", seconds, doubles(86_400))
        whole = op("Floor", days)
        weekday = op("Add", whole, doubles(3))
        weekday = op("Sub", weekday, op("Mul", op("Floor", op("Div", weekday, seven)), seven))
        turns = op("Div", days, doubles(365.2425)), op("Div", weekday, seven)
        angles = op("Mul", op("Concat", *turns, op("Sub", days, whole), axis=1), doubles(2 * np.pi))
        # Vectorised sines differ in their last digit, on which trees do split.
        apply = self._graph.one_by_one if any(isinstance(b, Coded) for b in self._leaves) else op
        return [days, weekday, apply("Sin", angles), apply("Cos", angles)]

    def _scaled(self, block: Scaled) -> str:
        op, cast = self._op, self._cast
        x = self._numbers
        if (bent := block.knee > 0).any():
            ratio = op("Div", op("Sub", x, block.middle), np.where(bent, block.knee, 1.0))
            x = op("Where", bent, cast(op("Asinh", cast(ratio)), DOUBLE), x)
        x = cast(op("Div", op("Sub", x, block.mean), block.scale))
        gaps = op("IsNaN", self._numbers)
        x = op("Clip", op("Where", gaps, floats(0), x), floats(-CLIP), floats(CLIP))
        if not block.gaps.size:
            return x
        return op("Concat", x, op("Gather", cast(gaps), ints(block.gaps), axis=1), axis=1)

    def _pixels(self, block: Pixels) -> str:
        op, (channels, height, width) = self._op, block.shape
        if block.column is None:
            given = self._cast(self._numbers)
            x = op("Where", op("IsNaN", given), floats(0), given)
            rows = columns = math.isqrt(self._n_numbers)
        elif self._schema.form == "images":
            x = self._graph.input("images", self._schema.shape, FLOAT, None)
            rows, columns = self._schema.shape[:2]
        else:
            name, column = _numbered("images", block.column), self._named("image")[block.column]
            x = self._graph.input(name, [height, width, channels], FLOAT, [column])
            rows, columns = height, width
        x = op("Reshape", x, ints([-1, rows, columns, channels]))
        if (rows, columns) != (height, width):
            planes = op("Transpose", x, perm=[0, 3, 1, 2])
            planes = op("MatMul", planes, _resize_matrix(columns, width))
            planes = op("MatMul", _resize_matrix(rows, height).T, planes)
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


def _resize_matrix(old: int, new: int) -> Floats:
    """The matrix (old, new) that resizes a line of pixels just as Pillow does."""
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    return np.asarray(identity.resize((new, old), Image.Resampling.BILINEAR))
