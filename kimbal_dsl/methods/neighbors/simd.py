"""SIMD intrinsics of the neighbor search, for use inside its kernels."""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kimbal_dsl.core.cpu_target import target_features

# Queries that are searched together, one in each lane of a float32 vector.
SIMD_WIDTH = 32
# References tested at once: as many as the compile target's registers can hold the sums of.
BLOCK_ROWS = 4 if "avx512f" in target_features() else 2


def _make_radius_test(rows: int, box: bool = False) -> Any:
    """Build the radius test `test(lanes, cells, row, complete, masks)`, which gives a bit for each query.

    It is set if the query's radius holds one of `rows` rows from `cells[row]` on, or with `box` any point
    between that row and the next. The first `complete` columns are numbers with none missing.
    `masks` gets each row's own bits. `lanes` has a row for each column, then one of squared radii.
    Written as LLVM vectors, since Numba's own loops would keep the sums in memory instead of in registers.
    """
    vector = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
    zero, one = vector([0.0] * SIMD_WIDTH), vector([1.0] * SIMD_WIDTH)

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, cells, masks = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 1, 4)
        )
        row, complete = arguments[2:4]
        width = builder.extract_value(cells.shape, 1)
        first = builder.gep(cells.data, [builder.mul(row, width)])
        totals = [cgutils.alloca_once_value(builder, zero) for _ in range(rows)]

        def query_column(j: Any) -> Any:
            return builder.load(builder.gep(builder.bitcast(lanes.data, vector.as_pointer()), [j]), align=4)

        def reference_cell(offset: int, j: Any) -> Any:
            j = builder.add(j, builder.mul(width, width.type(offset)))
            single = builder.insert_element(zero, builder.load(builder.gep(first, [j])), ir.IntType(32)(0))
            return builder.shuffle_vector(single, zero, ir.VectorType(ir.IntType(32), SIMD_WIDTH)(None))

        def maximum(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", a, b), a, b)

        def term(offset: int, j: Any, is_complete: bool) -> Any:
            diff = builder.fsub(reference_cell(offset, j), query_column(j))
            if box:
                diff = maximum(
                    maximum(diff, builder.fsub(query_column(j), reference_cell(offset + 1, j))), zero
                )
            square = builder.fmul(diff, diff, flags=["contract"])
            if is_complete:
                return square
            square = maximum(square, zero)  # A missing cell adds 0, and an unequal category 1.
            return builder.select(builder.fcmp_ordered("<", square, one), square, one)

        for start, stop, is_complete in ((width.type(0), complete, True), (complete, width, False)):
            with cgutils.for_range(builder, stop, start=start) as loop:
                for offset, total in enumerate(totals):
                    added = builder.fadd(
                        builder.load(total), term(offset, loop.index, is_complete), flags=["contract"]
                    )
                    builder.store(added, total)
        in_radius = (builder.fcmp_ordered("<=", builder.load(total), query_column(width)) for total in totals)
        bits = [
            builder.zext(builder.bitcast(each, ir.IntType(SIMD_WIDTH)), ir.IntType(64)) for each in in_radius
        ]
        for offset, mask in enumerate(bits):
            builder.store(mask, builder.gep(masks.data, [width.type(offset)]))
        return reduce(builder.or_, bits)

    def radius_test(_: Any, lanes: Any, cells: Any, row: Any, complete: Any, masks: Any) -> Any:
        return types.int64(lanes, cells, types.int64, types.int64, masks), codegen

    return intrinsic(radius_test)


def _squared_distance_simd(_: Any, X: Any, i: Any, Y: Any, j: Any, n_blocks: Any) -> Any:
    """Squared Euclidean distance between `X[i]` and `Y[j]`, over their first 4 × `n_blocks` columns.

    Four sums run at once, in a fixed order, so that every processor finds the same ties.
    """
    vector = ir.VectorType(ir.DoubleType(), 4)

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def row(position: int) -> Any:
            cells = context.make_array(signature.args[position])(context, builder, arguments[position])
            first = builder.mul(arguments[position + 1], builder.extract_value(cells.shape, 1))
            return builder.bitcast(builder.gep(cells.data, [first]), vector.as_pointer())

        rows, sums = (row(0), row(2)), cgutils.alloca_once_value(builder, vector([0.0] * 4))
        with cgutils.for_range(builder, arguments[4]) as loop:
            diff = builder.fsub(*(builder.load(builder.gep(cells, [loop.index]), align=8) for cells in rows))
            builder.store(builder.fadd(builder.load(sums), builder.fmul(diff, diff)), sums)
        a, b, c, d = (builder.extract_element(builder.load(sums), ir.IntType(32)(k)) for k in range(4))
        return builder.fadd(builder.fadd(a, b), builder.fadd(c, d))

    return types.float64(X, types.int64, Y, types.int64, types.int64), codegen


squared_distance_simd: Any = intrinsic(_squared_distance_simd)
rows_in_radius = _make_radius_test(BLOCK_ROWS)
box_in_radius = _make_radius_test(1, box=True)
