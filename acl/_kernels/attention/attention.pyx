"""Scaled dot-product attention in float32: a path for many queries, and one for few."""

from acl._kernels cimport simd as v
from acl._kernels.attention.few_queries cimport (
    Group, Lookahead, attend_to_split, fetch_rest, lay_out_group, merge_splits, partial_bytes, start_of_split
)
from acl._kernels.attention.heads cimport OPERANDS, Attention, Head, find_head
from acl._kernels.attention.many_queries cimport QUERY_VECTORS, attend_with_tile, tile_bytes
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F32, Vec

LANES, MOST_QUERY_VECTORS = v.lanes(F32), QUERY_VECTORS


cdef void run_tiles(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef Attention p = (<const Attention *>parameters)[0]
    cdef Py_ssize_t lanes = v.lanes(F32), vectors = (p.queries + lanes - 1) // lanes, index, first, stop
    cdef Head head
    for index in range(window.start[0], window.stop[0]):
        find_head(&p, operands, index // p.tiles, &head)
        # Even shares, since a last tile of one vector would wait on its own sums.
        first = index % p.tiles * vectors // p.tiles * lanes
        stop = min((index % p.tiles + 1) * vectors // p.tiles * lanes, p.queries)
        attend_with_tile(&p, &head, first, stop - first, <Vec *>scratch)


cdef void run_splits(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The partial results are one more operand, after the result."""
    cdef Attention p = (<const Attention *>parameters)[0]
    cdef Lookahead following = start_of_split(&p, operands, window.start[0])
    cdef Py_ssize_t index
    fetch_rest(&following)
    for index in range(window.start[0], window.stop[0]):
        following.rows = 0
        if index + 1 < window.stop[0]:
            following = start_of_split(&p, operands, index + 1)
        attend_to_split(&p, operands, index, operands[<int>OPERANDS], scratch, following)


cdef void run_merges(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef Attention p = (<const Attention *>parameters)[0]
    cdef Py_ssize_t size = p.splits * partial_bytes(p.value_depth), index, query
    cdef Head head
    for index in range(window.start[0], window.stop[0]):
        find_head(&p, operands, index, &head)
        for query in range(p.queries):
            merge_splits(&p, &head, query, operands[<int>OPERANDS] + (index * p.queries + query) * size, <Vec *>scratch)


def tiles(Attention parameters):
    return bind(run_tiles, &parameters, sizeof(parameters))


def splits(Attention parameters):
    return bind(run_splits, &parameters, sizeof(parameters))


def merges(Attention parameters):
    return bind(run_merges, &parameters, sizeof(parameters))


def tile_scratch_bytes(Py_ssize_t depth, Py_ssize_t value_depth):
    return tile_bytes(depth, value_depth)


def split_scratch_bytes(Py_ssize_t heads, Py_ssize_t queries, Py_ssize_t depth, Py_ssize_t value_depth):
    cdef Group group
    return lay_out_group(&group, 0, heads, queries, depth, value_depth)


def partial_result_bytes(Py_ssize_t value_depth):
    return partial_bytes(value_depth)
