"""The left-right planarity test of de Fraysseix and Rosenstiehl, without the embedding.

A depth-first search makes each edge a tree edge or a back edge. The graph is planar if the back
edges can be assigned to the left and right of the tree so that none cross. An interval is a chain
of back edges that must share a side, held as its lowest and highest edge, or -1 if it is empty. A
conflict pair is two intervals that must take opposite sides.
"""

import numpy as np

from msbench._arrays import Integers, Mask
from msbench._jit import kernel

_LOW, _HIGH = 0, 1


@kernel
def keep_planar(pairs: Integers, n_vertices: int, most: int) -> Mask:
    """Mark the pairs that can be added in turn with the graph staying planar, up to `most`."""
    kept, ends = np.zeros(len(pairs), np.bool_), np.empty((most, 2), np.int64)
    incident = np.empty((n_vertices, n_vertices), np.int64)
    degrees, n_edges = np.zeros(n_vertices, np.int64), 0
    for at in range(len(pairs)):
        for side in range(2):
            vertex = ends[n_edges, side] = pairs[at, side]
            incident[vertex, degrees[vertex]] = n_edges
            degrees[vertex] += 1
        # Only the new edge's component can have stopped being planar.
        kept[at] = _has_lr_partition(pairs[at, 0], *_orient(pairs[at, 0], ends, incident, degrees))
        if kept[at]:
            n_edges += 1
            if n_edges == most:
                break
        else:
            degrees[pairs[at, 0]] -= 1
            degrees[pairs[at, 1]] -= 1
    return kept


@kernel
def _orient(
    root: int, ends: Integers, incident: Integers, degrees: Integers
) -> tuple[Integers, Integers, Integers, Integers, Integers, Integers]:
    """Search from `root`, and order each vertex's outgoing edges from the outermost in.

    Return each vertex's height, edge from its parent and first outgoing edge, and each edge's next
    such edge, target and lowpoint: the least height that it leads back to.
    """
    heights, parents = np.full(len(degrees), -1), np.full(len(degrees), -1)
    firsts, seen = np.full(len(degrees), -1), np.full(len(degrees), 0)
    nexts, targets = np.full(len(ends), -1), np.full(len(ends), -1)
    lows, seconds, nesting = np.full(len(ends), 0), np.full(len(ends), 0), np.full(len(ends), 0)
    vertex, heights[root] = root, 0
    while True:
        if seen[vertex] < degrees[vertex]:
            edge = incident[vertex, seen[vertex]]
            seen[vertex] += 1
            if targets[edge] >= 0:
                continue
            other = ends[edge, 0] + ends[edge, 1] - vertex
            targets[edge], lows[edge], seconds[edge] = other, heights[vertex], heights[vertex]
            if heights[other] < 0:
                parents[other], heights[other], vertex = edge, heights[vertex] + 1, other
                continue
            lows[edge] = heights[other]
        elif vertex == root:
            return heights, parents, firsts, nexts, targets, lows
        else:
            edge = parents[vertex]
            vertex = ends[edge, 0] + ends[edge, 1] - vertex

        nesting[edge] = 2 * lows[edge] + (seconds[edge] < heights[vertex])
        before, after = -1, firsts[vertex]
        while after >= 0 and nesting[after] < nesting[edge]:
            before, after = after, nexts[after]
        nexts[edge] = after
        if before < 0:
            firsts[vertex] = edge
        else:
            nexts[before] = edge
        above = parents[vertex]
        if above >= 0:
            second = min(seconds[above], seconds[edge])
            if lows[edge] != lows[above]:
                second = min(second, max(lows[edge], lows[above]))
            lows[above], seconds[above] = min(lows[above], lows[edge]), second


@kernel
def _has_lr_partition(
    root: int,
    heights: Integers,
    parents: Integers,
    firsts: Integers,
    nexts: Integers,
    targets: Integers,
    lows: Integers,
) -> bool:
    """Search again in that order, keeping a stack of the conflict pairs of the open back edges."""
    # The last pair is the one being built.
    stack, below = np.full((len(lows) + 1, 2, 2), -1), np.full(len(lows), -1)
    bottoms, path = np.full(len(lows), 0), np.full(len(heights), 0)
    vertex, edge, size = root, firsts[root], 0
    while True:
        if edge >= 0:
            bottoms[edge] = size
            if parents[targets[edge]] == edge:
                path[heights[vertex]], vertex = vertex, targets[edge]
                edge = firsts[vertex]
                continue
            stack[size, 0, _LOW] = stack[size, 0, _HIGH] = -1
            stack[size, 1, _LOW] = stack[size, 1, _HIGH] = edge
            size += 1
        elif vertex == root:
            return True
        else:
            edge, vertex = parents[vertex], path[heights[vertex] - 1]
            while size:  # The back edges that end here are closed.
                for side in range(2):
                    high = stack[size - 1, side, _HIGH]
                    while high >= 0 and targets[high] == vertex:
                        high = below[high]
                    stack[size - 1, side, _HIGH] = high
                if max(stack[size - 1, 0, _HIGH], stack[size - 1, 1, _HIGH]) >= 0:
                    break
                size -= 1

        if lows[edge] < heights[vertex] and edge != firsts[vertex]:
            stack[-1, 0, _HIGH] = stack[-1, 1, _HIGH] = -1
            while size > bottoms[edge]:  # This edge's own back edges all go to one side.
                size -= 1
                if min(stack[size, 0, _HIGH], stack[size, 1, _HIGH]) >= 0:
                    return False
                side = int(stack[size, 1, _HIGH] >= 0)
                if lows[stack[size, side, _LOW]] > lows[parents[vertex]]:
                    _extend(stack, below, 1, size, side)
            while size:  # Those of earlier edges that end higher go to the other.
                left, right = stack[size - 1, 0, _HIGH], stack[size - 1, 1, _HIGH]
                left_clashes = left >= 0 and lows[left] > lows[edge]
                right_clashes = right >= 0 and lows[right] > lows[edge]
                if left_clashes and right_clashes:
                    return False
                if not (left_clashes or right_clashes):
                    break
                size -= 1
                _extend(stack, below, 0, size, int(right_clashes))
                _extend(stack, below, 1, size, int(left_clashes))
            if max(stack[-1, 0, _HIGH], stack[-1, 1, _HIGH]) >= 0:
                for side in range(2):
                    for end in range(2):
                        stack[size, side, end] = stack[-1, side, end]
                size += 1
        edge = nexts[edge]


@kernel(inline=True)
def _extend(stack: Integers, below: Integers, side: int, pair: int, its_side: int) -> None:
    """Chain an interval of `pair` below one of the pair being built."""
    high = stack[pair, its_side, _HIGH]
    if high >= 0:
        if stack[-1, side, _HIGH] < 0:
            stack[-1, side, _HIGH] = high
        else:
            below[stack[-1, side, _LOW]] = high
        stack[-1, side, _LOW] = stack[pair, its_side, _LOW]
