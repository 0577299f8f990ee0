"""How woodlot's kernels are compiled and cached."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

from woodlot.errors import notify

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, without the GIL, and keep the result on disk.

    Each dtype, layout and read-only flag compiles anew, so normalise arrays before the call.
    """
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy")
    # Numba raises this when no folder is writable. Each process then compiles for itself.
    with suppress(RuntimeError):
        compiled._cache = _FolderCache(function)
    return cast(Function, compiled)


def subkernel(function: Function) -> Function:
    """Compile a part of a kernel into its callers. It cannot allocate or be called from Python.

    Without Numba's runtime, array arguments carry no atomic reference counts.
    """
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    jit: Any = numba.njit
    return cast(Function, jit(function, error_model="numpy", **options))


class _FolderCache(FunctionCache):
    """Numba watches a kernel's own file only; this also watches the files that it may call."""

    _py_func: Any

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        folder = Path(self._py_func.__code__.co_filename).parent
        checks_bounds = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        return (*super()._index_key(sig, codegen), _digest(folder), checks_bounds)  # type: ignore[misc]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        compiled = super().load_overload(sig, target_context)
        if compiled is None:
            _announce_compiling()
        return compiled


@functools.cache
def _digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    compiled = [source for source in sources if b"woodlot.trees.jit" in source]
    return hashlib.sha256(b"".join(compiled)).hexdigest()


@functools.cache
def _announce_compiling() -> None:
    notify("Compiling the tree engine for this machine. This takes a few seconds, once.")
