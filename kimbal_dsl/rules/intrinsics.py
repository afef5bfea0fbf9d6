"""Bitset intrinsics: LLVM instructions on 64-bit words, for use inside kernels.

Numba's own loops are vectorised for long arrays, and a set of rows is often a few words. These work on
eight words at a time, with whatever vectors the compile target has.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from kimbal_dsl.core.cpu_target import target_features

# A call leaves out the first parameter, which a type checker cannot know.
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic

# Words in a vector: 512 bits on every target, as LLVM splits it where registers are narrower.
SIMD_WORDS = 8
_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, SIMD_WORDS)
_ZEROS = _VECTOR([0] * SIMD_WORDS)
# The int32 items in a vector.
SIMD_ITEMS = 2 * SIMD_WORDS


def _call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`."""
    llvm_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, llvm_type, name), args)


def _vector_pointer(builder: Any, words: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(words, [index]), _VECTOR.as_pointer())


def _load_vector(builder: Any, words: Any, index: Any) -> Any:
    return builder.load(_vector_pointer(builder, words, index), align=8)


def broadcast(builder: Any, value: Any, times: int) -> Any:
    """Broadcast a scalar to a vector of that many."""
    single = builder.insert_element(ir.VectorType(value.type, times)(None), value, _WORD(0))
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), times)(None))


def _array_pointer(context: Any, builder: Any, signature: Any, args: Any, position: int) -> Any:
    """The pointer to the first element of the array argument at `position`."""
    return context.make_array(signature.args[position])(context, builder, args[position]).data


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    """The number of set bits."""
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """Count trailing zeros: the position of the lowest set bit, or 64 if there is none."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.uint64), codegen


def _extract_bits_fallback(word: np.uint64, mask: np.uint64) -> np.uint64:
    """Parallel bit extract as a loop, for targets without BMI2."""
    one, packed, word = np.uint64(1), np.uint64(0), word & mask
    while word:
        packed |= one << np.uint64(popcount(mask & ~word & (word - one)))
        word &= word - one
    return packed


@intrinsic
def extract_bits(_: Any, word: Any, mask: Any) -> Any:
    """Parallel bit extract (PEXT): the bits of `word` under `mask`, packed together at the low end."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if "bmi2" in target_features():
            return _call_llvm(builder, "llvm.x86.bmi.pext.64", _WORD, *args)
        return context.compile_internal(builder, _extract_bits_fallback, signature, args)

    return types.uint64(types.uint64, types.uint64), codegen


@intrinsic
def popcount_and(_: Any, words: Any, first: Any, second: Any, size: Any) -> Any:
    """Popcount of the AND of the runs of `size` words at `words[first]` and `words[second]`.

    It reads up to SIMD_WORDS words past each run. It is quickest in `aligned_words`, for runs that begin a
    multiple of SIMD_WORDS apart.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, (first, second, size) = _array_pointer(context, builder, signature, args, 0), args[1:]

        def popcounts(index: Any) -> Any:
            a, b = (_load_vector(builder, data, builder.add(run, index)) for run in (first, second))
            return _call_llvm(builder, f"llvm.ctpop.v{SIMD_WORDS}i64", _VECTOR, builder.and_(a, b))

        def masked_popcounts(index: Any, n_words: Any) -> Any:
            inside = builder.icmp_signed(
                "<", _VECTOR(list(range(SIMD_WORDS))), broadcast(builder, n_words, SIMD_WORDS)
            )
            return builder.select(inside, popcounts(index), _ZEROS)

        total = cgutils.alloca_once(builder, _VECTOR)
        with builder.if_else(builder.icmp_signed("<=", size, _WORD(SIMD_WORDS))) as (short, long):
            with short:
                builder.store(masked_popcounts(_WORD(0), size), total)
            with long:
                head = builder.and_(builder.neg(first), _WORD(SIMD_WORDS - 1))
                tail = builder.add(head, builder.and_(builder.sub(size, head), _WORD(-SIMD_WORDS)))
                ends = masked_popcounts(_WORD(0), head), masked_popcounts(tail, builder.sub(size, tail))
                builder.store(builder.add(*ends), total)
                with cgutils.for_range_slice(builder, head, tail, _WORD(SIMD_WORDS)) as (index, _):
                    builder.store(builder.add(builder.load(total), popcounts(index)), total)
        return _call_llvm(builder, f"llvm.vector.reduce.add.v{SIMD_WORDS}i64", _WORD, builder.load(total))

    return types.int64(words, types.int64, types.int64, types.int64), codegen


@intrinsic
def and_words(_: Any, words: Any, target: Any, first: Any, second: Any, size: Any) -> Any:
    """Write the AND of the runs at `words[first]` and `words[second]` to `words[target]`.

    `size`, their number of words, is rounded up to a multiple of SIMD_WORDS.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data, (target, first, second, size) = _array_pointer(context, builder, signature, args, 0), args[1:]
        with cgutils.for_range_slice(builder, _WORD(0), size, _WORD(SIMD_WORDS)) as (index, _):
            a, b = (_load_vector(builder, data, builder.add(run, index)) for run in (first, second))
            builder.store(
                builder.and_(a, b), _vector_pointer(builder, data, builder.add(target, index)), align=8
            )

    return types.void(words, types.int64, types.int64, types.int64, types.int64), codegen


@intrinsic
def insert_sorted(_: Any, target: Any, at: Any, source: Any, begin: Any, size: Any, item: Any) -> Any:
    """Write from `target[at]` on the `size` rising items from `source[begin]` on, with `item` in its place.

    Both arrays are int32, and a -1 must stand on each side of the source's run: it is the least signed number
    and the greatest unsigned one. Up to SIMD_ITEMS entries past each run are read, or overwritten.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, source = (_array_pointer(context, builder, signature, args, i) for i in (0, 2))
        at, begin, size, vector = args[1], args[3], args[4], ir.VectorType(ir.IntType(32), SIMD_ITEMS)
        new = broadcast(builder, args[5], SIMD_ITEMS)

        def pointer(array: Any, first: Any, index: Any) -> Any:
            return builder.bitcast(builder.gep(array, [builder.add(first, index)]), vector.as_pointer())

        with cgutils.for_range_slice(builder, _WORD(0), builder.add(size, _WORD(1)), _WORD(SIMD_ITEMS)) as (
            k,
            _,
        ):
            before, here = (
                builder.load(pointer(source, begin, i), align=4) for i in (builder.sub(k, _WORD(1)), k)
            )
            lesser = builder.select(builder.icmp_unsigned("<", here, new), here, new)
            merged = builder.select(builder.icmp_signed(">", before, lesser), before, lesser)
            builder.store(merged, pointer(target, at, k), align=4)

    return types.void(target, types.int64, source, types.int64, types.int64, types.int32), codegen


@intrinsic
def intersect(_: Any, seed: Any, block: Any, items: Any, begin: Any, end: Any, common: Any) -> Any:
    """Set `common` to the AND of `seed` and each `block[item]` of `items[begin:end]`; True if any bit is set.

    `seed`, `common` and each row of `block` are SIMD_WORDS words.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        seed, block, items, common = (
            _array_pointer(context, builder, signature, args, i) for i in (0, 1, 2, 5)
        )
        product = cgutils.alloca_once_value(builder, _load_vector(builder, seed, _WORD(0)))
        with cgutils.for_range_slice(builder, args[3], args[4], _WORD(1)) as (k, _):
            index = builder.mul(builder.sext(builder.load(builder.gep(items, [k])), _WORD), _WORD(SIMD_WORDS))
            builder.store(builder.and_(builder.load(product), _load_vector(builder, block, index)), product)
        builder.store(builder.load(product), _vector_pointer(builder, common, _WORD(0)), align=8)
        nonzero = builder.bitcast(
            builder.icmp_unsigned("!=", builder.load(product), _ZEROS), ir.IntType(SIMD_WORDS)
        )
        return builder.icmp_unsigned("!=", nonzero, nonzero.type(0))

    return types.boolean(seed, block, items, types.int64, types.int64, common), codegen


@intrinsic
def in_range_mask(_: Any, cells: Any, low: Any, high: Any) -> Any:
    """A word with a bit for each of 64 numbers, set where it is from `low` to `high`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        llvm_type = ir.VectorType(ir.DoubleType(), 64)
        numbers = builder.load(
            builder.bitcast(_array_pointer(context, builder, signature, args, 0), llvm_type.as_pointer()),
            align=8,
        )
        above = builder.fcmp_ordered(">=", numbers, broadcast(builder, args[1], 64))
        below = builder.fcmp_ordered("<=", numbers, broadcast(builder, args[2], 64))
        return builder.bitcast(builder.and_(above, below), _WORD)

    return types.uint64(cells, types.float64, types.float64), codegen


@intrinsic
def at_least_mask(_: Any, words: Any, first: Any, minimum: Any) -> Any:
    """A word with a bit for each of the 64 words from `first` on, set where it is `minimum` or more."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        llvm_type = ir.VectorType(_WORD, 64)
        start = builder.gep(_array_pointer(context, builder, signature, args, 0), [args[1]])
        loaded = builder.load(builder.bitcast(start, llvm_type.as_pointer()), align=8)
        return builder.bitcast(builder.icmp_unsigned(">=", loaded, broadcast(builder, args[2], 64)), _WORD)

    return types.uint64(words, types.int64, types.int64), codegen


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start bringing an element into the cache. An index outside the array does no harm."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        element = builder.gep(_array_pointer(context, builder, signature, args, 0), [args[1]])
        for_reading, keep_near, as_data = map(ir.IntType(32), (0, 3, 1))
        address = builder.bitcast(element, cgutils.voidptr_t)
        _call_llvm(builder, "llvm.prefetch", ir.VoidType(), address, for_reading, keep_near, as_data)

    return types.void(array, types.uint64), codegen
