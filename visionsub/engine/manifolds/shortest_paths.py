"""All-pairs shortest paths by sparse Gaussian elimination in the (min, +) semiring.

As in a sparse Cholesky solve, vertices are eliminated in minimum-degree order, with fill-in edges
for the paths through them. In back substitution, a vertex's row of distances is the minimum of a
few earlier rows, each plus one edge. That vectorizes over rows, which Dijkstra's algorithm cannot.

References
----------
Carré, "An Algebra for Network Routing Problems", IMA Journal of Applied Mathematics, 1971.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import spilu

from visionsub.arrays import FloatArray, IntArray

TILE_ROWS = 16  # transposed at once: one cache line of float32


def compute_all_pairs_distances(graph: csr_array) -> tuple[FloatArray, IntArray]:
    """Return the float32 distance matrix of a connected symmetric graph, and its vertex order.

    Entry (i, j) is the distance between the vertices `order[i]` and `order[j]`.
    """
    order = _compute_minimum_degree_order(graph)[::-1]
    edges = graph[order][:, order].tocoo()
    distances = np.full(graph.shape, np.inf, np.float32)
    distances[edges.row, edges.col] = edges.data
    buffers = np.empty(len(order), np.uint32), np.empty(len(order), np.float32)
    _eliminate_vertices(distances, *buffers)
    _back_substitute(distances, *buffers)
    return distances, order


def _compute_minimum_degree_order(graph: csr_array) -> IntArray:
    """SciPy exposes SuperLU's ordering only with a factorization, so request an empty one."""
    pattern = (eye_array(graph.shape[0]) + graph * (1e-9 / graph.max())).tocsc()
    lu = spilu(pattern, drop_tol=1, permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True})
    return np.argsort(lu.perm_c)


def _compile_kernel(function: Callable[..., Any]) -> Any:
    try:
        return njit(function, cache=True, nogil=True)
    except RuntimeError:  # neither the package directory nor the user's cache is writable
        return njit(function, nogil=True)


@_compile_kernel
def _eliminate_vertices(adjacency: FloatArray, neighbors: IntArray, lengths: FloatArray) -> None:
    """From the last vertex down, add fill-in edges between each vertex's earlier neighbors."""
    for vertex in range(len(adjacency) - 1, 0, -1):
        count = _extract_edges(adjacency[vertex, :vertex], neighbors, lengths)
        count = _prune_dominated_edges(adjacency, neighbors, lengths, count)
        for first in range(count):
            row, length = adjacency[neighbors[first]], lengths[first]
            adjacency[vertex, neighbors[first]] = length
            for second in range(count):
                row[neighbors[second]] = min(row[neighbors[second]], length + lengths[second])


@_compile_kernel
def _back_substitute(distances: FloatArray, neighbors: IntArray, lengths: FloatArray) -> None:
    """From the first vertex up, compute each vertex's row from those of its earlier neighbors."""
    for start in range(0, len(distances), TILE_ROWS):
        stop = min(start + TILE_ROWS, len(distances))
        for vertex in range(start, stop):
            row = distances[vertex]
            for edge in range(_extract_edges(row[:vertex], neighbors, lengths)):
                neighbor, length = int(neighbors[edge]), lengths[edge]
                neighbor_row = distances[neighbor]
                for target in range(start):
                    row[target] = min(row[target], length + neighbor_row[target])
                for target in range(start, vertex):  # the tile is not transposed yet
                    rest = (
                        neighbor_row[target] if target < neighbor else distances[target, neighbor]
                    )
                    row[target] = min(row[target], length + rest)
            row[vertex] = 0
        for target in range(stop):
            for vertex in range(max(start, target), stop):
                distances[target, vertex] = distances[vertex, target]


@_compile_kernel
def _extract_edges(row: FloatArray, neighbors: IntArray, lengths: FloatArray) -> int:
    """Move the finite entries of `row` into `neighbors` and `lengths`, and return their count."""
    count = 0
    for neighbor in range(len(row)):
        if row[neighbor] < np.inf:
            neighbors[count], lengths[count] = neighbor, row[neighbor]
            row[neighbor] = np.inf
            count += 1
    return count


@_compile_kernel
def _prune_dominated_edges(
    adjacency: FloatArray, neighbors: IntArray, lengths: FloatArray, count: int
) -> int:
    """Keep the edges that are shorter than any path via another neighbor; return their count."""
    kept_count = 0
    while kept_count < count:
        shortest = kept_count
        for edge in range(kept_count, count):
            if lengths[edge] < lengths[shortest]:
                shortest = edge
        neighbor, length = neighbors[shortest], lengths[shortest]
        neighbors[shortest], lengths[shortest] = neighbors[kept_count], lengths[kept_count]
        neighbors[kept_count], lengths[kept_count] = neighbor, length
        kept_count += 1
        write_index, neighbor_row = kept_count, adjacency[neighbor]
        for edge in range(kept_count, count):
            neighbors[write_index], lengths[write_index] = neighbors[edge], lengths[edge]
            write_index += lengths[edge] < length + neighbor_row[neighbors[edge]]
        count = write_index
    return count
