"""The studies, by the name that a job gives."""

from typing import Any

from tastemill.learn.study import Study
from tastemill.studies import fans, skips

STUDIES: dict[str, Study[Any]] = {"fans": fans.STUDY, "skips": skips.STUDY}
