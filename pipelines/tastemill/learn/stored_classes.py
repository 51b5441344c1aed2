"""The names under which Tastemill's own estimator classes are stored, so that a class can be moved or renamed.

Each package that has such classes lists them in a `stored_classes.toml`, which is also the list of Tastemill's types
that a stored model may hold. An entry looks like this:

    [word_counts]                                          # the stored name, which never changes
    path = "tastemill.features.word_counts.WordCounts"     # the class's import path
    path_in_0_2 = "tastemill.learn.bags.WordCounts"        # release 0.2 stored no names, only this path
    renamed = { least = "min_count" }                      # attributes, from each former name to the present one

A model's *receipt*, the JSON file beside it, records the path that each stored name had when the model was saved.
If a change to a class makes its stored state unusable, give it a new stored name. Its old models are then fitted again.
"""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

SCHEMA_FILE = "schema.json"  # in a skops archive: the tree of objects, each with its module and class


class StoredClass(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of a `stored_classes.toml`."""

    path: str
    path_in_0_2: str | None = None
    renamed: dict[str, str] = {}


@cache
def stored_classes() -> dict[str, StoredClass]:
    """Return the entries of all packages, by stored name."""
    entries: dict[str, StoredClass] = {}
    for file in sorted(Path(__file__).parents[1].rglob("stored_classes.toml")):
        entries |= msgspec.toml.decode(file.read_bytes(), type=dict[str, StoredClass])
    return entries


def present_paths() -> dict[str, str]:
    """Return the import path of each class, by stored name. A model's receipt keeps this table."""
    return {name: entry.path for name, entry in stored_classes().items()}


def with_present_names(content: bytes, paths_when_stored: Mapping[str, str] | None) -> bytes:
    """Rewrite a skops archive so that it refers to classes and attributes by their present names.

    `paths_when_stored` is the table in the model's receipt, or None for a model of release 0.2.
    """
    entries = stored_classes()
    if paths_when_stored is None:
        paths_when_stored = {name: entry.path_in_0_2 for name, entry in entries.items() if entry.path_in_0_2}
    retired = {path for name, path in paths_when_stored.items() if name not in entries}
    by_stored_path = {path: entries[name] for name, path in paths_when_stored.items() if name in entries}

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        schema = json.loads(archive.read(SCHEMA_FILE))
        changed = False
        for node in _objects(schema):
            path = f"{node['__module__']}.{node['__class__']}"
            if path in retired:
                raise ValueError(f"it holds an earlier form of {node['__class__']}")
            if path in by_stored_path:
                changed |= _rename(node, by_stored_path[path])
        return _with_schema(archive, schema) if changed else content


def _objects(node: Any) -> Iterator[dict[str, Any]]:
    """Yield each node of a schema that stands for an instance of a class."""
    if isinstance(node, dict):
        if node.get("__loader__") == "ObjectNode":
            yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _objects(child)


def _rename(node: dict[str, Any], entry: StoredClass) -> bool:
    """Update one node in place, and tell whether anything changed."""
    module, _, class_name = entry.path.rpartition(".")
    moved = (node["__module__"], node["__class__"]) != (module, class_name)
    node.update(__module__=module, __class__=class_name)

    attributes = node.get("content", {}).get("content", {})
    if not entry.renamed or entry.renamed.keys().isdisjoint(attributes):
        return moved
    node["content"]["content"] = {entry.renamed.get(name, name): value for name, value in attributes.items()}
    return True


def _with_schema(archive: zipfile.ZipFile, schema: dict[str, Any]) -> bytes:
    """Copy an archive, with another schema."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as copy:
        for name in archive.namelist():
            copy.writestr(name, json.dumps(schema) if name == SCHEMA_FILE else archive.read(name))
    return buffer.getvalue()
