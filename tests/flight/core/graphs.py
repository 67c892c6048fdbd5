"""The spatial model the slow way: full factor tables, enumeration and textbook message passing."""

import itertools

import numpy as np

TRIPLET = (0.35, 0.1, 0.05)
ALTERNATIVE = (0.35, 0.1, 0.05, 0.32, 0.08, 0.03)


def triplet_factors(valid, classes, table=TRIPLET):
    """(pixels, table over their classes), the centre first."""
    centre, a, b = np.indices((classes,) * 3)
    values = np.array(table)[(a != centre).astype(int) + (b != centre)]
    present = set(zip(*np.nonzero(valid), strict=True))
    triplets = [
        ((r, c), (r - dr, c - dc), (r + dr, c + dc))
        for r, c in sorted(present)
        for dr, dc in ((0, 1), (1, 0))
    ]
    return [(pixels, values) for pixels in triplets if present.issuperset(pixels)]


def alternative_factors(valid, classes, table=ALTERNATIVE):
    """In the order of their four phases."""
    centre, left, below, corner = np.indices((classes,) * 4)
    values = np.array(table)[(left != centre).astype(int) + (below != centre) + 3 * (corner != centre)]
    corners = sorted(
        np.ndindex(valid.shape[0] - 1, valid.shape[1] - 1), key=lambda at: (at[0] % 2, at[1] % 2)
    )
    blocks = [((r, c + 1), (r, c), (r + 1, c + 1), (r + 1, c)) for r, c in corners]
    return [(pixels, values) for pixels in blocks if all(valid[pixel] for pixel in pixels)]


def enumerated(probabilities, factors):
    rows, columns, classes = probabilities.shape
    pixels = list(np.ndindex(rows, columns))
    states = dict(zip(pixels, np.indices((classes,) * len(pixels)).reshape(len(pixels), -1), strict=True))
    joint = np.prod([probabilities[pixel][states[pixel]] for pixel in pixels], axis=0)
    for scope, table in factors:
        joint = joint * table[tuple(states[pixel] for pixel in scope)]
    marginals = [np.bincount(states[pixel], joint, classes) for pixel in pixels]
    return np.reshape(marginals, probabilities.shape) / joint.sum()


def sum_product(probabilities, factors, sweeps):
    """Belief propagation on the factor graph, one factor after another."""
    messages = {}

    def belief(pixel, without=None):
        heard = [message for (index, to), message in messages.items() if to == pixel and index != without]
        product = np.prod([probabilities[pixel], *heard], axis=0)
        return product / product.sum()

    for _, (index, (scope, table)) in itertools.product(range(sweeps), enumerate(factors)):
        incoming = [belief(pixel, without=index) for pixel in scope]
        for axis, pixel in enumerate(scope):
            others = [part for i, message in enumerate(incoming) if i != axis for part in (message, [i])]
            messages[index, pixel] = np.einsum(table, range(len(scope)), *others, [axis])
    return np.reshape([belief(pixel) for pixel in np.ndindex(probabilities.shape[:2])], probabilities.shape)


def belief_update(probabilities, sweeps, table=TRIPLET):
    """Lauritzen-Spiegelhalter belief update, with its division, on clusters of a pixel and its neighbours.

    A cluster is a full table over five classes; a sepset is the pair of classes on an edge.
    """
    valid, classes = np.isfinite(probabilities).all(axis=2), probabilities.shape[2]
    pixels = list(zip(*np.nonzero(valid), strict=True))
    scopes = {
        (r, c): [(r, c)] + [n for n in ((r, c - 1), (r, c + 1), (r - 1, c), (r + 1, c)) if n in pixels]
        for r, c in pixels
    }
    clusters = {}

    def multiply(pixel, values, scope):
        axes = range(len(scopes[pixel]))
        clusters[pixel] = np.einsum(
            clusters[pixel], axes, values, [scopes[pixel].index(p) for p in scope], axes
        )

    def marginal(pixel, scope):
        table = np.einsum(clusters[pixel], range(len(scopes[pixel])), [scopes[pixel].index(p) for p in scope])
        return table / table.sum()

    for pixel in pixels:
        clusters[pixel] = np.ones((classes,) * len(scopes[pixel]))
        multiply(pixel, probabilities[pixel], [pixel])
    for scope, values in triplet_factors(valid, classes, table):
        multiply(scope[0], values, scope)
    # Messages start at 1 for each flag, so all the ways to differ share the weight of agreeing.
    even_odds, sepsets = np.where(np.eye(classes), 1, 1 / (classes - 1)), {}
    for pixel in pixels:
        for neighbour in scopes[pixel][1:] if sum(pixel) % 2 == 0 else ():
            multiply(pixel, even_odds, (pixel, neighbour))
            sepsets[tuple(sorted((pixel, neighbour)))] = even_odds
    for _, colour, pixel in itertools.product(range(sweeps), (0, 1), pixels):
        for neighbour in scopes[pixel][1:] if sum(pixel) % 2 == colour else ():
            edge = tuple(sorted((pixel, neighbour)))
            multiply(neighbour, marginal(pixel, edge) / sepsets[edge], edge)
            sepsets[edge] = marginal(pixel, edge)
    beliefs = np.full(probabilities.shape, np.nan)
    for pixel in pixels:
        beliefs[pixel] = marginal(pixel, [pixel])
    return beliefs
