"""The studies, by the name that a job gives."""

from typing import Any

from tastemill.learn.study import Study
from tastemill.studies import cities, fans, hits, skips, valence

STUDIES: dict[str, Study[Any]] = {
    "fans": fans.STUDY,
    "skips": skips.STUDY,
    "valence": valence.STUDY,
    "hits": hits.STUDY,
    "cities": cities.STUDY,
}
