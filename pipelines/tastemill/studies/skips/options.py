"""The options of the skip study: the table `[options]` of a job file, with a subtable for each model that has any."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta

from tastemill.learn.options import Options, Settings

PositiveInt = Annotated[int, Meta(ge=1, le=100_000)]
Fraction = Annotated[float, Meta(gt=0, le=1)]


class ChainedOptions(Settings, frozen=True):
    """The LightGBM settings of the model `chained`. The defaults are those of the published solution."""

    leaves: Annotated[int, Meta(ge=2, le=100_000, description="The most leaves of a tree.")] = 60
    rows_per_leaf: Annotated[PositiveInt, Meta(description="The fewest training rows in a leaf.")] = 400
    column_share: Annotated[Fraction, Meta(description="The fraction of the features that each tree may use.")] = 0.75
    trees: Annotated[PositiveInt, Meta(description="The most trees for each position of the second half.")] = 500
    rate: Annotated[Fraction, Meta(description="The learning rate of the first tree.")] = 0.15
    rate_decay: Annotated[Fraction, Meta(description="Multiplies the learning rate after each tree.")] = 0.998
    patience: Annotated[PositiveInt, Meta(description="Stop after this many trees without a lower error.")] = 60


class IncrementalOptions(Settings, frozen=True):
    """The settings of the model `incremental`."""

    epochs: Annotated[
        PositiveInt | None,
        Meta(description="Passes over the training sessions. Default: 1, or up to 10 on small data."),
    ] = None


class BestOptions(Settings, frozen=True):
    """The settings of the model `best`."""

    trees: Annotated[
        PositiveInt | None, Meta(description="The most trees. Default: 600 on small data, 120 on large data.")
    ] = None


class SkipOptions(Options, frozen=True):
    """The options of the skip study."""

    sessions_per_subset: Annotated[
        int, Meta(ge=100, description="The most sessions that one LightGBM model is trained on.")
    ] = 250_000
    subsets: Annotated[
        PositiveInt | Literal["all"],
        Meta(description="The most subsets of the sessions to train a model on. Their outputs are averaged."),
    ] = 8
    chained: ChainedOptions = ChainedOptions()
    incremental: IncrementalOptions = IncrementalOptions()
    best: BestOptions = BestOptions()
