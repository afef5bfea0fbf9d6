"""Kernels on CSR matrices: the product with a few dense columns, and connected components.

SciPy's product walks the dense columns one at a time. This one holds eight in a vector register and
prefetches rows, since waiting for them is what labeling a large graph spends its time on.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.graph.network import CSRMatrix

# Dense columns summed at once, in one vector.
_SIMD_WIDTH = 8
# How many entries ahead a dense row is prefetched.
_PREFETCH_DISTANCE = 128
_CACHE_LINE = 64  # In bytes.
_intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic


def pad_columns(values: np.ndarray, dtype: Any) -> np.ndarray:
    """A cache-aligned copy, zero-padded to a multiple of eight columns, which `csr_matmul` need not copy."""
    n_rows, width = len(values), -(-values.shape[1] // _SIMD_WIDTH) * _SIMD_WIDTH
    buffer = np.zeros(n_rows * width + _CACHE_LINE, dtype)
    start = -buffer.ctypes.data % _CACHE_LINE // buffer.itemsize
    copy = buffer[start : start + n_rows * width].reshape(n_rows, width)
    copy[:, : values.shape[1]] = values
    return copy


def csr_matmul(matrix: CSRMatrix, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """`matrix[rows] @ values`, in the precision of `values`."""
    width = values.shape[1]
    if width % _SIMD_WIDTH or not values.flags.c_contiguous:
        values = pad_columns(values, values.dtype)
    rows = np.arange(len(matrix)) if rows is None else np.ascontiguousarray(rows)
    sums = np.empty((len(rows), values.shape[1]), values.dtype)
    _csr_matmul(*matrix.arrays, values, rows, sums)
    return sums[:, :width]


@_intrinsic
def _sum_rows(
    _: Any, indices: Any, weights: Any, start: Any, stop: Any, values: Any, column: Any, sums: Any, row: Any
) -> Any:
    """`sums[row, column:][:8] = weights[start:stop] @ values[indices[start:stop], column:][:, :8]`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        indices, weights, values, sums = (
            context.make_array(signature.args[index])(context, builder, args[index]) for index in (0, 1, 4, 6)
        )
        start, stop, column, row = (args[index] for index in (2, 3, 5, 7))
        intp, int32 = start.type, ir.IntType(32)
        scalar = context.get_value_type(signature.args[4].dtype)
        vector = ir.VectorType(scalar, _SIMD_WIDTH)
        width = builder.extract_value(values.shape, 1)
        last = builder.sub(indices.nitems, intp(1))

        def vector_at(array: Any, index: Any) -> Any:
            cell = builder.gep(array.data, [builder.add(builder.mul(index, width), column)])
            return builder.bitcast(cell, vector.as_pointer())

        def row_of_entry(entry: Any) -> Any:
            return vector_at(values, builder.sext(builder.load(builder.gep(indices.data, [entry])), intp))

        prefetch_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        prefetch = cgutils.get_or_insert_function(builder.module, prefetch_type, "llvm.prefetch.p0")
        total = cgutils.alloca_once(builder, vector)
        builder.store(vector([0.0] * _SIMD_WIDTH), total)
        with cgutils.for_range_slice(builder, start, stop, intp(1)) as (entry, _):
            ahead = builder.add(entry, intp(_PREFETCH_DISTANCE))
            upcoming = row_of_entry(builder.select(builder.icmp_signed("<", ahead, last), ahead, last))
            builder.call(
                prefetch, [builder.bitcast(upcoming, cgutils.voidptr_t), int32(0), int32(3), int32(1)]
            )
            weight = builder.fpext(builder.load(builder.gep(weights.data, [entry])), scalar)
            single = builder.insert_element(vector(None), weight, int32(0))
            broadcast = builder.shuffle_vector(single, single, ir.VectorType(int32, _SIMD_WIDTH)(None))
            term = builder.fmul(broadcast, builder.load(row_of_entry(entry), align=4))
            builder.store(builder.fadd(builder.load(total), term), total)
        builder.store(builder.load(total), vector_at(sums, row), align=4)

    return types.void(indices, weights, types.intp, types.intp, values, types.intp, sums, types.intp), build


@kernel
def _csr_matmul(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill `sums` with `matrix[rows] @ values`. Both are C-contiguous, with padded columns."""
    for i in range(len(rows)):
        row = rows[i]
        for column in range(0, values.shape[1], _SIMD_WIDTH):
            _sum_rows(indices, weights, indptr[row], indptr[row + 1], values, column, sums, i)


def connected_components(groups: CSRMatrix, n_nodes: int, *, rows_are_nodes: bool) -> np.ndarray:
    """Connected components: for each node, the lowest node of its component.

    Each row of `groups` connects all its columns and, if `rows_are_nodes`, the node of the row's own number.
    """
    parent = np.arange(n_nodes, dtype=np.int32)
    _union_find(groups.starts, groups.columns, rows_are_nodes, parent)
    return parent


@kernel
def _union_find(indptr: np.ndarray, indices: np.ndarray, rows_are_nodes: bool, parent: np.ndarray) -> None:
    """Rem's union-find. A parent is never above its child, so one last pass leaves each node's root."""
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            node, other = np.int32(row) if rows_are_nodes else indices[indptr[row]], indices[entry]
            while parent[node] != parent[other]:
                if parent[node] < parent[other]:
                    node, other = other, node
                next_node = parent[node]
                parent[node] = parent[other]
                node = next_node
    for i in range(len(parent)):
        parent[i] = parent[parent[i]]
