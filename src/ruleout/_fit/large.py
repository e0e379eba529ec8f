"""Fit more rows than memory holds: choose on a sample, then learn from all that a family can."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ruleout._arrays import Ints
from ruleout._features.rows import Rows
from ruleout._fit.budget import FEWEST_ROWS
from ruleout._fit.families import apart_from_prior, family, streams
from ruleout._fit.judge import Judge
from ruleout._fit.pipeline import Learned, judged, learn, set_aside, use_of_held_out
from ruleout._fit.selection import Selection
from ruleout._labels.labels import Labels
from ruleout._learners.predictors import Member, ensemble_logits
from ruleout._learners.protocol import MOST_CELLS, Deadline, Options, shuffled_units
from ruleout._training.context import current

_SAMPLE = 100_000
_MOST_CHECKED, _MOST_CHECKED_CELLS = 50_000, 2**23
_MOST_PIECE_ROWS, _MOST_PIECE_CELLS = 2**16, 2**24
# A kernel has fewer centres the more rows it gets, so past this it gains nothing.
_MOST_ROWS = {"kernel": _SAMPLE}
# A member is trained anew only for this many times the rows that it had.
_WORTH_A_REFIT = 1.5


@dataclass(frozen=True)
class Large:
    """A fit of `rows`, of which `capacity` fit in memory."""

    rows: Rows
    y: Labels
    groups: Ints | None
    options: Options
    capacity: int

    def learn(self, selection: Any, holdout: float, deadline: Deadline) -> Learned:
        """As `recipe.learn`. Its `trained` rows are the sample."""
        held, checked, training = self._split(holdout)
        whole = self.options.model in ("trees", "kernel")
        size = self._most_rows(self.options.model) if whole else min(self.capacity, _SAMPLE)
        sample = self._sample(training, size)
        members, settled, summary, history = self._on_sample(
            sample, self.options, selection, deadline.share(0.9 if whole else 0.4)
        )
        members, prior = apart_from_prior(members)
        judge = Judge(
            self.rows.take(checked) if checked.size else None,
            self.y[checked],
            settled.matrix,
            prior,
        )
        told: dict[str, str] = {}
        for at, member in enumerate(members):
            if streams(member):
                time = deadline.share(0.9 / (len(members) - at))
                members[at], told[member.name] = self._streamed(member, training, judge, time)
        members = judge.weighed(members)
        for at, member in enumerate(members):
            if not streams(member):
                members[at], count = self._refitted(member, training, sample, settled, deadline)
                told[member.name] = (
                    f"can't stream, so it took the largest sample that it can: {count:,} rows"
                )
        members = judge.weighed(members)
        summary = [
            f"A sample of {len(sample):,} of the {len(training):,} training rows came first.",
            *summary,
            *(f"The {member.name} model {told[member.name]}." for member in members),
        ]
        if dropped := [name for name in history if name not in [m.name for m in members]]:
            summary.append(f"After that, these added nothing: {', '.join(dropped)}.")
        history = {m.name: history[m.name] for m in members if m.name in history}
        if prior is not None:
            members.append(replace(prior, weight=sum(member.weight for member in members)))
        found = Learned(members, settled, summary, history, None, sample, None)
        return self._judged(found, held) if held.size else found

    def _split(self, holdout: float) -> tuple[Ints, Ints, Ints]:
        """The labelled rows that judge the model, those that weigh its members, and the rest."""
        held = set_aside(self.y, self.groups, holdout, self.options.seed)
        rest = np.setdiff1d(np.flatnonzero(self.y.sizes), held, assume_unique=True)
        most = min(_MOST_CHECKED, _MOST_CHECKED_CELLS / len(self.y.classes), self.capacity / 2)
        groups = None if self.groups is None else self.groups[rest]
        places = shuffled_units(len(rest), groups, [self.options.seed, 3])
        checks = places < min(0.05, most / len(rest))
        return held, rest[checks], rest[~checks]

    def _sample(self, training: Ints, size: int) -> Ints:
        order = np.random.default_rng([self.options.seed, 5]).permutation(len(training))
        return training[np.sort(order[:size])]

    def _most_rows(self, name: str) -> int:
        cells = MOST_CELLS // len(self.y.classes)
        return min(self.capacity, cells, _MOST_ROWS.get(name, self.capacity))

    def _on_sample(
        self, sample: Ints, options: Options, selection: Any, deadline: Deadline
    ) -> tuple[list[Member], Selection, list[str], dict[str, Any]]:
        """`recipe.learn`, or its result from a checkpoint."""
        checkpoints = current().checkpoints
        key = checkpoints.key(b"sample" + sample.tobytes()) if checkpoints else ""
        # A module of the user's isn't in a checkpoint, but its trainer's own ones serve.
        checkpoints = checkpoints if isinstance(options.model, str) else None
        saved = checkpoints and checkpoints.load(key)
        if not saved:
            groups = None if self.groups is None else self.groups[sample]
            columns, y = self.rows.take(sample), self.y[sample]
            if options.encoder == "auto":  # It might suit the sample, and take hours on all rows.
                options = replace(options, encoder="none")
            found = learn(columns, y, groups, options, selection, 0.0, deadline, refit=False)
            settled = found.selection.name, found.selection.matrix
            saved = found.members, settled, found.summary, found.history
            if checkpoints:
                checkpoints.save(key, lambda: saved, finished=True)
        members, (name, matrix), summary, history = saved
        return members, Selection(name, matrix), summary, history

    def _streamed(
        self, member: Member, training: Ints, judge: Judge, deadline: Deadline
    ) -> tuple[Member, str]:
        from ruleout._fit.passes import Stream, streamed

        size = min(_MOST_PIECE_ROWS, _MOST_PIECE_CELLS // len(self.y.classes), self.capacity // 4)
        size = max(size, FEWEST_ROWS // 4)
        stream = Stream(self.rows, self.y, training, size, self.options, judge.matrix, judge.prior)
        predictors, passes = streamed(member, stream, deadline)
        best = min([*(replace(member, predictor=p) for p in predictors), member], key=judge.loss)
        how = f"{passes:.2g} pass{'es' * (passes != 1)} over all the training rows"
        if best is member:
            return member, f"gained nothing from {how}, and stays as the sample left it"
        return best, f"then made {how}"

    def _refitted(
        self, member: Member, training: Ints, had: Ints, settled: Selection, deadline: Deadline
    ) -> tuple[Member, int]:
        sample = self._sample(training, self._most_rows(family(member)))
        if len(sample) < _WORTH_A_REFIT * len(had) or deadline.seconds is not None:
            return member, len(had)
        options = replace(self.options, model=family(member))
        selection = settled.name if settled.matrix is None else settled.matrix
        return self._on_sample(sample, options, selection, deadline)[0][0], len(sample)

    def _judged(self, found: Learned, held: Ints) -> Learned:
        some = np.array_split(held, -(-len(held) // FEWEST_ROWS))
        logits = np.vstack([ensemble_logits(found.members, self.rows.take(rows)) for rows in some])
        estimate, held_out = judged(logits, self.y, held, found.selection)
        summary = [*found.summary, use_of_held_out(len(held), False, [])]
        return replace(found, summary=summary, estimate=estimate, held_out=held_out)
