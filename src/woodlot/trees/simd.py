"""Sixteen numbers as one value inside kernels, with NumPy's operators.

Numba vectorises only simple loops. These map to LLVM's portable vector instructions, which
become AVX-512, AVX2 or NEON as the machine allows and give the same bits on each. A scalar
beside a vector is repeated in every lane.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numpy.typing import DTypeLike

from woodlot.trees.jit import Array, intrinsic

WIDTH = 16
ALL_LANES = (1 << WIDTH) - 1
Lanes = Any

_I32 = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, element: Any, llvm_element: Any) -> None:
        self.element = element
        self.llvm = ir.VectorType(llvm_element, WIDTH)
        super().__init__(f"lanes({element})")


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, lanes.llvm)


_INTS = _LanesType(types.int32, _I32)
_FLOATS = _LanesType(types.float32, ir.FloatType())
_LONGS = _LanesType(types.int64, ir.IntType(64))
_DOUBLES = _LanesType(types.float64, ir.DoubleType())
_FLAGS = _LanesType(types.boolean, ir.IntType(1))


def aligned_zeros(size: int, dtype: DTypeLike = np.int32) -> Array:
    """Return zeros that start a cache line: a vector that straddles two is slower to move."""
    padded = np.zeros(size + 4 * WIDTH, dtype)
    skip = -padded.ctypes.data % (4 * WIDTH) // padded.itemsize
    return padded[skip : skip + size]


def _lanes_of(scalar: Any) -> _LanesType:
    return _FLOATS if isinstance(scalar, types.Float) else _INTS


def _lanes_for(dtype: Any) -> _LanesType:
    """Arrays of 64-bit numbers keep their width, where a lone scalar does not."""
    return {types.int64: _LONGS, types.float64: _DOUBLES}.get(dtype, _lanes_of(dtype))


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(picks))(picks))


def _widen(context: Any, builder: Any, value: Any, given: Any, lanes: _LanesType) -> Any:
    if given == lanes:
        return value
    scalar = context.cast(builder, value, given, lanes.element)
    vector = builder.insert_element(ir.Constant(lanes.llvm, None), scalar, _I32(0))
    return _shuffle(builder, vector, vector, [0] * WIDTH)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    start = context.cast(builder, args[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(WIDTH - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    lanes = _lanes_for(signature.args[0].dtype)
    return builder.bitcast(builder.gep(array.data, [start]), lanes.llvm.as_pointer())


def _addresses(context: Any, builder: Any, signature: Any, args: Any) -> Iterator[Any]:
    """For the arguments of `gather`, yield where each lane is."""
    array, indices, start = signature.args
    source = context.make_array(array)(context, builder, args[0])
    first = _address(context, builder, types.void(indices, start), args[1:])
    first = builder.bitcast(first, context.get_data_type(indices.dtype).as_pointer())
    for lane in range(WIDTH):
        index = builder.load(builder.gep(first, [_I32(lane)]))
        index = context.cast(builder, index, indices.dtype, types.intp)
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, index, source.nitems)
        yield builder.gep(source.data, [index])


def _deinterleave(context: Any, builder: Any, signature: Any, both: list[Any]) -> Any:
    halves = [_shuffle(builder, both[0], both[1], list(range(i, 2 * WIDTH, 2))) for i in range(2)]
    return context.make_tuple(builder, signature.return_type, halves)


def _call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), args)


def _define_operator(functions: list[Any], emit: Callable[..., Any], compares: bool) -> None:
    def lanes_among(operands: Any) -> Any:
        return next((kind for kind in operands if isinstance(kind, _LanesType)), None)

    def type_call(context: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            lanes = lanes_among((left, right))
            return _FLAGS if lanes and compares else lanes

        return result

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = lanes_among(signature.args)
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, lanes, *(_widen(context, builder, *pair, lanes) for pair in pairs))

    for function in functions:
        extending.type_callable(function)(type_call)
        extending.lower_builtin(function, _LanesType, _LanesType)(lower)
        extending.lower_builtin(function, _LanesType, types.Number)(lower)
        extending.lower_builtin(function, types.Number, _LanesType)(lower)


def _arithmetic(functions: list[Any], on_ints: str, on_floats: str = "") -> None:
    def emit(builder: Any, lanes: Any, left: Any, right: Any) -> Any:
        return getattr(builder, on_floats if lanes in (_FLOATS, _DOUBLES) else on_ints)(left, right)

    _define_operator(functions, emit, compares=False)


def _comparison(function: Any, symbol: str) -> None:
    def emit(builder: Any, lanes: Any, left: Any, right: Any) -> Any:
        compare = builder.fcmp_ordered if lanes in (_FLOATS, _DOUBLES) else builder.icmp_signed
        return compare(symbol, left, right)

    _define_operator([function], emit, compares=True)


_arithmetic([operator.add, operator.iadd], "add", "fadd")
_arithmetic([operator.sub, operator.isub], "sub", "fsub")
_arithmetic([operator.mul, operator.imul], "mul", "fmul")
_arithmetic([operator.truediv], "sdiv", "fdiv")
_arithmetic([operator.and_, operator.iand], "and_")
_arithmetic([operator.xor], "xor")
_arithmetic([operator.rshift], "ashr")
_comparison(operator.le, "<=")
_comparison(operator.ge, ">=")
_comparison(operator.gt, ">")
_comparison(operator.eq, "==")


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """Return `array[start : start + WIDTH]` of a contiguous array of 32-bit or 64-bit numbers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _lanes_for(array.dtype)(array, start), emit


@intrinsic
def gather(typing: Any, array: Any, indices: Any, start: Any) -> Any:
    """Return `array[indices[start : start + WIDTH]]`, of whole numbers.

    A loop would queue a store behind each cache miss, and the gather instruction is slow on
    many processors. Plain loads into a register avoid both.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = ir.VectorType(context.get_data_type(array.dtype), WIDTH)(None)
        for lane, address in enumerate(_addresses(context, builder, signature, args)):
            lanes = builder.insert_element(lanes, builder.load(address), _I32(lane))
        return builder.zext(lanes, signature.return_type.llvm)

    return _lanes_for(array.dtype)(array, indices, start), emit


@intrinsic
def load_pairs(typing: Any, array: Any, start: Any) -> Any:
    """Return the low halves and the high halves of `array[start : start + WIDTH]`, of int64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        address = builder.bitcast(address, _INTS.llvm.as_pointer())
        both = [builder.load(builder.gep(address, [_I32(i)]), align=4) for i in range(2)]
        return _deinterleave(context, builder, signature, both)

    return types.UniTuple(_INTS, 2)(array, start), emit


@intrinsic
def gather_pairs(typing: Any, array: Any, indices: Any, start: Any) -> Any:
    """Like `gather`, of records of two int64. Return the first fields and the second."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair = ir.VectorType(ir.IntType(64), 2).as_pointer()
        parts = [
            builder.load(builder.bitcast(address, pair), align=8)
            for address in _addresses(context, builder, signature, args)
        ]
        while len(parts) > 2:
            joined = list(range(2 * parts[0].type.count))
            halves = zip(parts[::2], parts[1::2], strict=True)
            parts = [_shuffle(builder, first, second, joined) for first, second in halves]
        return _deinterleave(context, builder, signature, parts)

    return types.UniTuple(_LONGS, 2)(array, indices, start), emit


@intrinsic
def store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Set `array[start : start + WIDTH]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, start, lanes), emit


@intrinsic
def store_chosen(typing: Any, array: Any, start: Any, lanes: Any, flags: Any) -> Any:
    """Write `lanes[flags]` from `start` on. It is quick only where `can_compress()`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = lanes.llvm.element
        address = builder.bitcast(_address(context, builder, signature, args), element.as_pointer())
        # One register at a time: LLVM's own splitting of a longer vector crashes.
        width = 512 // lanes.element.bitwidth
        for first in range(0, WIDTH, width):
            picks = list(range(first, first + width))
            own, chosen = (_shuffle(builder, whole, whole, picks) for whole in args[2:])
            name, bits = f"v{width}{element.intrinsic_name}", ir.IntType(width)
            compress = f"experimental.vector.compress.{name}"
            packed = _call(builder, compress, own.type, own, chosen, own.type(None))
            count = builder.ctpop(builder.zext(builder.bitcast(chosen, bits), _I32))
            mask = builder.trunc(builder.sub(builder.shl(_I32(1), count), _I32(1)), bits)
            mask = builder.bitcast(mask, chosen.type)
            _call(builder, f"masked.store.{name}.p0", ir.VoidType(), packed, address, _I32(4), mask)
            address = builder.gep(address, [count])

    return types.void(array, start, lanes, flags), emit


@intrinsic
def can_compress(typing: Any) -> Any:
    """Whether the processor has an instruction that moves chosen lanes together."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        features = context.codegen().magic_tuple()[2].split(",")
        return context.get_constant(types.boolean, "+avx512f" in features)

    return types.boolean(), emit


@intrinsic
def repeat(typing: Any, scalar: Any) -> Any:
    """Return `scalar` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _widen(context, builder, args[0], scalar, signature.return_type)

    return _lanes_of(scalar)(scalar), emit


@intrinsic
def zeros(typing: Any) -> Any:
    """Return float64 zeros."""
    return _DOUBLES(), lambda *_: _DOUBLES.llvm(None)


@intrinsic
def positions(typing: Any) -> Any:
    """Return 0, 1, ..., WIDTH - 1."""
    return _INTS(), lambda *_: ir.Constant(_INTS.llvm, list(range(WIDTH)))


@intrinsic
def where(typing: Any, flags: Any, chosen: Any, otherwise: Any) -> Any:
    """Like `np.where`; `otherwise` may be a scalar."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*args[:2], _widen(context, builder, args[2], otherwise, chosen))

    return chosen(flags, chosen, otherwise), emit


@intrinsic
def clip(typing: Any, floats: Any, low: Any, high: Any) -> Any:
    """Like `np.clip`, but NaN becomes `low`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = args[0]
        for symbol, bound, given in zip("><", args[1:], signature.args[1:], strict=True):
            bound = _widen(context, builder, bound, given, _FLOATS)
            lanes = builder.select(builder.fcmp_ordered(symbol, lanes, bound), lanes, bound)
        return lanes

    return _FLOATS(floats, low, high), emit


@intrinsic
def magnitude(typing: Any, floats: Any) -> Any:
    """Like `np.abs`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], _INTS.llvm)
        return builder.bitcast(builder.and_(bits, _INTS.llvm([2**31 - 1] * WIDTH)), _FLOATS.llvm)

    return _FLOATS(floats), emit


@intrinsic
def to_floats(typing: Any, ints: Any) -> Any:
    """Convert whole numbers to float32."""
    return _FLOATS(ints), lambda _, builder, __, args: builder.sitofp(args[0], _FLOATS.llvm)


@intrinsic
def to_ints(typing: Any, floats: Any) -> Any:
    """Convert floats to int32, rounding towards zero."""
    return _INTS(floats), lambda _, builder, __, args: builder.fptosi(args[0], _INTS.llvm)


@intrinsic
def reinterpret(typing: Any, lanes: Any) -> Any:
    """Read the bits of floats as whole numbers, or the reverse."""
    other = _INTS if lanes == _FLOATS else _FLOATS
    return other(lanes), lambda _, builder, __, args: builder.bitcast(args[0], other.llvm)


@intrinsic
def running_sum(typing: Any, ints: Any) -> Any:
    """Like `np.cumsum`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, nothing = args[0], ir.Constant(_INTS.llvm, None)
        for step in (1, 2, 4, 8):
            picks = list(range(WIDTH - step, 2 * WIDTH - step))
            sums = builder.add(sums, _shuffle(builder, nothing, sums, picks))
        return sums

    return ints(ints), emit


@intrinsic
def repeat_last(typing: Any, lanes: Any) -> Any:
    """Return the last lane in every lane."""
    picks = [WIDTH - 1] * WIDTH
    return lanes(lanes), lambda _, builder, __, args: _shuffle(builder, args[0], args[0], picks)


@intrinsic
def shift_in(typing: Any, lanes: Any, scalar: Any) -> Any:
    """Return `scalar`, then all lanes but the last."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        before = _widen(context, builder, args[1], scalar, lanes)
        return _shuffle(builder, before, args[0], list(range(WIDTH - 1, 2 * WIDTH - 1)))

    return lanes(lanes, scalar), emit


def _reduction(name: str) -> Any:
    def reduce(typing: Any, ints: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            result = _call(builder, f"vector.reduce.{name}.v{WIDTH}i32", _I32, *args)
            return builder.sext(result, ir.IntType(64))

        return types.int64(_INTS), emit

    return intrinsic(reduce)


largest = _reduction("smax")
smallest = _reduction("smin")
total = _reduction("add")


@intrinsic
def float_total(typing: Any, floats: Any) -> Any:
    """Sum floats, in the same order on every machine."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        for step in (8, 4, 2, 1):
            sums = builder.fadd(
                sums, _shuffle(builder, sums, sums, list(range(step, WIDTH + step)))
            )
        return builder.fpext(builder.extract_element(sums, _I32(0)), ir.DoubleType())

    return types.float64(floats), emit


@intrinsic
def to_bits(typing: Any, flags: Any) -> Any:
    """Return a number whose bit i is lane i."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(flags), emit


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    """Like `int.bit_count`."""
    return bits(bits), lambda _, builder, __, args: builder.ctpop(args[0])
