"""Familiarity, from a job's rows."""

import numpy as np

from ruleout._features.familiarity import Familiar
from ruleout._fit import familiarity
from ruleout._fit.choice import Choice
from ruleout._fit.job import Job


def learn_familiarity(job: Job, choice: Choice) -> Familiar | None:
    rows, seed = choice.rows if job.in_memory is None else job.in_memory, job.options.seed
    at = familiarity.pick_familiar_rows(np.asarray(job.counts[rows]), job.capacity, seed)
    columns = job.take(rows[at]) if job.in_memory is None else job.take(rows).with_features(at)
    groups = None if job.groups is None else job.groups[rows[at]]
    return familiarity.learn_familiarity(choice.members, columns, groups, job.rows.schema, seed)
