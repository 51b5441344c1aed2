"""Replacing Reddit user names by a keyed hash, wherever they stand."""

from __future__ import annotations

import hashlib
import os
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from tastemill.errors import UsageError
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import StoragePath

KEY_VARIABLE = "TASTEMILL_PSEUDONYM_KEY"
NAME_COLUMNS = re.compile(r"(.*_)?author(_fullname|_id|_name)?|.*_by|user(_?name)?")
# A mention, a link to a profile, or a profile's subreddit.
MENTION = r"(?i)(\bu/|/user/|\br/u_|^u_)((?:[a-z0-9_-]|\\+_){2,})"  # Markdown escapes an underscore
PLACEHOLDER_AUTHORS = ("[deleted]", "[removed]")


@dataclass(frozen=True)
class Pseudonyms:
    key: bytes

    @classmethod
    def of(cls, lake: StoragePath) -> Pseudonyms:
        """Unless the user has a key, the lake keeps a random one. It holds the real names anyway."""
        if given := os.environ.get(KEY_VARIABLE):
            return cls(hashlib.sha256(given.encode()).digest())
        if not (folder := lake / "_pseudonyms").is_published():
            draft = Draft.begin(lake)
            draft.write("key", secrets.token_bytes(32))
            draft.publish(folder, "pseudonyms", 0, None)
        return cls(folder.read("key"))

    def replace(self, rows: pa.Table) -> pa.Table:
        if pa.binary() in rows.schema.types:
            raise UsageError("Names cannot be found reliably in bad rows, so `rejects` cannot be pseudonymised.")
        return pa.table([self._column(name, rows[name]) for name in rows.column_names], rows.column_names)

    def _column(self, name: str, column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        if column.type != pa.string():
            return column
        text = column.combine_chunks()
        if NAME_COLUMNS.fullmatch(name):
            return _mapped(text, self._name)
        mentions = pc.match_substring_regex(text, MENTION).fill_null(False)
        return pc.replace_with_mask(text, mentions, _mapped(text.filter(mentions), self._mentions))

    def _mentions(self, text: str) -> str:
        return re.sub(MENTION, lambda match: match[1] + self._name(match[2].replace("\\", "")), text, flags=re.ASCII)

    def _name(self, name: str) -> str:
        digest = hashlib.blake2b(name.lower().encode(), key=self.key, digest_size=10).hexdigest()
        return name if name in PLACEHOLDER_AUTHORS else f"user_{digest}"


def _mapped(text: pa.Array, function: Callable[[str], str]) -> pa.Array:
    encoded = text.dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)
