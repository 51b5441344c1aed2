"""Reading and checking a job."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import msgspec
import numpy as np
from msgspec import Meta

from tastemill.cluster import ClusterOptions
from tastemill.engine.code_hashing import import_named
from tastemill.engine.keys import fingerprint
from tastemill.errors import UsageError, suggest
from tastemill.ingest.request import Input
from tastemill.lake.leases import Attempt
from tastemill.lake.storage_path import StoragePath, locate
from tastemill.learn.model import Model
from tastemill.learn.study import Options, Study
from tastemill.studies import STUDIES, study_named

T = TypeVar("T")
O = TypeVar("O", bound=Options)  # noqa: E741


class LakeTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    path: Annotated[str, Meta(min_length=1)] = "lake"
    storage_options: Annotated[dict[str, Any], Meta(description="For fsspec: credentials, an endpoint.")] = {}


class JobFile(msgspec.Struct, Generic[O], frozen=True, forbid_unknown_fields=True):
    """A Tastemill job. Paths are relative to its file."""

    study: str
    inputs: dict[str, str | list[str] | Input]
    options: O | None = None
    name: Annotated[str | None, Meta(description="Default: the file's stem.")] = None
    lake: Annotated[str, Meta(min_length=1, description="A folder or any fsspec URL.")] | LakeTable = "lake"
    report: Annotated[bool, Meta(description="Whether a run writes its HTML report.")] = True
    cluster: ClusterOptions = ClusterOptions()


@dataclass(frozen=True, repr=False)  # it holds credentials
class Job:
    name: str
    study_name: str
    study: Study[Any]
    inputs: dict[str, Input]
    options: Options
    own: Mapping[str, Any]  # the user's estimators, by name
    lake: StoragePath
    cluster: ClusterOptions
    base: Path
    report: bool = True

    @cached_property
    def models(self) -> list[Model]:
        return self.study.chosen_models(self.options, self.inputs, self.own)

    @property
    def requests(self) -> dict[str, Input]:
        """The inputs as a run's record may hold them."""
        return {name: request.without_secrets() for name, request in self.inputs.items()}

    def attempt(self) -> Attempt:
        signature = fingerprint([self.name, self.study_name, self.requests, self.options, self.models])
        return Attempt(job=self.name, study=self.study_name, signature=signature)


def load_job(
    job: str | os.PathLike[str] | Mapping[str, Any], settings: Mapping[str, Any], own: Mapping[str, Any] | None = None
) -> Job:
    """`settings` replace values of the job, by dotted keys. One that is no key of a job is taken for an option."""
    path = None if isinstance(job, Mapping) else Path(job).expanduser().absolute()
    try:
        content = plain(job if path is None else _read(path))
        for key, value in plain(settings).items():
            _set(content, key, value)
        loaded = _check(content, path, own or {})
        _ = loaded.models  # an unknown name is refused here, with the job's path
        return loaded
    except UsageError as error:
        raise UsageError(f"{path or 'The job'}: {error}") from None


def parse_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is TOML or else plain text."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise UsageError(f"--set takes KEY=VALUE, such as options.seed=1, not {text!r}.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value.strip()


def plain(value: Any) -> Any:
    """Paths, dates, NumPy's numbers and any collection, as the plain values of JSON."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, os.PathLike | date):
        return str(value)
    return [plain(item) for item in value] if isinstance(value, Iterable) and not isinstance(value, str) else value


def convert(content: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(content, shape)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
        keys = re.findall(r"\.(\w+)|\[\.\.\.\]", place)
        where = f" in {place.replace('$.', '')}" if place else ""
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
            raise UsageError(f"Unknown key {unknown[1]!r}{where}. {suggest(unknown[1], _keys(shape, keys))}") from None
        raise UsageError(f"{problem}{where}.") from None


def _keys(shape: Any, path: list[str]) -> list[str]:
    """The keys that a table takes. In `path`, an empty string stands for any key of a dict."""
    node: Any = msgspec.inspect.type_info(shape)
    for key in [*path, None]:
        while isinstance(node, msgspec.inspect.Metadata | msgspec.inspect.UnionType):
            members = getattr(node, "types", None) or [node.type]  # type: ignore[union-attr]
            node = next((member for member in members if hasattr(member, "fields")), members[0])
        if key is not None:
            node = next(field.type for field in node.fields if field.name == key) if key else node.value_type
    return [field.encode_name for field in node.fields]


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read the job file: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError("A job file is TOML. Save it as UTF-8 text.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"Not valid TOML: {error}. Text needs quotes, and a path with \\ needs single ones.") from None


def _set(content: dict[str, Any], key: str, value: Any) -> None:
    names = key.split(".")
    if names[0] not in JobFile.__struct_fields__:
        names.insert(0, "options")
    table = content
    for depth, name in enumerate(names[:-1]):
        if (names[:depth] == ["inputs"] or names[: depth + 1] == ["lake"]) and isinstance(table.get(name), str | list):
            table[name] = {"path": table[name]}
        if not isinstance(table := table.setdefault(name, {}), dict):
            raise UsageError(f"Cannot set {key}: {name} is not a table.")
    table[names[-1]] = value


def _study(name: str, base: Path) -> Study[Any]:
    study = import_named(name, base) if ":" in name else study_named(name)
    if not isinstance(study, Study):
        problem = f"There is no study {name!r}" if name else "It names no `study`"
        raise UsageError(f"{problem}. {suggest(name, STUDIES)}")
    return study


def _check(content: dict[str, Any], path: Path | None, own: Mapping[str, Any]) -> Job:
    name, base = str(content.get("study", "")), path.parent if path else Path.cwd()
    study = _study(name, base)
    shape: Any = JobFile
    file = convert(content, shape[study.options])
    for given in file.inputs:
        if given not in study.inputs:
            raise UsageError(f"The study {name} has no input {given!r}. {suggest(given, study.inputs)}")
    if sum(main in file.inputs for main in study.main_inputs) != 1:
        raise UsageError(f"The study {name} needs the input {' or else '.join(map(repr, study.main_inputs))}.")
    inputs = {key: given if isinstance(given, Input) else Input(given) for key, given in file.inputs.items()}
    for option, why in study.refuses.items():
        if any(getattr(given, option) is not None for given in inputs.values()):
            raise UsageError(why)
    options = file.options or study.options()
    named = {model: import_named(model, base) for model in options.models or [] if ":" in model and model not in own}
    lake = file.lake if isinstance(file.lake, LakeTable) else LakeTable(file.lake)
    return Job(
        name=file.name or (path.stem if path else name),
        study_name=name,
        study=study,
        inputs=inputs,
        options=options,
        own={**named, **own},
        lake=locate(lake.path, base, lake.storage_options),
        cluster=file.cluster,
        base=base,
        report=file.report,
    )
