"""Cache keys, under which the results of steps (cached function calls) are stored.

Only explicit names enter a key, so renaming a function or class changes none. A msgspec struct's fields enter under
their encoded names, so a renamed field keeps the key only if it keeps that name.
"""

from __future__ import annotations

import base64
import hashlib
import json
from typing import Any

import msgspec

KEY_BYTES = 10


def fingerprint(value: Any) -> str:
    """Hash a value to 16 characters of base 32, which no Parquet reader takes for a number.

    The value may hold what JSON can, msgspec structs, and objects whose method `cache_key` returns such a value.
    """
    text = json.dumps(value, default=_keyed_form, sort_keys=True)
    digest = hashlib.sha256(text.encode()).digest()
    return base64.b32encode(digest[:KEY_BYTES]).decode().lower()


def _keyed_form(value: Any) -> Any:
    if hasattr(value, "cache_key"):
        return value.cache_key()
    if isinstance(value, msgspec.Struct):
        return msgspec.to_builtins(value)
    raise TypeError(f"A {type(value).__name__} cannot be the argument of a step: it has no method `cache_key`.")
