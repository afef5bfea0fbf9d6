"""SIMD intrinsics of the neighbor search, for use inside its kernels.

They are written as LLVM vectors, since Numba's own loops would keep the sums in memory, not in registers.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from kimbal_dsl.core.cpu_target import target_features
from kimbal_dsl.rules.intrinsics import broadcast, intrinsic

# Queries that are searched together, one in each lane of a float32 vector.
SIMD_WIDTH = 32
# References tested at once: as many as the compile target's registers can hold the sums of.
BLOCK_ROWS = 4 if "avx512f" in target_features() else 2

_INT32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
_INTEGERS = ir.VectorType(_INT32, SIMD_WIDTH)
_ZERO, _ONE = _FLOATS([0.0] * SIMD_WIDTH), _FLOATS([1.0] * SIMD_WIDTH)


def _arrays(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, with each array as a structure of `data` and `shape`."""
    return [
        context.make_array(kind)(context, builder, argument) if isinstance(kind, types.Array) else argument
        for kind, argument in zip(signature.args, arguments, strict=True)
    ]


def _load_lanes(builder: Any, lanes: Any, j: Any, vector: Any = _FLOATS) -> Any:
    """Row `j` of `lanes`, which holds 32 bits for each query."""
    return builder.load(builder.gep(builder.bitcast(lanes.data, vector.as_pointer()), [j]), align=4)


def _broadcast_cell(builder: Any, cells: Any, row: Any, offset: int, j: Any) -> Any:
    """`cells[row + offset, j]` in every lane."""
    first = builder.mul(builder.add(row, row.type(offset)), builder.extract_value(cells.shape, 1))
    return broadcast(builder, builder.load(builder.gep(builder.gep(cells.data, [first]), [j])), SIMD_WIDTH)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _multiply_pairs(builder: Any, a: Any, b: Any) -> Any:
    """In each lane, the dot product of two pairs of int16. On x86, LLVM makes it one instruction."""
    halves, products = (ir.VectorType(ir.IntType(bits), 2 * SIMD_WIDTH) for bits in (16, 32))
    product = builder.mul(*(builder.sext(builder.bitcast(each, halves), products) for each in (a, b)))
    even, odd = (_INTEGERS(list(range(first, 2 * SIMD_WIDTH, 2))) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(product, product, each) for each in (even, odd)))


def _code_distances(builder: Any, code_lanes: Any, codes: Any, row: Any, n_pairs: Any) -> list[Any]:
    """The queries' squared distances, in steps, to each of `BLOCK_ROWS` rows of `codes` from `row` on."""
    dots = [cgutils.alloca_once_value(builder, _INTEGERS(None)) for _ in range(BLOCK_ROWS)]
    with cgutils.for_range(builder, n_pairs) as loop:
        queries = _load_lanes(builder, code_lanes, loop.index, _INTEGERS)
        for offset, dot in enumerate(dots):
            pair = _broadcast_cell(builder, codes, row, offset, loop.index)
            builder.store(builder.add(builder.load(dot), _multiply_pairs(builder, queries, pair)), dot)
    distances, query_norms = [], _load_lanes(builder, code_lanes, n_pairs, _INTEGERS)
    for offset, dot in enumerate(map(builder.load, dots)):
        # |q|² + |r|² - 2 q·r. The terms may wrap around, but the result fits, and is exact.
        norms = builder.add(query_norms, _broadcast_cell(builder, codes, row, offset, n_pairs))
        distances.append(builder.sitofp(builder.sub(norms, builder.add(dot, dot)), _FLOATS))
    return distances


def _add_squares(
    builder: Any,
    totals: list[Any],
    difference: Callable[[int, Any], Any],
    start: Any,
    complete: Any,
    width: Any,
) -> None:
    """Add the squares of `difference(i, column)` to `totals[i]`, for the columns from `start` on."""
    for first, stop, is_complete in ((start, complete, True), (complete, width, False)):
        with cgutils.for_range(builder, stop, start=first) as loop:
            for offset, total in enumerate(totals):
                diff = difference(offset, loop.index)
                square = builder.fmul(diff, diff, flags=["contract"])
                if not is_complete:  # A missing cell adds 0, and an unequal category 1.
                    square = _maximum(builder, square, _ZERO)
                    square = builder.select(builder.fcmp_ordered("<", square, _ONE), square, _ONE)
                builder.store(builder.fadd(builder.load(total), square, flags=["contract"]), total)


def _lanes_in_radius(builder: Any, total: Any, squared_radii: Any) -> Any:
    in_radius = builder.fcmp_ordered("<=", builder.load(total), squared_radii)
    return builder.zext(builder.bitcast(in_radius, ir.IntType(SIMD_WIDTH)), ir.IntType(64))


@intrinsic
def box_in_radius(_: Any, lanes: Any, corners: Any, row: Any, complete: Any) -> Any:
    """A bit for each query whose radius reaches the box between `corners[row]` and the next row.

    `lanes` has a row for each column, then one of squared radii. The first `complete` columns are numbers
    with none missing.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, corners, row, complete = _arrays(context, builder, signature, arguments)
        width, total = builder.extract_value(corners.shape, 1), cgutils.alloca_once_value(builder, _ZERO)

        def gap(_: int, j: Any) -> Any:
            low, high = (_broadcast_cell(builder, corners, row, offset, j) for offset in (0, 1))
            query = _load_lanes(builder, lanes, j)
            outside = _maximum(builder, builder.fsub(low, query), builder.fsub(query, high))
            return _maximum(builder, outside, _ZERO)

        _add_squares(builder, [total], gap, width.type(0), complete, width)
        return _lanes_in_radius(builder, total, _load_lanes(builder, lanes, width))

    return types.int64(lanes, corners, types.int64, types.int64), codegen


@intrinsic
def rows_in_radius(
    _: Any,
    lanes: Any,
    code_lanes: Any,
    cells: Any,
    codes: Any,
    unit: Any,
    row: Any,
    complete: Any,
    masks: Any,
) -> Any:
    """A bit for each query whose radius holds one of `BLOCK_ROWS` references, from `row` on.

    `masks` gets each reference's own bits. The leading columns are in `codes` and `code_lanes`, as a
    `Quantizer` gives them, whose squared step is `unit`; `cells` has the rest. `lanes` is as for boxes.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, code_lanes, cells, codes, unit, row, complete, masks = _arrays(
            context, builder, signature, arguments
        )
        n_pairs = builder.sub(builder.extract_value(codes.shape, 1), row.type(1))
        n_quantized = builder.add(n_pairs, n_pairs)
        width = builder.add(n_quantized, builder.extract_value(cells.shape, 1))
        totals = [cgutils.alloca_once_value(builder, _ZERO) for _ in range(BLOCK_ROWS)]

        def difference(offset: int, j: Any) -> Any:
            reference = _broadcast_cell(builder, cells, row, offset, builder.sub(j, n_quantized))
            return builder.fsub(reference, _load_lanes(builder, lanes, j))

        _add_squares(builder, totals, difference, n_quantized, complete, width)
        # In this order, AVX2 keeps every sum in a register.
        with builder.if_then(builder.icmp_signed(">", n_pairs, row.type(0))):
            distances = _code_distances(builder, code_lanes, codes, row, n_pairs)
            for total, steps in zip(totals, distances, strict=True):
                scaled = builder.fmul(steps, broadcast(builder, unit, SIMD_WIDTH))
                builder.store(builder.fadd(builder.load(total), scaled), total)
        bits = [_lanes_in_radius(builder, total, _load_lanes(builder, lanes, width)) for total in totals]
        for offset, mask in enumerate(bits):
            builder.store(mask, builder.gep(masks.data, [row.type(offset)]))
        return reduce(builder.or_, bits)

    arguments = lanes, code_lanes, cells, codes, types.float32, types.int64, types.int64, masks
    return types.int64(*arguments), codegen


@intrinsic
def squared_distance_simd(_: Any, X: Any, i: Any, Y: Any, j: Any, width: Any) -> Any:
    """Squared Euclidean distance between `X[i]` and `Y[j]`, over their first `width` columns.

    Four sums run at once, in a fixed order, so that every processor finds the same ties.
    """
    vector = ir.VectorType(ir.DoubleType(), 4)

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def row(position: int) -> Any:
            cells = context.make_array(signature.args[position])(context, builder, arguments[position])
            first = builder.mul(arguments[position + 1], builder.extract_value(cells.shape, 1))
            return builder.gep(cells.data, [first])

        def add_squares(total: Any, start: Any, stop: Any, step: int) -> None:
            with cgutils.for_range_slice(builder, start, stop, stop.type(step)) as (j, _):
                pointers = (builder.bitcast(builder.gep(cells, [j]), total.type) for cells in rows)
                diff = builder.fsub(*(builder.load(pointer, align=8) for pointer in pointers))
                builder.store(builder.fadd(builder.load(total), builder.fmul(diff, diff)), total)

        rows, sums = (row(0), row(2)), cgutils.alloca_once_value(builder, vector([0.0] * 4))
        width = arguments[4]
        tail = builder.and_(width, width.type(-4))
        add_squares(sums, width.type(0), tail, 4)
        a, b, c, d = (builder.extract_element(builder.load(sums), ir.IntType(32)(k)) for k in range(4))
        total = cgutils.alloca_once_value(builder, builder.fadd(builder.fadd(a, b), builder.fadd(c, d)))
        add_squares(total, tail, width, 1)
        return builder.load(total)

    return types.float64(X, types.int64, Y, types.int64, types.int64), codegen
