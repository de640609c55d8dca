"""The loops that grow a tree and send rows down it. Unsigned indices skip Numba's wraparound."""

import numpy as np
from numpy.typing import NDArray

from msbench._arrays import Floats, Mask, Singles
from msbench._jit import kernel

Nodes = NDArray[np.uint32]

# Rows descend a tree in batches, so that the processor can overlap their comparisons.
_BATCH = 16


@kernel
def grow(
    columns: Singles,
    order: Nodes,
    labels: Floats,
    weights: Floats,
    n_outputs: int,
    limits: tuple[int, int, int],
    random_cuts: bool,
    rng: np.random.Generator,
) -> tuple[Nodes, Floats, Mask, Nodes, Floats]:
    """Return the fields of a `Tree`. With several outputs, `labels` are the classes' numbers.

    `limits` are the features to try at a node, the fewest rows in a leaf, and the greatest depth.
    """
    n_tried, fewest, max_depth = limits
    n_features, n_rows = columns.shape
    # `lists` holds the rows sorted by each feature. A node's rows fill the same span of every list.
    lists, spare = np.empty((n_features, n_rows), np.uint32), np.empty(n_rows, np.uint32)
    goes_left = np.empty(n_rows, np.uint8)
    for row in range(n_rows):
        goes_left[row] = weights[row] > 0
    for feature in range(n_features):
        n_drawn = _partition(order[feature], goes_left, lists[feature], spare)

    room = min(2 * max(n_drawn // fewest, 1), 2 << min(max_depth, 30))
    features, children = np.empty(room, np.uint32), np.empty(room, np.uint32)
    thresholds, missing_right = np.empty(room), np.empty(room, np.bool_)
    values, sums = np.empty((room, n_outputs)), np.empty(n_outputs)
    pending, shuffled = np.empty((room, 4), np.int64), np.empty(n_features, np.int64)
    for feature in range(n_features):
        shuffled[feature] = feature
    node, start, stop, depth = 0, 0, n_drawn, 0
    n_nodes, n_pending = 1, 0
    while True:
        means = values[node]
        total, mixed = _average(lists[0, start:stop], labels, weights, means)
        features[node], children[node] = 0, node
        thresholds[node], missing_right[node] = np.inf, False
        best, n_left = -1.0, 0
        varied = False
        splittable = mixed and depth < max_depth and stop - start >= 2 * fewest
        for tried in range(n_features if splittable else 0):
            if tried >= n_tried and varied:
                break
            pick = tried + int(rng.random() * (n_features - tried))
            feature = shuffled[pick]
            shuffled[pick], shuffled[tried] = shuffled[tried], feature
            column, rows = columns[feature], lists[feature, start:stop]
            n_present = len(rows)
            while n_present and np.isnan(column[rows[n_present - 1]]):
                n_present -= 1
            has_missing = n_present < len(rows)
            low, high = column[rows[0]], column[rows[n_present - 1]]
            if not n_present or (low == high and not has_missing):
                continue
            varied = True
            # A split may follow the rows from `first` to before `last`.
            first, last, cut, sides = 0, n_present, np.nan, range(1 + has_missing)
            if random_cuts:
                cut = low + rng.random() * (np.float64(high) - low)
                while first + 1 < n_present and column[rows[first + 1]] <= cut:
                    first += 1
                side = int(has_missing and low < high and rng.random() < 0.5)
                last, sides = first + 1, range(side, side + 1)
            for side in sides:
                n_missing_left = side * (len(rows) - n_present)  # missing rows that go left
                span = (
                    max(first, fewest - n_missing_left - 1),
                    min(last, len(rows) - fewest - n_missing_left),
                )
                gain, at = _best_split(
                    column, rows, labels, weights, means, total, n_missing_left, span, sums
                )
                if gain > best:
                    best, n_left, features[node] = gain, n_missing_left + at + 1, feature
                    middle = (np.float64(column[rows[at]]) + column[rows[at + 1]]) / 2
                    threshold = cut if random_cuts else middle
                    thresholds[node] = np.inf if np.isnan(middle) else threshold
                    missing_right[node] = side == 0 if has_missing else 2 * n_left <= len(rows)

        if n_left:
            column, threshold = columns[features[node]], thresholds[node]
            right = missing_right[node]
            for row in lists[0, start:stop]:
                goes_left[row] = not _goes_right(column[row], threshold, right)
            # If both children will be leaves, only the first list is read again.
            last_split = depth + 1 == max_depth or max(n_left, stop - start - n_left) < 2 * fewest
            for feature in range(1 if last_split else n_features):
                rows = lists[feature, start:stop]
                _partition(rows, goes_left, rows, spare)
            children[node], depth = n_nodes, depth + 1
            later = pending[n_pending]
            later[0], later[1], later[2], later[3] = n_nodes + 1, start + n_left, stop, depth
            node, stop = n_nodes, start + n_left
            n_nodes, n_pending = n_nodes + 2, n_pending + 1
        elif n_pending:
            n_pending -= 1
            later = pending[n_pending]
            node, start, stop, depth = later[0], later[1], later[2], later[3]
        else:
            return features, thresholds, missing_right, children, values[:n_nodes]


@kernel(inline=True)
def _goes_right(value: float, threshold: float, missing_right: bool) -> bool:
    return (value > threshold) | ((value != value) & missing_right)


@kernel
def _partition(rows: Nodes, goes_left: NDArray[np.uint8], out: Nodes, spare: Nodes) -> np.int64:
    """Write the rows that go left and then the others, each in order; return how many go left."""
    n_left = n_right = np.uint64(0)
    for at in range(np.uint64(len(rows))):
        row = out[n_left] = spare[n_right] = rows[at]
        n_left += goes_left[row]
        n_right = at + np.uint64(1) - n_left
    for at in range(n_right):
        out[n_left + at] = spare[at]
    return np.int64(n_left)


@kernel
def _average(rows: Nodes, labels: Floats, weights: Floats, means: Floats) -> tuple[float, bool]:
    """Write the rows' mean outputs; return their weight, and whether their labels differ."""
    total, summed, mixed = 0.0, 0.0, False
    for output in range(len(means)):
        means[output] = 0
    for row in rows:
        total += weights[row]
        mixed |= labels[row] != labels[rows[0]]
        if len(means) == 1:
            summed += weights[row] * labels[row]
        else:
            means[int(labels[row])] += weights[row]
    means[0] += summed
    for output in range(len(means)):
        means[output] /= total
    return total, mixed


@kernel
def _best_split(
    column: Singles,
    rows: Nodes,
    labels: Floats,
    weights: Floats,
    means: Floats,
    total: float,
    n_missing_left: int,
    span: tuple[int, int],
    counts: Floats,
) -> tuple[float, int]:
    """Return the largest gain of a split, or -1, and the place in `span` of its last left row.

    The last `n_missing_left` rows go left too. Squared error falls by the total weight times the
    gain: the squared sum of the left's deviations from the means, over the product of the sides'
    weights.
    """
    best, best_at = -1.0, 0
    left = deviation = squares = along = spread = 0.0
    for output in range(len(means)):
        counts[output] = 0
        spread += means[output] ** 2
    mean = means[0]
    for at in range(-n_missing_left, span[1]):
        row = rows[at]
        weight = weights[row]
        left += weight
        if len(means) == 1:
            deviation += weight * (labels[row] - mean)
            gain = deviation * deviation
        else:
            label = np.uint64(labels[row])
            squares += weight * (2 * counts[label] + weight)
            counts[label] += weight
            along += weight * means[label]
            gain = squares - left * (2 * along - left * spread)
        gain /= left * (total - left)
        if gain > best and at >= span[0] and column[row] != column[rows[at + 1]]:
            best, best_at = gain, at
    return best, best_at


@kernel
def descend(
    rows: Singles, features: Nodes, thresholds: Floats, missing_right: Mask, children: Nodes
) -> Nodes:
    """Return each row's leaf."""
    nodes = np.zeros(len(rows), np.uint32)
    for start in range(0, len(rows), _BATCH):
        moved = True
        while moved:
            moved = False
            for i in range(np.uint64(start), np.uint64(min(start + _BATCH, len(rows)))):
                node = nodes[i]
                right = _goes_right(rows[i, features[node]], thresholds[node], missing_right[node])
                nodes[i] = children[node] + right
                moved |= children[node] != node
    return nodes
