"""The vector instructions of the neighbour search, for use inside its kernels.

Numba's cache does not notice a change here: after one, touch search.py.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

LANES = 32
# References tested at once: as many as the processor's registers can hold the sums of.
BUNCH = 4 if "+avx512f" in get_host_cpu_features() else 2


def _reach_test(rows: int, box: bool = False) -> Any:
    """Build `test(lanes, cells, row, complete, masks)`: a bit for each query with something in reach.

    That is one of `rows` rows from `cells[row]` on, or with `box` anything between that row and the next.
    `masks` gets each row's own bits. `lanes` has a row for each column, then one of squared reaches.
    Written as LLVM vectors, since Numba's own loops would keep the sums in memory instead of in registers.
    """
    vector = ir.VectorType(ir.FloatType(), LANES)
    zero, one = vector([0.0] * LANES), vector([1.0] * LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, cells, masks = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 1, 4)
        )
        row, complete = arguments[2:4]
        width = builder.extract_value(cells.shape, 1)
        first = builder.gep(cells.data, [builder.mul(row, width)])
        totals = [cgutils.alloca_once_value(builder, zero) for _ in range(rows)]

        def lane(j: Any) -> Any:
            return builder.load(builder.gep(builder.bitcast(lanes.data, vector.as_pointer()), [j]), align=4)

        def cell(down: int, j: Any) -> Any:
            j = builder.add(j, builder.mul(width, width.type(down)))
            single = builder.insert_element(zero, builder.load(builder.gep(first, [j])), ir.IntType(32)(0))
            return builder.shuffle_vector(single, zero, ir.VectorType(ir.IntType(32), LANES)(None))

        def larger(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", a, b), a, b)

        def term(down: int, j: Any, plain: bool) -> Any:
            gap = builder.fsub(cell(down, j), lane(j))
            if box:
                gap = larger(larger(gap, builder.fsub(lane(j), cell(down + 1, j))), zero)
            square = builder.fmul(gap, gap, flags=["contract"])
            if plain:
                return square
            square = larger(square, zero)  # A missing cell adds 0, and an unequal category 1.
            return builder.select(builder.fcmp_ordered("<", square, one), square, one)

        for start, stop, plain in ((width.type(0), complete, True), (complete, width, False)):
            with cgutils.for_range(builder, stop, start=start) as loop:
                for down, total in enumerate(totals):
                    added = builder.fadd(
                        builder.load(total), term(down, loop.index, plain), flags=["contract"]
                    )
                    builder.store(added, total)
        reached = (builder.fcmp_ordered("<=", builder.load(total), lane(width)) for total in totals)
        bits = [builder.zext(builder.bitcast(each, ir.IntType(LANES)), ir.IntType(64)) for each in reached]
        for down, mask in enumerate(bits):
            builder.store(mask, builder.gep(masks.data, [width.type(down)]))
        return reduce(builder.or_, bits)

    def test(typing: Any, lanes: Any, cells: Any, row: Any, complete: Any, masks: Any) -> Any:
        return types.int64(lanes, cells, types.int64, types.int64, masks), generate

    return intrinsic(test)


def _squares_by_four(typing: Any, ours: Any, one: Any, theirs: Any, other: Any, fours: Any) -> Any:
    """The squared gaps between two rows' first 4 × `fours` cells.

    Four sums run at once, in a fixed order, so that every processor finds the same ties.
    """
    vector = ir.VectorType(ir.DoubleType(), 4)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def row(at: int) -> Any:
            cells = context.make_array(signature.args[at])(context, builder, arguments[at])
            first = builder.mul(arguments[at + 1], builder.extract_value(cells.shape, 1))
            return builder.bitcast(builder.gep(cells.data, [first]), vector.as_pointer())

        rows, sums = (row(0), row(2)), cgutils.alloca_once_value(builder, vector([0.0] * 4))
        with cgutils.for_range(builder, arguments[4]) as loop:
            gap = builder.fsub(*(builder.load(builder.gep(cells, [loop.index]), align=8) for cells in rows))
            builder.store(builder.fadd(builder.load(sums), builder.fmul(gap, gap)), sums)
        a, b, c, d = (builder.extract_element(builder.load(sums), ir.IntType(32)(at)) for at in range(4))
        return builder.fadd(builder.fadd(a, b), builder.fadd(c, d))

    return types.float64(ours, types.int64, theirs, types.int64, types.int64), generate


squares_by_four: Any = intrinsic(_squares_by_four)
reach_bunch, reach_box = _reach_test(BUNCH), _reach_test(1, box=True)
