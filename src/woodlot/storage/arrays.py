"""NumPy arrays as `.npy` bytes, without pickle and without trusting a header."""

import io
import math
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray


def array_to_bytes(array: NDArray[Any]) -> bytes:
    """Return the content of a version 1.0 `.npy` file."""
    buffer = io.BytesIO()
    npy.write_array(buffer, array, version=(1, 0), allow_pickle=False)
    return buffer.getvalue()


def array_from_bytes(content: bytes) -> NDArray[Any]:
    """Return a writable, native array. `np.load` would allocate whatever the header claims."""
    buffer = io.BytesIO(content)
    if npy.read_magic(buffer) != (1, 0):
        raise ValueError("an array has an unknown version")
    shape, is_fortran, dtype = npy.read_array_header_1_0(buffer)
    if dtype.hasobject or not dtype.itemsize:
        raise ValueError("an array holds something other than plain values")
    if math.prod(shape) * dtype.itemsize != len(content) - buffer.tell():
        raise ValueError("an array is not of the size that it declares")
    values = np.frombuffer(content, dtype, offset=buffer.tell())
    return values.astype(dtype.newbyteorder("=")).reshape(shape, order="F" if is_fortran else "C")
