"""Decorators that compile with Numba. Kernels release the GIL, and are cached on disk.

A kernel is recompiled after an edit to any lexmill module that it imports, directly or not.
"""

import functools
import hashlib
import io
import os
import pickle
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock

from lexmill.errors import StorageError
from lexmill.io.path import StoragePath

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_PACKAGE_DIRECTORY = Path(__file__).parent
# `ast.parse` on every dependency would slow start-up. A match in a comment does no harm.
_IMPORT_STATEMENT = re.compile(r"(lexmill(?:\.\w+)*)(?: import (\([^)]*\)|.*))?")
_CHECKSUM_BYTES = hashlib.sha256().digest_size

# A child that is forked while another thread compiles would inherit a lock that nobody releases.
os.register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def compile_with_cache[F: Callable[..., Any]](function: F, jit: Any, **options: Any) -> F:
    """Apply the decorator `jit(**options)` to `function`, with a cache on disk."""
    # Numba detects edits to a function's own file only, but names its cache files after the
    # function. A digest in that name also covers inlined code and constants from other files.
    function.__qualname__ += "_" + _hash_sources(frozenset([Path(function.__code__.co_filename)]))
    try:
        dispatcher = jit(cache=True, **options)(function)
    except RuntimeError:  # no cache directory is writable, so every process compiles
        return cast(F, jit(**options)(function))
    if cache := getattr(dispatcher, "_cache", None):  # absent under NUMBA_DISABLE_JIT
        cache._cache_file = _OverloadStore(cache._cache_file)
    return cast(F, dispatcher)


def allocating_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls, and that may allocate arrays."""
    return compile_with_cache(function, numba.njit, **_OPTIONS)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls. It must not allocate, so needs no reference counts."""
    return compile_with_cache(function, numba.njit, _nrt=False, **_OPTIONS)


def inline_function[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only kernels call, and inline it into them. It must not allocate."""
    options = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, **_OPTIONS}
    return cast(F, numba.njit(**options)(function))


def find_dependencies(source_files: Iterable[Path]) -> set[Path]:
    """Return `source_files` and the file of every lexmill module that they import, transitively."""
    dependencies, pending = set[Path](), set(source_files)
    while pending:
        dependencies.add(path := pending.pop())
        pending |= _scan_source(path)[1] - dependencies
    return dependencies


@functools.cache
def _hash_sources(source_files: frozenset[Path]) -> str:
    """Return a short digest of `source_files` and of all their lexmill dependencies."""
    digests = sorted(_scan_source(path)[0] for path in find_dependencies(source_files))
    return hashlib.sha256(b"".join(digests)).hexdigest()[:12]


@functools.cache
def _scan_source(path: Path) -> tuple[bytes, frozenset[Path]]:
    """Return the file's digest, and the files of the lexmill modules that it imports."""
    source, module_names = path.read_bytes(), []
    if path != _PACKAGE_DIRECTORY / "__init__.py":  # which names every module, for type checkers
        for module, members in _IMPORT_STATEMENT.findall(source.decode()):
            module_names += [module, *(f"{module}.{name}" for name in re.findall(r"\w+", members))]
    return hashlib.sha256(source).digest(), _find_module_files(module_names)


def _find_module_files(names: Iterable[str]) -> frozenset[Path]:
    """Return the source files of those `names` that are lexmill modules."""
    return frozenset(filter(None, map(_find_module_file, names)))


@functools.cache
def _find_module_file(name: str) -> Path | None:
    """Return the source file of the lexmill module `name`, or None if there is no such module."""
    package, *parts = name.split(".")
    stem = os.path.join(_PACKAGE_DIRECTORY, *parts)
    candidates = (f"{stem}.py", f"{stem}/__init__.py") if package == "lexmill" else ()
    return next(map(Path, filter(os.path.isfile, candidates)), None)


def _find_class_modules(value: object) -> set[str]:
    """Return the modules that define the classes of `value` and of every object inside it."""
    module_names = set()

    class ModuleCollector(pickle.Pickler):
        def persistent_id(self, item: Any) -> str | None:
            module_names.add((item if isinstance(item, type) else type(item)).__module__)
            return "class" if isinstance(item, type) else None  # a local class cannot be pickled

    ModuleCollector(io.BytesIO()).dump(value)
    return module_names


class _OverloadStore:
    """Replaces Numba's `IndexDataCacheFile` with one checksummed file for each signature.

    Numba numbers its data files through an index that it updates without a lock, so two
    processes can store different signatures under one number. Here there is no index: the key
    decides the file name, and a missing or corrupt file is a cache miss.
    """

    def __init__(self, numba_store: Any) -> None:
        self._path_prefix: str = numba_store._index_path.removesuffix(".nbi")
        self._library_version: str = numba_store._version
        self._serialize: Callable[[Any], bytes] = numba_store._dump

    def load(self, key: Any) -> Any:
        """Return the compiled code stored for `key`, or None on a cache miss."""
        try:
            contents = self._get_path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        stored_key, overload = pickle.loads(payload)
        return overload if stored_key == key else None

    def save(self, key: Any, overload: Any) -> None:
        """Atomically write the compiled code for `key`, after its SHA-256 checksum."""
        path, payload = self._get_path(key), self._serialize((key, overload))
        checksum = hashlib.sha256(payload).digest()
        with suppress(OSError, StorageError):  # on a full disk, the next process compiles again
            StoragePath(str(path.absolute())).write_bytes(checksum + payload)

    def flush(self) -> None:
        """Delete every signature's file; `Dispatcher.recompile` calls this."""
        prefix = Path(self._path_prefix)
        for path in prefix.parent.glob(f"{prefix.name}.*.nbc"):
            path.unlink(missing_ok=True)

    def _get_path(self, key: Any) -> Path:
        """Return the cache file for `key`, which is Numba's (signature, CPU, bytecode digest)."""
        # A compile-time constant in the signature brings code that the kernel need not import.
        argument_digest = _hash_sources(_find_module_files(_find_class_modules(key)))
        identity = repr((self._library_version, argument_digest, key)).encode()
        return Path(f"{self._path_prefix}.{hashlib.sha256(identity).hexdigest()[:24]}.nbc")
