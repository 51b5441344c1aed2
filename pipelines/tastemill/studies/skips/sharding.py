"""Models that need their training sessions in memory. On large data, copies are trained on shards and averaged.

`Shard(index, count)` is one of `count` equal parts of the training sessions. The *refit* is the final fit on all data.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from tastemill.engine.step import Step, step
from tastemill.learn.cv_dataset import CVDataset, Shard
from tastemill.learn.examples import Count
from tastemill.learn.experiment import Experiment, ModelSteps
from tastemill.learn.model import Model


@dataclass(frozen=True, kw_only=True)
class ShardedModel(Model):
    """A model that is trained on shards of the sessions. The job's options call them subsets."""

    max_shard_size: int
    max_shards: int | None  # None: as many as it takes to use all sessions

    def shards(self, sessions: int) -> list[Shard]:
        """Cut this many sessions into shards, and choose up to `max_shards` evenly spaced ones to train on."""
        count = math.ceil(sessions / self.max_shard_size)
        used = min(count, self.max_shards or count)
        return [Shard(number * count // used, count) for number in range(used)]

    def plan(self, experiment: Experiment) -> ModelSteps:
        """Plan a copy for each shard, and count the sessions that they are trained on."""
        shards = self.shards(experiment.size)
        counts: Step[list[Count]] = step(
            "training_counts", _training_counts, self.name, experiment.dataset, shards, stored_as=None
        )
        return replace(experiment.cross_validate(self, shards), counts=counts)


def _training_counts(model: str, dataset: CVDataset, shards: list[Shard]) -> list[Count]:
    """Count the training sessions of the first fold, and those of the refit."""
    in_first_fold = sum(dataset.training_size(0, shard) for shard in shards)
    in_refit = sum(dataset.training_size(None, shard) for shard in shards)
    return [Count("trained_on", in_first_fold, subset=model), Count("refitted_on", in_refit, subset=model)]
