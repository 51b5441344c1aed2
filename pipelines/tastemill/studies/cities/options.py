"""The options of the city study."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta

from tastemill.learn.options import Folds, Options, Settings

Grid = Annotated[tuple[Annotated[float, Meta(gt=0, le=1e9)], ...], Meta(min_length=1, max_length=100)]


class Text(Settings, frozen=True):
    mend: Annotated[bool, Meta(description="Mend lost apostrophes and HTML escapes.")] = True
    detect_language: Annotated[bool, Meta(description="Without it, every post counts as English.")] = True
    remove_stop_words: Annotated[bool, Meta(description="Those of the post's language, and parts of URLs.")] = True
    lemmatise: Annotated[bool, Meta(description="English and French words.")] = True


class Grids(Settings, frozen=True):
    bernoulli_nb: Annotated[Grid, Meta(description="Values of alpha.")] = (0.03, 0.1, 0.3, 1)
    logistic: Annotated[Grid, Meta(description="Values of C.")] = (0.3, 1, 3, 10)
    linear_svm: Annotated[Grid, Meta(description="Values of C.")] = (0.03, 0.1, 0.3, 1)
    sgd_huber: Annotated[Grid, Meta(description="Values of alpha.")] = (3e-3, 1e-3, 1e-4, 1e-5)


class CityOptions(Options, frozen=True):
    subreddits: Annotated[
        Annotated[list[str], Meta(min_length=2)] | None, Meta(description="The classes. Default: all that there are.")
    ] = None
    per_class: Annotated[
        Annotated[int, Meta(ge=3)] | None, Meta(description="Posts to sample. Default: all posts, or 5,000 comments.")
    ] = None
    exclude_authors: Annotated[list[str], Meta(description="Authors to leave out, besides well-known bots.")] = []
    folds: Folds = 10
    thresholds: Annotated[bool, Meta(description="Tune a threshold for each class, in the grid-searched models.")] = (
        False
    )
    most_posts: Annotated[int, Meta(ge=100, description="That a model in memory is trained on.")] = 100_000
    text: Text = Text()
    grids: Grids = Grids()
