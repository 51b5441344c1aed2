"""Users' own code: importing what a job file names, hashing it, and pickling it for the workers.

The hash of a user's estimator enters cache keys, so it must change when the estimator's code is edited. Neither Dask's
tokens nor joblib's hashes do that for an imported class. Here, a *library* is a module that is installed (or is part of
Python or Tastemill), and is identified by its version and file. Any other module is the *user's*, and is identified
by the bytecode and values that are loaded from it.

Stored runs hold these hashes. They are taken over the `repr` of what `_ObjectHasher` returns, so even a list in the
place of a tuple would change them.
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

DIGEST_LENGTH = 32  # hexadecimal digits
PICKLE_PROTOCOL = 4
SKLEARN_VERSION_KEY = "_sklearn_version"  # in the state of each of its estimators
SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes, type(...))
# Members whose names start with one of these are not hashed. Python and scikit-learn fill them in as a class is used.
IGNORED_IN_CLASSES = ("__dict__", "__weakref__", "__slotnames__", "_abc_impl", "__firstlineno__", "__annotations__")
IGNORED_IN_MODULES = ("__",)
# Where a `staticmethod` or `classmethod`, a `property` and a `cached_property` keep their function.
WRAPPED_FUNCTION_ATTRIBUTES = ("__func__", "fget", "func")


@dataclass(frozen=True)
class Code:
    """The code that an object would run."""

    digest: str  # of that code, and of the object's state
    user_digest: str  # the same without the libraries' versions, so that only the user's own edits change it
    types: frozenset[str]  # the classes and functions that the object reaches, by their full names
    modules: frozenset[str]  # the user's own among their modules


@dataclass(frozen=True)
class _UserModule:
    job_folder: Path
    file: str
    file_digest: str  # at the time of the import

    def is_current(self, job_folder: Path) -> bool:
        """Return whether a job in this folder would import the same code again."""
        if job_folder != self.job_folder or not os.path.exists(self.file):
            return False
        return _file_digest(self.file) == self.file_digest


# The user's modules that jobs made this process import, by name, so that the next job can pick up edits to them.
_user_modules: dict[str, _UserModule] = {}


def import_object(name: str, base: Path) -> Any:
    """Import `module:attribute`, where the module is installed or lies in `base`, the job file's folder."""
    module_name, _, attribute = name.partition(":")
    _unload_user_modules_if_stale(base)
    loaded_before = set(sys.modules)
    sys.path.insert(0, str(base))
    try:
        importlib.invalidate_caches()
        return getattr(importlib.import_module(module_name), attribute)
    except Exception as error:
        raise UsageError(
            f"Cannot load {name!r}: {type(error).__name__}: {error}\n"
            "Write module:name, with the module installed or beside the job file."
        ) from error
    finally:
        _remember_user_modules(sys.modules.keys() - loaded_before, base)
        # The folder stays on the path for later imports and local workers, but last, so that it hides no library.
        sys.path.remove(str(base))
        if str(base) not in sys.path:
            sys.path.append(str(base))


def _unload_user_modules_if_stale(job_folder: Path) -> None:
    if all(module.is_current(job_folder) for module in _user_modules.values()):
        return
    while _user_modules:  # all of them, since they hold parts of each other
        name, _ = _user_modules.popitem()
        sys.modules.pop(name, None)


def _remember_user_modules(new_module_names: set[str], job_folder: Path) -> None:
    for name in new_module_names:
        file = getattr(sys.modules[name], "__file__", None)
        if file and not _is_library_file(file):
            _user_modules[name] = _UserModule(job_folder, file, _file_digest(file))


def inspect_code(value: Any) -> Code:
    """Hash an object together with all the code that it reaches."""
    hasher = _ObjectHasher(with_library_versions=True)
    digest = hasher.digest(value)
    user_digest = _ObjectHasher(with_library_versions=False).digest(value)
    return Code(digest, user_digest, types=frozenset(hasher.type_names), modules=frozenset(hasher.user_module_names))


def pickle_by_value(value: Any, code: Code) -> bytes:
    """Pickle an object with the user's classes and functions by value, so that workers need none of their files."""
    import cloudpickle

    already_by_value = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    modules = [sys.modules[name] for name in code.modules - already_by_value if name in sys.modules]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _ObjectHasher:
    """Walks a graph of objects depth first, and notes the classes, functions and user's modules that it meets."""

    def __init__(self, with_library_versions: bool) -> None:
        self._with_library_versions = with_library_versions
        self.type_names: set[str] = set()
        self.user_module_names: set[str] = set()
        self._ancestor_ids: list[int] = []
        # By id. Each digest is kept with its object, so that no other object can get that id.
        self._digests: dict[int, tuple[Any, str]] = {}

    def digest(self, value: Any) -> str:
        """Hash a value and all that it reaches."""
        return _hash_repr(self.token(value))[:DIGEST_LENGTH]

    def token(self, value: Any) -> Any:
        """Return what stands for a value in its parent's hash: a scalar itself, and for anything else a digest."""
        if isinstance(value, SCALAR_TYPES):
            return value
        if id(value) in self._ancestor_ids:  # a cycle
            return "itself"
        if id(value) in self._digests:
            _, digest = self._digests[id(value)]
            return digest
        self._ancestor_ids.append(id(value))
        digest = _hash_repr(self._describe(value))
        self._ancestor_ids.pop()
        self._digests[id(value)] = (value, digest)
        return digest

    def _describe(self, value: Any) -> Any:
        """Return the parts of a value that decide its hash, with a token for each child."""
        if type(value) in (list, tuple):
            return list(map(self.token, value))
        if isinstance(value, set | frozenset):
            return sorted(repr(self.token(item)) for item in value)
        if type(value) is dict:
            keys = [key for key in value if self._with_library_versions or key != SKLEARN_VERSION_KEY]
            return [(self.token(key), self.token(value[key])) for key in keys]
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, self.token(value.co_consts), list(_lazy_import_digests(value))
        if isinstance(value, ModuleType):
            return self._describe_module(value)
        if isinstance(value, type | FunctionType):
            return value.__qualname__, self._describe_definition(value)
        if isinstance(value, staticmethod | classmethod | property | cached_property):
            return [self.token(getattr(value, attribute, None)) for attribute in WRAPPED_FUNCTION_ATTRIBUTES]
        return self._describe_instance(value)

    def _describe_module(self, module: ModuleType) -> Any:
        """Describe a library's module by its version and file, and a user's by its members."""
        library = self._identify_library(module.__name__)
        if library:
            return library
        return self._describe_members(vars(module), IGNORED_IN_MODULES)

    def _describe_definition(self, definition: type | FunctionType) -> Any:
        """Describe a library's class or function by its module, and a user's by what it consists of."""
        self.type_names.add(f"{definition.__module__}.{definition.__name__}")
        library = self._identify_library(definition.__module__)
        if library:
            return library
        if isinstance(definition, FunctionType):
            return self._describe_user_function(definition)
        return self.token(definition.__bases__), self._describe_members(vars(definition), IGNORED_IN_CLASSES)

    def _describe_user_function(self, function: FunctionType) -> Any:
        code = function.__code__
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        used_globals = {name: function.__globals__[name] for name in _used_names(code) if name in function.__globals__}
        return self.token([code, function.__defaults__, function.__kwdefaults__, closure, used_globals])

    def _describe_members(self, members: Mapping[str, Any], ignored_prefixes: tuple[str, ...]) -> Any:
        snapshot = list(members.items())  # hashing one member may add another
        return [(name, self.token(member)) for name, member in snapshot if not name.startswith(ignored_prefixes)]

    def _describe_instance(self, instance: Any) -> Any:
        """Describe any other object by its class and by what pickle would store of it."""
        try:
            reduced = instance.__reduce_ex__(PICKLE_PROTOCOL)
        except TypeError:  # a lock or the like, which holds no code
            return type(instance).__name__
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        decorated_function = getattr(instance, "__wrapped__", None)  # `functools.cache` pickles only its name
        return self.token([type(instance), decorated_function, parts])

    def _identify_library(self, module_name: str) -> str | None:
        """Return the name, version and file digest of a library's module. For a user's, note it and return None."""
        # A function that `exec` defined may have None as its module's name, and so counts as the user's.
        module = sys.modules.get(module_name)
        file = getattr(module, "__file__", None)  # a built-in module has none
        if module_name == "__main__" or not module or (file and not _is_library_file(file)):
            self.user_module_names.add(module_name)
            return None
        package_name = module_name.partition(".")[0]
        if not self._with_library_versions:
            return package_name  # an upgrade may move a class within its package
        package = sys.modules.get(package_name)
        version = getattr(package, "__version__", "")
        file_digest = None if file is None else _file_digest(file)
        return f"{module_name} {version} {file_digest}"


def _used_names(code: CodeType) -> list[str]:
    """List the global and attribute names in a code object, and in the functions that it defines."""
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _used_names(constant)
    return names


def _lazy_import_digests(code: CodeType) -> Iterator[str]:
    """Yield a digest of each of the user's files that a function imports only when it runs."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME" and instruction.argval:
            top_level_name = instruction.argval.partition(".")[0]
            yield from map(_file_digest, _user_files(top_level_name))


def _user_files(top_level_name: str) -> list[Path]:
    """List the source files of a user's module or package, without importing it. A library has none."""
    spec = importlib.util.find_spec(top_level_name)
    if not spec or not spec.has_location or not spec.origin or _is_library_file(spec.origin):
        return []
    origin = Path(spec.origin)
    is_package = bool(spec.submodule_search_locations)
    return sorted(origin.parent.rglob("*.py")) if is_package else [origin]


def _hash_repr(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _file_digest(file: str | Path) -> str:
    """Hash a Python source file. Any other file, such as a compiled extension, gives the empty string."""
    if not str(file).endswith(".py"):
        return ""
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


@cache
def _is_library_file(file: str) -> bool:
    tastemill_folder = Path(__file__).parents[1]
    library_folders: list[Any] = [
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        tastemill_folder,
    ]
    return any(Path(file).is_relative_to(folder) for folder in library_folders)
