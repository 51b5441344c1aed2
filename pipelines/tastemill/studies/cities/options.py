"""The options of the city study: the table `[options]` of its job file."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta

from tastemill.learn.options import Folds, Options, Settings

GridValue = Annotated[float, Meta(gt=0, le=1e9)]
Grid = Annotated[tuple[GridValue, ...], Meta(min_length=1, max_length=100)]


class TextOptions(Settings, frozen=True):
    """Switches for the steps that prepare the text of a post."""

    mend: Annotated[bool, Meta(description="Undo HTML escapes, and restore apostrophes that became '?'.")] = True
    detect_language: Annotated[
        bool, Meta(description="Detect each post's language. If false, every post counts as English.")
    ] = True
    remove_stop_words: Annotated[
        bool, Meta(description="Remove the stop words of the post's language, and parts of URLs.")
    ] = True
    lemmatise: Annotated[bool, Meta(description="Reduce English and French words to their dictionary forms.")] = True


class Grids(Settings, frozen=True):
    """The values that each model's grid search tries."""

    bernoulli_nb: Annotated[Grid, Meta(description="Values of the smoothing, alpha.")] = (0.03, 0.1, 0.3, 1)
    logistic: Annotated[Grid, Meta(description="Values of the inverse penalty, C.")] = (0.3, 1, 3, 10)
    linear_svm: Annotated[Grid, Meta(description="Values of C, also for `per_language`.")] = (0.03, 0.1, 0.3, 1)
    sgd_huber: Annotated[Grid, Meta(description="Values of the penalty, alpha.")] = (3e-3, 1e-3, 1e-4, 1e-5)


class CityOptions(Options, frozen=True):
    """The options of the city study."""

    subreddits: Annotated[
        Annotated[list[str], Meta(min_length=2)] | None,
        Meta(description="The subreddits to tell apart. Default: all in the input."),
    ] = None
    per_class: Annotated[
        Annotated[int, Meta(ge=3)] | None,
        Meta(description="The number of posts to sample from each subreddit. Default: all posts, or 5,000 comments."),
    ] = None
    exclude_authors: Annotated[list[str], Meta(description="Authors to leave out, besides well-known bots.")] = []
    folds: Folds = 10
    thresholds: Annotated[
        bool, Meta(description="Tune a decision threshold for each class, in the models that have a grid.")
    ] = False
    most_posts: Annotated[
        int,
        Meta(ge=100, description="The most posts that a model trains on. `best` takes a third, `incremental` all."),
    ] = 100_000
    text: Annotated[TextOptions, Meta(description="The steps that prepare the text of a post.")] = TextOptions()
    grids: Annotated[Grids, Meta(description="The values that each model's grid search tries.")] = Grids()
