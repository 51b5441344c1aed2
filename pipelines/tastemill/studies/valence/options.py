"""The options of the valence study: the table `[options]` of its job file."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta

from tastemill.learn.options import Folds, Options


class ValenceOptions(Options, frozen=True):
    """The options of the valence study."""

    threshold: Annotated[float, Meta(gt=0, lt=1, description="The lowest valence of a positive song.")] = 0.5
    folds: Folds = 5
    balanced: Annotated[bool, Meta(description="Train on as many positive songs as negative ones.")] = False
    genre: Annotated[bool, Meta(description="Use the genre as a feature.")] = False
    popularity: Annotated[bool, Meta(description="Use the popularity as a feature.")] = False
    min_word_count: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(
            description="The lyrics models ignore words that occur less often than this. "
            "Default: once for each 100 training lyrics, within 2 to 200."
        ),
    ] = None
    max_word_share: Annotated[
        float, Meta(gt=0, le=1, description="The lyrics models ignore words that a larger fraction of lyrics have.")
    ] = 0.7

    def extra_features(self) -> list[str]:
        """Return the features that the job asks for beyond the standard ones."""
        is_wanted = {"genre": self.genre, "popularity": self.popularity}
        return [name for name, wanted in is_wanted.items() if wanted]
