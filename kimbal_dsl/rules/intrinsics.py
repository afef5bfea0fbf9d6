"""Processor instructions on words of bits, for use inside kernels.

Numba's own loops are vectorised for long arrays, and a set of rows is often a few words. These work on
eight words at a time, with whatever vectors the processor has. Numba's cache does not notice a change
here: after one, touch the files that import this.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

# A call leaves out the first parameter, which a type checker cannot know.
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic

LANES = 8
_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, LANES)
_ZEROS = _VECTOR([0] * LANES)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _vector_at(builder: Any, words: Any, place: Any) -> Any:
    return builder.bitcast(builder.gep(words, [place]), _VECTOR.as_pointer())


def _load(builder: Any, words: Any, place: Any) -> Any:
    return builder.load(_vector_at(builder, words, place), align=8)


def _repeated(builder: Any, value: Any, times: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, times)(None), value, _WORD(0))
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), times)(None))


def _data(context: Any, builder: Any, signature: Any, args: Any, position: int) -> Any:
    return context.make_array(signature.args[position])(context, builder, args[position]).data


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.uint64), generate


def _extract_plainly(word: np.uint64, mask: np.uint64) -> np.uint64:
    one, packed, word = np.uint64(1), np.uint64(0), word & mask
    while word:
        packed |= one << np.uint64(popcount(mask & ~word & (word - one)))
        word &= word - one
    return packed


@intrinsic
def extract(_: Any, word: Any, mask: Any) -> Any:
    """The bits of `word` under `mask`, packed together at the low end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if "+bmi2" in context.codegen().magic_tuple()[2]:
            return _call(builder, "llvm.x86.bmi.pext.64", _WORD, *args)
        return context.compile_internal(builder, _extract_plainly, signature, args)

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic
def count_common(_: Any, words: Any, first: Any, second: Any, size: Any) -> Any:
    """The bits common to two runs of `size` words. It reads up to LANES words past each run.

    It is quickest in `aligned` words, for runs that begin a multiple of LANES apart.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, (first, second, size) = _data(context, builder, signature, args, 0), args[1:]

        def counts(place: Any) -> Any:
            a, b = (_load(builder, data, builder.add(run, place)) for run in (first, second))
            return _call(builder, f"llvm.ctpop.v{LANES}i64", _VECTOR, builder.and_(a, b))

        def first_counts(place: Any, words: Any) -> Any:
            inside = builder.icmp_signed("<", _VECTOR(list(range(LANES))), _repeated(builder, words, LANES))
            return builder.select(inside, counts(place), _ZEROS)

        total = cgutils.alloca_once(builder, _VECTOR)
        with builder.if_else(builder.icmp_signed("<=", size, _WORD(LANES))) as (short, long):
            with short:
                builder.store(first_counts(_WORD(0), size), total)
            with long:
                head = builder.and_(builder.neg(first), _WORD(LANES - 1))
                tail = builder.add(head, builder.and_(builder.sub(size, head), _WORD(-LANES)))
                ends = first_counts(_WORD(0), head), first_counts(tail, builder.sub(size, tail))
                builder.store(builder.add(*ends), total)
                with cgutils.for_range_slice(builder, head, tail, _WORD(LANES)) as (place, _):
                    builder.store(builder.add(builder.load(total), counts(place)), total)
        return _call(builder, f"llvm.vector.reduce.add.v{LANES}i64", _WORD, builder.load(total))

    return types.int64(words, types.int64, types.int64, types.int64), generate


@intrinsic
def intersect(_: Any, seed: Any, block: Any, items: Any, begin: Any, end: Any, common: Any) -> Any:
    """Set `common` to `seed` and each `block[item]` of `items[begin:end]`, and say if any bit is left.

    `seed`, `common` and each row of `block` are LANES words.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        seed, block, items, common = (_data(context, builder, signature, args, i) for i in (0, 1, 2, 5))
        left = cgutils.alloca_once_value(builder, _load(builder, seed, _WORD(0)))
        with cgutils.for_range_slice(builder, args[3], args[4], _WORD(1)) as (k, _):
            place = builder.mul(builder.sext(builder.load(builder.gep(items, [k])), _WORD), _WORD(LANES))
            builder.store(builder.and_(builder.load(left), _load(builder, block, place)), left)
        builder.store(builder.load(left), _vector_at(builder, common, _WORD(0)), align=8)
        filled = builder.bitcast(builder.icmp_unsigned("!=", builder.load(left), _ZEROS), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", filled, filled.type(0))

    return types.boolean(seed, block, items, types.int64, types.int64, common), generate


@intrinsic
def within(_: Any, cells: Any, low: Any, high: Any) -> Any:
    """A word with a bit for each of 64 numbers, set where it is from `low` to `high`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(ir.DoubleType(), 64)
        numbers = builder.load(
            builder.bitcast(_data(context, builder, signature, args, 0), kind.as_pointer()), align=8
        )
        above = builder.fcmp_ordered(">=", numbers, _repeated(builder, args[1], 64))
        below = builder.fcmp_ordered("<=", numbers, _repeated(builder, args[2], 64))
        return builder.bitcast(builder.and_(above, below), _WORD)

    return types.uint64(cells, types.float64, types.float64), generate


@intrinsic
def at_least(_: Any, words: Any, first: Any, least: Any) -> Any:
    """A word with a bit for each of the 64 words from `first` on, set where it is `least` or more."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(_WORD, 64)
        start = builder.gep(_data(context, builder, signature, args, 0), [args[1]])
        loaded = builder.load(builder.bitcast(start, kind.as_pointer()), align=8)
        return builder.bitcast(builder.icmp_unsigned(">=", loaded, _repeated(builder, args[2], 64)), _WORD)

    return types.uint64(words, types.int64, types.int64), generate


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start bringing an element into the cache. A place outside the array does no harm."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        element = builder.gep(_data(context, builder, signature, args, 0), [args[1]])
        for_reading, keep_near, as_data = map(ir.IntType(32), (0, 3, 1))
        address = builder.bitcast(element, cgutils.voidptr_t)
        _call(builder, "llvm.prefetch", ir.VoidType(), address, for_reading, keep_near, as_data)

    return types.void(array, types.uint64), generate
