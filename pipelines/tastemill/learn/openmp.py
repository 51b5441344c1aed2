"""LightGBM, imported so that a missing OpenMP library gives a message. Its wheels do not bring that library."""

import sys

from tastemill.errors import TastemillError

__all__ = ["lightgbm"]

MACOS_ADVICE = "LightGBM needs the system library libomp. Run `brew install libomp`, and then rerun."
LINUX_ADVICE = (
    "LightGBM needs the system library libgomp. Run `apt install libgomp1` or `dnf install libgomp`, and then rerun."
)

try:
    import lightgbm
except OSError as error:
    if "libomp" not in str(error) and "libgomp" not in str(error):
        raise
    raise TastemillError(MACOS_ADVICE if sys.platform == "darwin" else LINUX_ADVICE) from None
