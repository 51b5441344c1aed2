"""Users' code: importing what a job names, and knowing an object by the code that it would run.

Neither Dask's tokens nor joblib's hashes change when an imported class is edited.
"""

from __future__ import annotations

import dis
import hashlib
import importlib
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from tastemill.errors import UsageError

PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))
# Python and scikit-learn fill these in as a class is used.
CLASS_CACHES = ("__dict__", "__weakref__", "__slotnames__", "_abc_impl", "__firstlineno__", "__annotations__")

# The user's modules that a job made this process import, so that the next job meets their edits.
_imported: dict[str, tuple[Path, str, str]] = {}


@dataclass(frozen=True)
class Code:
    digest: str
    types: frozenset[str]  # the classes and functions that it reaches, by their full names
    modules: frozenset[str]  # the user's own among their modules


def import_named(name: str, base: Path) -> Any:
    """`module:attribute`, where the module may lie beside the job file."""
    module, _, attribute = name.partition(":")
    if any(
        place != base or not os.path.exists(file) or _file_digest(file) != digest
        for place, file, digest in _imported.values()
    ):
        while _imported:  # all of them, since they hold parts of each other
            sys.modules.pop(_imported.popitem()[0], None)
    before = set(sys.modules)
    sys.path.insert(0, str(base))
    try:
        importlib.invalidate_caches()
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise UsageError(
            f"Cannot load {name!r}: {type(error).__name__}: {error}\n"
            "Write module:name, with the module installed or beside the job file."
        ) from error
    finally:
        for new in sys.modules.keys() - before:
            if (file := getattr(sys.modules[new], "__file__", None)) and not _is_installed(file):
                _imported[new] = base, file, _file_digest(file)
        sys.path.remove(str(base))
        if str(base) not in sys.path:  # last, so that it hides no library, but later imports and local workers find it
            sys.path.append(str(base))


def inspect_code(value: Any) -> Code:
    walk = _Walk()
    digest = hashlib.sha256(repr(walk.describe(value)).encode()).hexdigest()[:32]
    return Code(digest, frozenset(walk.types), frozenset(walk.modules))


def shippable(value: Any, code: Code) -> bytes:
    """A pickle for the workers that holds the user's own classes and functions whole."""
    import cloudpickle

    known = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    modules = [sys.modules[name] for name in code.modules - known if name in sys.modules]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _Walk:
    """A library's code is known by its version and file, and the user's by what is loaded of it."""

    def __init__(self) -> None:
        self.types: set[str] = set()
        self.modules: set[str] = set()
        self._open: list[int] = []
        self._described: dict[int, tuple[Any, str]] = {}

    def describe(self, value: Any) -> Any:
        if isinstance(value, PLAIN):
            return value
        if id(value) in self._open:
            return "itself"
        if id(value) in self._described:
            return self._described[id(value)][1]
        self._open.append(id(value))
        digest = hashlib.sha256(repr(self._contents(value)).encode()).hexdigest()
        self._described[self._open.pop()] = value, digest  # held, so that no other object gets its id
        return digest

    def _contents(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return list(map(self.describe, value))
        if isinstance(value, set | frozenset):
            return sorted(repr(self.describe(item)) for item in value)
        if type(value) is dict:
            return [(self.describe(key), self.describe(item)) for key, item in value.items()]
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, self.describe(value.co_consts), list(_imported_files(value))
        if isinstance(value, ModuleType):
            return self._module(value.__name__) or self._members(vars(value), hidden="__")
        if isinstance(value, type | FunctionType):
            self.types.add(f"{value.__module__}.{value.__name__}")
            library = self._module(value.__module__)
            if isinstance(value, FunctionType):
                cells = [cell.cell_contents for cell in value.__closure__ or ()]
                return value.__qualname__, library or self._function(value, cells)
            return value.__qualname__, library or (self.describe(value.__bases__), self._members(vars(value)))
        if isinstance(value, staticmethod | classmethod | property | cached_property):
            return [self.describe(getattr(value, part, None)) for part in ("__func__", "fget", "func")]
        try:
            reduced = value.__reduce_ex__(4)
        except TypeError:  # a lock or the like, which holds no code
            return type(value).__name__
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        return self.describe([type(value), getattr(value, "__wrapped__", None), parts])

    def _function(self, function: FunctionType, cells: list[Any]) -> Any:
        used = {name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__}
        return self.describe([function.__code__, function.__defaults__, function.__kwdefaults__, cells, used])

    def _members(self, members: Mapping[str, Any], hidden: str | tuple[str, ...] = CLASS_CACHES) -> Any:
        return [(name, self.describe(member)) for name, member in list(members.items()) if not name.startswith(hidden)]

    def _module(self, name: str) -> str | None:
        """What identifies a library's module, or None for one of the user's."""
        module, package = sys.modules.get(name), sys.modules.get(str(name).partition(".")[0])
        file = getattr(module, "__file__", None)
        if name != "__main__" and module and (not file or _is_installed(file)):
            return f"{name} {getattr(package, '__version__', '')} {file and _file_digest(file)}"
        self.modules.add(name)
        return None


def _names(code: CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)),
    ]


def _imported_files(code: CodeType) -> Iterator[str]:
    """The user's modules that a function imports only when it runs."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME" and instruction.argval:
            spec = importlib.util.find_spec(instruction.argval.partition(".")[0])
            if spec and spec.has_location and spec.origin and not _is_installed(spec.origin):
                origin = Path(spec.origin)
                files = sorted(origin.parent.rglob("*.py")) if spec.submodule_search_locations else [origin]
                yield from map(_file_digest, files)


def _file_digest(file: str | Path) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest() if str(file).endswith(".py") else ""


@cache
def _is_installed(file: str) -> bool:
    roots: list[Any] = [
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        Path(__file__).parents[1],
    ]
    return any(Path(file).is_relative_to(root) for root in roots)
