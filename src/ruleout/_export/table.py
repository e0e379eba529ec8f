"""A table's numbers, dates and categories as a graph's inputs."""

from functools import cached_property
from itertools import product

import numpy as np
from onnx import TensorProto

from ruleout._export.graph import Graph, doubles, ints
from ruleout._features.schema import Schema
from ruleout._features.tabular import Levels
from ruleout._features.values import DATE_PARTS
from ruleout._io.formats import GAPS

_SECONDS_A_DAY = 86_400
_CASES = (str.lower, str.upper, str.title, str.capitalize)


class Table:
    """Adds an input when it is first needed. With `exact`, numbers come in double precision.

    Attributes:
        columns: The columns that each input holds, in order.
        width: How many columns `numbers` gives.
    """

    def __init__(self, graph: Graph, schema: Schema, exact: bool) -> None:
        self._graph, self._op, self._schema, self._exact = graph, graph.op, schema, exact
        self.columns: dict[str, list[str]] = {}
        self.width = len(self.named("number")) + DATE_PARTS * len(self.named("date"))

    def named(self, kind: str) -> list[str]:
        """The columns of a kind."""
        return [name for name, own in self._schema.kinds.items() if own == kind]

    def input(self, name: str, kind: str, element: int) -> str:
        """The input that holds all columns of a kind."""
        self.columns[name] = self.named(kind)
        return self._graph.input(name, [len(self.columns[name])], element)

    def words(self, name: str, kind: str) -> str:
        """An input of strings. A model that reads `N/A` and the like as a gap does so here too."""
        op, given = self._op, self.input(name, kind, TensorProto.STRING)
        if self._schema.formats is None:
            return given
        letters = (zip(gap, gap.upper(), strict=True) for gap in GAPS)
        gaps = sorted({"".join(cased) for one in letters for cased in product(*one)})
        found = op(
            "LabelEncoder",
            given,
            domain="ai.onnx.ml",
            keys_strings=gaps,
            values_int64s=[1] * len(gaps),
            default_int64=0,
        )
        return op("Where", op("Cast", found, to=TensorProto.BOOL), np.array("", object), given)

    @cached_property
    def numbers(self) -> str:
        """As `Columns.numbers`. A large mean and a small spread need double precision."""
        op, each = self._op, []
        if plain := len(self.named("number")):
            element = TensorProto.DOUBLE if self._exact else TensorProto.FLOAT
            each.append(op("Cast", self.input("numbers", "number", element), to=TensorProto.DOUBLE))
        if not (dates := len(self.named("date"))):
            return each[0]
        each += self._of_dates(self.input("dates", "date", TensorProto.DOUBLE))
        places = {
            "number": ([at] for at in range(plain)),
            "date": (range(plain + at, self.width, dates) for at in range(dates)),
        }
        kinds = (kind for kind in self._schema.kinds.values() if kind in places)
        order = [at for kind in kinds for at in next(places[kind])]
        return op("Gather", op("Concat", *each, axis=1), ints(order), axis=1)

    def _of_dates(self, seconds: str) -> list[str]:
        """As `_features.values.dates`."""
        op = self._op
        days = op("Div", seconds, doubles(_SECONDS_A_DAY))
        whole = op("Floor", days)
        weekday = op("Add", whole, doubles(3))
        weekday = op(
            "Sub", weekday, op("Mul", op("Floor", op("Div", weekday, doubles(7))), doubles(7))
        )
        shares = op("Div", days, doubles(365.2425)), op("Div", weekday, doubles(7))
        turns = [op("Mul", one, doubles(2 * np.pi)) for one in (*shares, op("Sub", days, whole))]
        # The sines of many numbers at once differ in their last digit, on which trees do split.
        wave = self._graph.one_by_one if self._exact else op
        return [
            days,
            weekday,
            *(wave(kind, op("Concat", *turns, axis=1)) for kind in ("Sin", "Cos")),
        ]

    @cached_property
    def _categories(self) -> str:
        return self.words("categories", "category")

    def codes(self, block: Levels) -> list[str]:
        """As `Levels.codes`, each (n, 1). Of other spellings, it knows the usual letter cases."""
        found = []
        for at, levels in enumerate(block.levels):
            cased = {case(level) for level in levels for case in _CASES}
            places = {name: block.place_of_variant(at, name) for name in sorted(cased)}
            places |= {level: place for place, level in enumerate([*levels, ""])}
            found.append(
                self._op(
                    "LabelEncoder",
                    self._op("Gather", self._categories, ints([at]), axis=1),
                    domain="ai.onnx.ml",
                    keys_strings=list(places),
                    values_int64s=list(places.values()),
                    default_int64=-1,
                )
            )
        return found
