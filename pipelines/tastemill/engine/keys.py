"""Cache keys. Only explicit names enter one, so renaming a function, class or field changes no key."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import json
from functools import partial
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
        # Its fields count under the names that they have in a job file or a receipt.
        return msgspec.to_builtins(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if callable(value):
        return {"function": value.__name__}
    raise TypeError(f"A {type(value).__name__} cannot be the argument of a step: it has no method `cache_key`.")
