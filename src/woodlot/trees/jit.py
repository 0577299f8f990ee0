"""How woodlot's kernels are compiled and cached."""

import functools
import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime.nrt import rtsys
from numba.cpython.unsafe import numbers
from numpy.typing import DTypeLike, NDArray

from woodlot.errors import notify

Function = TypeVar("Function", bound=Callable[..., Any])
Array = NDArray[Any]
# One element of a structured array: kernels share it by reference and use its fields as attributes.
Record = Any

# Numba's own, with the types that they have inside a kernel.
intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic
trailing_zeros = cast(Callable[[int], int], numbers.trailing_zeros)
signed = cast(Callable[[Any], int], np.int64)
_njit: Any = numba.njit

_SECONDS_TO_COMPILE, _SECONDS_TO_WAIT = 1.5, 60
_seconds_without: ContextVar[list[float] | None] = ContextVar("seconds_without", default=None)


def kernel(function: Function, *, allocates: bool = True) -> Function:
    """Compile `function` at its first call, without the GIL, and keep the result on disk.

    Each dtype, layout and read-only flag compiles anew, so pass arrays through `frozen`. A kernel
    that never `allocates` is spared the reference counts on its arrays.
    """
    compiled: Any = _njit(function, nogil=True, error_model="numpy", _nrt=allocates)
    try:
        compiled._cache = _SourceCache(function)
        compiled.compile = functools.partial(_compile_in_turn, compiled._cache, compiled.compile)
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        compiled._cache = _NoCache()
    return cast(Function, compiled)


def subkernel(function: Function) -> Function:
    """Inline a part of a kernel into its callers. It cannot allocate or be called from Python.

    Without Numba's runtime, array arguments carry no atomic reference counts.
    """
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    inlined = {"forceinline": True, "pipeline_class": _SubkernelCompiler}
    return cast(Function, _njit(function, error_model="numpy", **inlined, **options))


def is_on_disk(compiled: Any) -> bool | None:
    """Whether a kernel has been compiled and kept; None if it cannot be kept."""
    return compiled._cache.is_current() if isinstance(compiled._cache, _SourceCache) else None


@contextmanager
def compiling_if_it_pays() -> Iterator[None]:
    """For a process that ends with its job: meanwhile, small jobs do without a missing kernel."""
    token = _seconds_without.set([])
    try:
        yield
    finally:
        _seconds_without.reset(token)


def is_worth_compiling(compiled: Any, seconds: float) -> bool:
    """Whether to call a kernel for a job that would take `seconds` without it."""
    spent = _seconds_without.get()
    if spent is None or compiled.overloads or is_on_disk(compiled):
        return True
    spent.append(seconds)
    return sum(spent) > _SECONDS_TO_COMPILE


def uncompiled(compiled: Function) -> Function:
    """Return a kernel as the Python function that it was written as."""
    return cast(Function, cast(Any, compiled).py_func)


def frozen(array: Array, dtype: DTypeLike | None = None) -> Array:
    """Return `array` contiguous and read-only, so that a kernel has one signature for any input."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def record_type(ints: str, floats: str) -> np.dtype[np.void]:
    """Return a record of int64 and float64 fields, whose names are separated by spaces."""
    fields = [(name, "i8") for name in ints.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype(fields, align=True)


def new_record(dtype: np.dtype[np.void], **fields: float) -> Record:
    """Return a record of zeros but for `fields`."""
    record = np.zeros(1, dtype)[0]
    for name, value in fields.items():
        record[name] = value
    return record


class _SubkernelCompiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _SubkernelLibrary(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


class _SubkernelLibrary(JITCodeLibrary):
    """Code that is only ever inlined, so only its kernel is optimised and made machine code.

    Numba would do both again at each level of nesting, which is half of the time to compile.
    """

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _SourceCache(FunctionCache):
    """Numba watches a kernel's own file only; this also watches the engine's modules it imports."""

    _py_func: Any
    _cache_file: Any

    def is_current(self) -> bool:
        with suppress(OSError):
            current = self._sources_key()
            return any(key[-len(current) :] == current for key in self._cache_file._load_index())
        return False

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(sig, codegen), *self._sources_key())

    def _sources_key(self) -> tuple[Any, ...]:
        checks_bounds = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        return _digest(Path(self._py_func.__code__.co_filename)), checks_bounds

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first imports the whole compiler; compiled code needs only the runtime.
        rtsys.initialize(target_context)
        compiled = None
        with self._guard_against_spurious_io_errors():
            compiled = self._load_overload(sig, target_context)
        if compiled is None:
            _announce_compiling()
        return compiled


class _NoCache(NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _announce_compiling()


def _compile_in_turn(cache: _SourceCache, compile: Callable[[Any], Any], signature: Any) -> Any:
    """If another process is compiling this kernel, wait for it and load what it wrote."""
    with global_compiler_lock, ExitStack() as stack:
        if not cache.is_current():
            from filelock import FileLock

            with suppress(OSError, NotImplementedError):  # The lock only saves time.
                path = f"{cache._cache_file._index_path}.lock"
                stack.enter_context(FileLock(path, _SECONDS_TO_WAIT))
        return compile(signature)


@functools.cache
def _digest(path: Path) -> str:
    source = path.read_text(encoding="utf-8")
    specs = map(find_spec, re.findall(r"^from (woodlot\.trees\.\S+) import", source, re.M))
    imported = [_digest(Path(spec.origin)) for spec in specs if spec and spec.origin]
    return hashlib.sha256("".join([source, *imported]).encode()).hexdigest()


@functools.cache
def _announce_compiling() -> None:
    notify("Compiling the tree engine for this machine, which takes some seconds on first use.")
