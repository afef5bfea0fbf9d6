"""The SIMD intrinsic that searches class histograms for splits, with a feature in each lane of a vector."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from kimbal_dsl.rules.intrinsics import intrinsic

SIMD_FEATURES = 16
# The rows of the array `best` that `scan_histograms` fills.
BEST_BIN = 0
BEST_N_LEFT = 1
N_CANDIDATES = 2
# The parts of `sums`: the node's rows, those left of the split, and those that stay left for the next bin.
_TOTAL = 0
_LEFT = 1
_CARRIED = 2

# Chebyshev's interpolant of log2 on [1, 2], highest power first. It is within 0.00012. The last term also
# removes the bias of a float32's exponent.
_LOG2_POLYNOMIAL = (-0.078440676, 0.62603218, -2.0783352, 4.0292114, -2.4983531 - 127)
_INTS = ir.VectorType(ir.IntType(32), SIMD_FEATURES)
_FLOATS = ir.VectorType(ir.FloatType(), SIMD_FEATURES)


def _ints(value: int) -> Any:
    return _INTS([value] * SIMD_FEATURES)


def _floats(value: float) -> Any:
    return _FLOATS([value] * SIMD_FEATURES)


def _nlog2n(builder: Any, counts: Any) -> Any:
    """Emit n·log2(n). It has no fused or reordered operation, so every processor gets the same bits."""
    n = builder.sitofp(counts, _FLOATS)
    bits = builder.bitcast(n, _INTS)
    mantissa = builder.bitcast(builder.or_(builder.and_(bits, _ints(2**23 - 1)), _ints(127 << 23)), _FLOATS)
    log = _floats(_LOG2_POLYNOMIAL[0])
    for coefficient in _LOG2_POLYNOMIAL[1:]:
        log = builder.fadd(builder.fmul(log, mantissa), _floats(coefficient))
    return builder.fmul(n, builder.fadd(log, builder.sitofp(builder.lshr(bits, _ints(23)), _FLOATS)))


@intrinsic
def scan_histograms(
    _: Any, histogram: Any, first: Any, missing_left: Any, min_leaf: Any, ordered: Any, sums: Any, best: Any,
    bits: Any,
) -> Any:  # fmt: skip
    """Find the split of least entropy for each of `SIMD_FEATURES` features, from the one at `first`.

    `histogram` is classes × bins × features, and bin 0 holds the missing values, which go left if
    `missing_left`. A split sends left the bins up to one if the feature is `ordered`, else that one alone.
    Each side needs the feature's `min_leaf` rows. `sums` is 3 × classes × lanes: each class's total in every
    lane, then work arrays. Each feature's entry in `bits` gets the entropy of the two sides times their
    rows, and its column of `best` gets `BEST_BIN`, `BEST_N_LEFT` and `N_CANDIDATES`. All but `bits`, which is
    float32, hold int32.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        histogram, min_leaf, ordered, sums, best, bits = (
            context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 3, 4, 5, 6, 7)
        )
        first, missing_left = args[1:3]
        n_classes, n_bins, width = cgutils.unpack_tuple(builder, histogram.shape)
        index, zeros = width.type, _ints(0)

        def at(array: Any, row: Any, row_length: Any = width, start: Any = first) -> Any:
            cell = builder.gep(array.data, [builder.add(builder.mul(row, row_length), start)])
            return builder.bitcast(cell, ir.VectorType(cell.type.pointee, SIMD_FEATURES).as_pointer())

        def load(pointer: Any) -> Any:
            return builder.load(pointer, align=4)

        def sums_at(kind: int, label: Any) -> Any:
            row = builder.add(builder.mul(index(kind), n_classes), label.index)
            return at(sums, row, index(SIMD_FEATURES), index(0))

        def variable(value: Any) -> Any:
            return cgutils.alloca_once_value(builder, value)

        def add_to(pointer: Any, value: Any) -> None:
            builder.store(builder.add(builder.load(pointer), value), pointer)

        def score_bin(n_left: Any, n_right: Any, is_valid: Any) -> None:
            split_bits = variable(builder.fadd(_nlog2n(builder, n_left), _nlog2n(builder, n_right)))
            with cgutils.for_range(builder, n_classes) as label:
                left = load(sums_at(_LEFT, label))
                right = builder.sub(load(sums_at(_TOTAL, label)), left)
                terms = builder.fadd(_nlog2n(builder, left), _nlog2n(builder, right))
                builder.store(builder.fsub(load(split_bits), terms), split_bits)
            is_best = builder.and_(is_valid, builder.fcmp_ordered("<", load(split_bits), load(fewest_bits)))
            for pointer, value in (
                (fewest_bits, load(split_bits)),
                (results[BEST_BIN], load(bin_ids)),
                (results[BEST_N_LEFT], n_left),
            ):
                builder.store(builder.select(is_best, value, load(pointer)), pointer)
            add_to(results[N_CANDIDATES], builder.zext(is_valid, _INTS))

        total, fewest_bits = variable(zeros), variable(_floats(float("inf")))
        results = [variable(zeros) for _ in range(3)]
        with cgutils.for_range(builder, n_classes) as label:
            add_to(total, load(sums_at(_TOTAL, label)))
            builder.store(zeros, sums_at(_CARRIED, label), align=4)
        smallest = load(at(min_leaf, index(0)))
        is_ordered = builder.icmp_signed("!=", load(at(ordered, index(0))), zeros)
        bin_ids = variable(builder.select(missing_left, zeros, _ints(1)))
        with cgutils.for_range(builder, n_bins, builder.select(missing_left, index(0), index(1))) as bin_:
            stays_left = builder.or_(is_ordered, builder.icmp_signed("==", load(bin_ids), zeros))
            in_bin, n_left = variable(zeros), variable(zeros)
            with cgutils.for_range(builder, n_classes) as label:
                count = load(at(histogram, builder.add(builder.mul(label.index, n_bins), bin_.index)))
                carried = load(sums_at(_CARRIED, label))
                left = builder.add(carried, count)
                builder.store(left, sums_at(_LEFT, label), align=4)
                builder.store(builder.select(stays_left, left, carried), sums_at(_CARRIED, label), align=4)
                add_to(in_bin, count)
                add_to(n_left, left)
            sides = load(n_left), builder.sub(load(total), load(n_left))
            is_valid = builder.icmp_signed(">", load(in_bin), zeros)
            for side in sides:
                is_valid = builder.and_(is_valid, builder.icmp_signed(">=", side, smallest))
            lanes = builder.bitcast(is_valid, ir.IntType(SIMD_FEATURES))
            with builder.if_then(builder.icmp_unsigned("!=", lanes, lanes.type(0))):
                score_bin(*sides, is_valid)
            add_to(bin_ids, _ints(1))
        builder.store(builder.load(fewest_bits), at(bits, index(0)), align=4)
        for row, pointer in enumerate(results):
            builder.store(builder.load(pointer), at(best, index(row)), align=4)

    return types.void(histogram, types.int64, types.boolean, min_leaf, ordered, sums, best, bits), codegen
