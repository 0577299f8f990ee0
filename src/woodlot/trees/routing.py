"""Sending many rows through a small tree at once, with one byte for each row.

All rows start in leaf 0. A *move* takes the rows of one leaf whose code in one column lies in a
range, and puts them in another. A split on a number is one move, and a split on a category is one
for each run of levels. Every row is shown every move, but a vector instruction handles up to 64.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from woodlot.trees.jit import intrinsic

# A code or a leaf's number is one byte.
N_CODES = MAX_LEAVES = 256
ROUTED_ROWS = 256
# The range is `low` to `low + span`.
MOVE = np.dtype([("column", "u4"), *((name, "u1") for name in ("source", "target", "low", "span"))])

_BYTE = ir.IntType(8)
_BYTES = ir.VectorType(_BYTE, 64)


@intrinsic
def route(typing: Any, codes: Any, start: Any, moves: Any, leaves: Any) -> Any:
    """Write the leaves of `ROUTED_ROWS` rows, from `start` in (columns, rows) `codes`.

    Written in LLVM's portable vectors, since Numba would not keep the leaves in registers.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        codes, moves, leaves = (
            context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 2, 3)
        )
        start, n_rows = args[1], builder.extract_value(codes.shape, 1)
        offsets = [start.type(offset) for offset in range(0, ROUTED_ROWS, _BYTES.count)]

        def at(pointer: Any, offset: Any, kind: Any) -> Any:
            address = builder.gep(builder.bitcast(pointer, _BYTE.as_pointer()), [offset])
            return builder.bitcast(address, kind.as_pointer())

        def field(index: Any, name: str, kind: Any) -> Any:
            offset = start.type(MOVE.fields[name][1])  # type: ignore[index]
            return builder.load(at(builder.gep(moves.data, [index]), offset, kind), align=1)

        def repeated(byte: Any) -> Any:
            first = builder.insert_element(_BYTES(None), byte, start.type(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 64)(None))

        held = [cgutils.alloca_once_value(builder, _BYTES(None)) for _ in offsets]
        with cgutils.for_range(builder, moves.nitems) as loop:
            column = builder.zext(field(loop.index, "column", ir.IntType(32)), start.type)
            first = builder.add(builder.mul(column, n_rows), start)
            if context.enable_boundscheck:
                last = builder.add(first, start.type(ROUTED_ROWS - 1))
                cgutils.do_boundscheck(context, builder, last, codes.nitems)
            source, target, low, span = (
                repeated(field(loop.index, name, _BYTE))
                for name in ("source", "target", "low", "span")
            )
            for offset, place in zip(offsets, held, strict=True):
                own = builder.load(at(codes.data, builder.add(first, offset), _BYTES), align=1)
                before = builder.load(place)
                is_moved = builder.and_(
                    builder.icmp_unsigned("<=", builder.sub(own, low), span),
                    builder.icmp_unsigned("==", before, source),
                )
                builder.store(builder.select(is_moved, target, before), place)
        for offset, place in zip(offsets, held, strict=True):
            builder.store(builder.load(place), at(leaves.data, offset, _BYTES), align=1)

    return types.void(codes, types.intp, moves, leaves), emit
