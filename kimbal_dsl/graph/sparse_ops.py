"""Compiled passes over sparse rows: the product with a few dense columns, and connected components.

SciPy's product walks the dense columns one at a time. This one holds eight in a vector register and
fetches rows ahead of their use, which is what labelling a large graph spends its time on.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.graph.network import Sparse

_LANES = 8
_AHEAD = 128
_CACHE_LINE = 64
_intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic


def padded(values: np.ndarray, dtype: Any) -> np.ndarray:
    """A copy whose rows fill whole vectors and start on a cache line, which `multiply` takes as it is."""
    rows, width = len(values), -(-values.shape[1] // _LANES) * _LANES
    room = np.zeros(rows * width + _CACHE_LINE, dtype)
    start = -room.ctypes.data % _CACHE_LINE // room.itemsize
    copy = room[start : start + rows * width].reshape(rows, width)
    copy[:, : values.shape[1]] = values
    return copy


def multiply(matrix: Sparse, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """`matrix[rows] @ values`, in the precision of `values`."""
    width = values.shape[1]
    if width % _LANES or not values.flags.c_contiguous:
        values = padded(values, values.dtype)
    rows = np.arange(len(matrix)) if rows is None else np.ascontiguousarray(rows)
    sums = np.empty((len(rows), values.shape[1]), values.dtype)
    _multiply(*matrix.arrays, values, rows, sums)
    return sums[:, :width]


@_intrinsic
def _sum_rows(
    _: Any, columns: Any, weights: Any, start: Any, stop: Any, values: Any, lane: Any, sums: Any, row: Any
) -> Any:
    """`sums[row, lane:lane+8] = weights[start:stop] @ values[columns[start:stop], lane:lane+8]`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        columns, weights, values, sums = (
            context.make_array(signature.args[at])(context, builder, args[at]) for at in (0, 1, 4, 6)
        )
        start, stop, lane, row = (args[at] for at in (2, 3, 5, 7))
        whole, small = start.type, ir.IntType(32)
        number = context.get_value_type(signature.args[4].dtype)
        vector = ir.VectorType(number, _LANES)
        width = builder.extract_value(values.shape, 1)
        last = builder.sub(columns.nitems, whole(1))

        def lanes(array: Any, at: Any) -> Any:
            cell = builder.gep(array.data, [builder.add(builder.mul(at, width), lane)])
            return builder.bitcast(cell, vector.as_pointer())

        def named_by(entry: Any) -> Any:
            return lanes(values, builder.sext(builder.load(builder.gep(columns.data, [entry])), whole))

        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, small, small, small])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        total = cgutils.alloca_once(builder, vector)
        builder.store(vector([0.0] * _LANES), total)
        with cgutils.for_range_slice(builder, start, stop, whole(1)) as (entry, _):
            ahead = builder.add(entry, whole(_AHEAD))
            coming = named_by(builder.select(builder.icmp_signed("<", ahead, last), ahead, last))
            builder.call(prefetch, [builder.bitcast(coming, cgutils.voidptr_t), small(0), small(3), small(1)])
            weight = builder.fpext(builder.load(builder.gep(weights.data, [entry])), number)
            single = builder.insert_element(vector(None), weight, small(0))
            repeated = builder.shuffle_vector(single, single, ir.VectorType(small, _LANES)(None))
            term = builder.fmul(repeated, builder.load(named_by(entry), align=4))
            builder.store(builder.fadd(builder.load(total), term), total)
        builder.store(builder.load(total), lanes(sums, row), align=4)

    return types.void(columns, weights, types.intp, types.intp, values, types.intp, sums, types.intp), build


@kernel
def _multiply(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray,
) -> None:
    for at in range(len(rows)):
        row = rows[at]
        for lane in range(0, values.shape[1], _LANES):
            _sum_rows(columns, weights, starts[row], starts[row + 1], values, lane, sums, at)


def components(groups: Sparse, nodes: int, *, star: bool) -> np.ndarray:
    """Each node's lowest fellow, where each row joins its columns and, if `star`, the node of its number."""
    parent = np.arange(nodes, dtype=np.int32)
    _join(groups.starts, groups.columns, star, parent)
    return parent


@kernel
def _join(starts: np.ndarray, columns: np.ndarray, star: bool, parent: np.ndarray) -> None:
    """Rem's union-find, in which a parent is always lower than its child."""
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            one, other = np.int32(row) if star else columns[starts[row]], columns[entry]
            while parent[one] != parent[other]:
                if parent[one] < parent[other]:
                    one, other = other, one
                above = parent[one]
                parent[one] = parent[other]
                one = above
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]
