"""Turning what users type or pass, in a job file, with `--set` or from Python, into checked and typed values."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, TypeVar

import msgspec
import numpy as np

from tastemill.errors import UsageError, suggest

T = TypeVar("T")

# msgspec's messages, as in "Object contains unknown field `x` - at `$.inputs[...].rename`".
UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*)`")
LOCATION_PART = re.compile(r"\.(\w+)|\[\.\.\.\]")  # gives a field's name, or "" for any key of a dict


def parse_setting(text: str) -> tuple[str, Any]:
    """Split the KEY=VALUE of `--set`. The value is read as TOML, or else taken as plain text."""
    key, equals_sign, value = text.partition("=")
    key = key.strip()
    if not equals_sign or not key:
        raise UsageError(f"--set takes KEY=VALUE, such as options.seed=1, not {text!r}.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value.strip()


def plain(value: Any) -> Any:
    """Turn paths, dates, NumPy's numbers and any collection into the values that JSON has."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, os.PathLike | date):
        return str(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [plain(item) for item in value]
    return value


def convert(content: Any, struct_type: type[T]) -> T:
    """Convert plain values to a msgspec struct, or raise a UsageError that says where they are wrong."""
    try:
        return msgspec.convert(content, struct_type)
    except msgspec.ValidationError as error:
        problem, _, location = str(error).partition(" - at ")

    where = f" in {location.replace('$.', '')}" if location else ""
    unknown_field = UNKNOWN_FIELD.fullmatch(problem)
    if not unknown_field:
        raise UsageError(f"{problem}{where}.")
    key = unknown_field[1]
    allowed_keys = _keys_at(struct_type, LOCATION_PART.findall(location))
    raise UsageError(f"Unknown key {key!r}{where}. {suggest(key, allowed_keys)}")


def convert_stored(content: dict[str, Any], struct_type: type[T]) -> T:
    """Convert the options that a run stored. They may name one that is gone since, which is ignored."""
    return convert(_without_unknown_keys(content, struct_type), struct_type)


def _without_unknown_keys(content: dict[str, Any], struct_type: Any) -> dict[str, Any]:
    """Drop the keys, at any depth, that a struct has no field for."""
    fields = _unwrap(msgspec.inspect.type_info(struct_type)).fields
    field_types = {field.encode_name: _unwrap(field.type) for field in fields}
    known = {key: value for key, value in content.items() if key in field_types}
    for key, value in known.items():
        if isinstance(field_types[key], msgspec.inspect.StructType) and isinstance(value, dict):
            known[key] = _without_unknown_keys(value, field_types[key].cls)
    return known


def _keys_at(struct_type: Any, location: list[str]) -> list[str]:
    """List the keys of the table at a location in a struct. An empty name stands for any key of a dict."""
    node = _unwrap(msgspec.inspect.type_info(struct_type))
    for name in location:
        if name:
            field_types = {field.encode_name: field.type for field in node.fields}
            node = _unwrap(field_types[name])
        else:
            node = _unwrap(node.value_type)
    return [field.encode_name for field in node.fields]


def _unwrap(node: Any) -> Any:
    """Look through annotations, and take from a union the member that is a struct, or else the first."""
    if isinstance(node, msgspec.inspect.Metadata):
        return _unwrap(node.type)
    if isinstance(node, msgspec.inspect.UnionType):
        structs = [member for member in node.types if hasattr(member, "fields")]
        return _unwrap(structs[0] if structs else node.types[0])
    return node
