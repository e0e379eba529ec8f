"""`Views`: the training rows' features, in the form that each family of learners takes."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ruleout._arrays import Ints
from ruleout._features.columns import Block, Columns, Joined, Reduced, sample, spread
from ruleout._features.embedded import Embedded, embedded_blocks
from ruleout._features.images import Pixels, is_square, looks_like_images
from ruleout._features.tabular import (
    ALL_LEVELS,
    DENSE_LEVELS,
    Coded,
    OneHot,
    Raw,
    Scaled,
    Wide,
    levels_of,
)
from ruleout._features.words import Tfidf
from ruleout.errors import InputError

_COMPONENTS = 100
_MOST_DENSE_COLUMNS = 1024


class Views:
    """Blocks fitted to the training rows, each when first asked for. No label is looked at."""

    def __init__(self, columns: Columns, encoder: str) -> None:
        self.columns = columns
        self._encoder = encoder

    @cached_property
    def embedded(self) -> list[Embedded]:
        """The columns that a pretrained encoder reads."""
        return embedded_blocks(self.columns, self._pixels, self._encoder)

    @cached_property
    def text_encoder(self) -> Any:
        """The encoder that could be tuned, or None."""
        encoders = (block.encoder(self.columns) for block in self.embedded)
        return next((one for one in encoders if one.kinds == ["text"]), None)

    @staticmethod
    def positions(columns: Columns) -> Ints:
        """For a learner that reads the rows itself."""
        return np.arange(len(columns))

    @cached_property
    def is_images(self) -> bool:
        """Whether each row is one image and nothing else."""
        columns = self.columns
        alone = len(columns.images) == 1 and not (self.has_table or columns.texts)
        return alone or looks_like_images(columns)

    @property
    def has_table(self) -> bool:
        """Whether there are numbers or categories."""
        return bool(self.columns.numbers.shape[1] or self.columns.categories)

    @cached_property
    def is_sparse(self) -> bool:
        """Whether `sparse` holds anything that `dense` leaves out."""
        many = any(len(levels) > DENSE_LEVELS for levels in self._levels)
        return many or bool(self.columns.texts) or self.columns.wide is not None

    @cached_property
    def images(self) -> Block:
        """The first image column, for convolutional networks."""
        if self.columns.images:
            return self._pixels[0]
        if not is_square(self.columns):
            raise InputError(
                "A convolutional network needs images: an array (n, H, W[, C]) or a column of "
                "paths. For other data, choose the model auto, linear, mlp or trees."
            )
        return Pixels.fit(self.columns, None)

    @cached_property
    def sparse(self) -> Block:
        """Every term and level, for a linear model."""
        table = self._table(OneHot(self._levels, dense=False))
        return self._joined(table, self._terms + self._image_summaries)

    @cached_property
    def full(self) -> Block:
        """Every number and pixel, for a linear model."""
        width = self.columns.numbers.shape[1] + sum(math.prod(one.shape) for one in self._pixels)
        if self.embedded or self.is_sparse or width > _MOST_DENSE_COLUMNS:
            return self.dense
        return self._joined(self._table(self._one_hot), list(self._pixels))

    @cached_property
    def dense(self) -> Block:
        """At most some hundreds of columns, for kernels and networks."""
        if self.is_images and not self.embedded:
            return Reduced.fit(self.columns, self.images, _COMPONENTS)
        table = self._table(self._one_hot)
        if table and (width := self.columns.through(table).shape[1]) > 2 * _COMPONENTS:
            reduced = Reduced.fit(self.columns, table, _COMPONENTS)
            kept = (self._spread(reduced) / self._spread(table)) ** 2
            if kept >= 0.75:
                table = reduced
            elif width > _MOST_DENSE_COLUMNS:
                table = Reduced.fit(self.columns, table, _MOST_DENSE_COLUMNS // 2)
        return self._joined(table, self._summaries)

    @cached_property
    def coded(self) -> Block:
        """Numbers as they are and categories as codes, for trees."""
        levels = [own[:250] for own in self._levels]
        blocks: list[Block] = [Coded(levels)] if self.has_table else []
        count = 32 if self.has_table else _COMPONENTS
        for block in self._summaries:
            blocks.append(Reduced.fit(self.columns, block, count).on_a_grid(self.columns))
        return Joined(blocks, [1.0] * len(blocks))

    @cached_property
    def raw(self) -> Block:
        """For a module of the user's: an array as it is, and anything else as `dense`."""
        columns = self.columns
        if columns.categories or columns.texts or (columns.images and columns.numbers.shape[1]):
            return self.dense
        return self.images if columns.images and columns.images[0].ndim == 1 else Raw()

    @cached_property
    def _levels(self) -> list[list[str]]:
        return levels_of(self.columns, ALL_LEVELS)

    @cached_property
    def _one_hot(self) -> Block:
        return OneHot([levels[:DENSE_LEVELS] for levels in self._levels], dense=True)

    @cached_property
    def _scaled(self) -> Block:
        return Scaled.fit(self.columns)

    @cached_property
    def _pixels(self) -> list[Pixels]:
        return [Pixels.fit(self.columns, index) for index in range(len(self.columns.images))]

    @cached_property
    def _terms(self) -> list[Block]:
        if self.columns.wide is not None:
            return [Wide(damped=bool(np.abs(sample(self.columns.wide).data).max(initial=0) > 10))]
        return [
            Joined([Tfidf.fit(self.columns, index, one) for one in ("word", "char_wb")], [1.0, 0.7])
            for index in range(len(self.columns.texts))
        ]

    @cached_property
    def _image_summaries(self) -> list[Block]:
        """Each image column, in few numbers."""
        read = {block.column: block for block in self.embedded if block.pixels}
        return [
            read.get(index) or Reduced.fit(self.columns, pixels, _COMPONENTS)
            for index, pixels in enumerate(self._pixels)
        ]

    @cached_property
    def _summaries(self) -> list[Block]:
        """Each text, image and sparse column, in few numbers."""
        read: list[Block] = [block for block in self.embedded if not block.pixels]
        texts = read or [Reduced.fit(self.columns, block, 2 * _COMPONENTS) for block in self._terms]
        return texts + self._image_summaries

    def _table(self, one_hot: Block) -> Block | None:
        blocks = [self._scaled] if self.columns.numbers.shape[1] else []
        if self.columns.categories:
            blocks.append(one_hot)
        return Joined(blocks, [1.0, 1.0]) if blocks[1:] else next(iter(blocks), None)

    def _joined(self, table: Block | None, others: list[Block]) -> Block:
        """Join blocks. A text or an image weighs as much as the table, or four columns if more."""
        blocks = others if table is None else [table, *others]
        if len(blocks) == 1:
            return blocks[0]
        size = 2.0 if table is None else max(2.0, self._spread(table))
        return Joined(blocks, [1.0 if one is table else size / self._spread(one) for one in blocks])

    def _spread(self, block: Block) -> float:
        return spread(self.columns.through(block))
