"""A small grid of longitudes and latitudes, from which the place of every pixel is interpolated."""

import struct
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander
from numpy.typing import ArrayLike

from orbayes.shared.errors import FileFormatError, OrbayesError
from orbayes.shared.navigation.earth import Floats, degrees_of, normals_at, unit

MOST_NODES = 73  # so that the grid takes at most 600 bytes of a product
MOST_DOWN, MOST_ACROSS = 24, 8
_GOOD_ENOUGH = 0.05  # pixels
_WORST_CONDITION = 100  # beyond it, the given points say too little about what lies between them
_HEADER = struct.Struct("<BBf")
_STEPS_A_DEGREE = 1e7


@dataclass(frozen=True, eq=False)
class Places:
    """Where the pixels of a raw capture lie on the WGS 84 ellipsoid.

    Attributes
    ----------
    shape
        The capture's rows and columns.
    nodes
        (down, across, 2): longitudes and latitudes at Chebyshev points, from one outer edge to the other.
    error
        In pixels: how far the grid strays from the navigation or the points that it was fitted to.
    """

    shape: tuple[int, int]
    nodes: Floats
    error: float

    def at(self, rows: ArrayLike, columns: ArrayLike) -> tuple[Floats, Floats]:
        """The longitudes and latitudes of rows and columns, which are whole at the pixels' centres."""
        down, across = _bases(self.shape, rows, columns, self.nodes.shape[:2])
        sums = np.einsum("...jk,...j->...k", np.tensordot(down, self._coefficients, 1), across)
        return degrees_of(sums.reshape(*np.broadcast(rows, columns).shape, 3))

    @cached_property
    def _coefficients(self) -> Floats:
        down, across = (np.linalg.inv(_at_nodes(count)) for count in self.nodes.shape[:2])
        return np.einsum("ia,jb,abk->ijk", down, across, normals_at(self.nodes[..., 0], self.nodes[..., 1]))

    def _to_bytes(self) -> bytes:
        steps = np.rint(self.nodes * _STEPS_A_DEGREE).astype("<i4")
        return _HEADER.pack(*self.nodes.shape[:2], self.error) + steps.tobytes()


def decode_places(content: bytes, shape: tuple[int, int], name: str) -> Places:
    down, across, error = _HEADER.unpack(content[: _HEADER.size].ljust(_HEADER.size, b"\0"))
    if min(down, across) >= 2 and len(content) == _HEADER.size + 8 * down * across and 0 <= error < np.inf:
        nodes = np.frombuffer(content, "<i4", offset=_HEADER.size).reshape(down, across, 2) / _STEPS_A_DEGREE
        if (np.abs(nodes) <= [180, 90]).all():
            return Places(shape, nodes, error)
    raise FileFormatError(f"{name} is damaged: its grid of places cannot be read. Get a fresh copy.")


def fit_places(shape: tuple[int, int], rows: Floats, columns: Floats, normals: Floats, name: str) -> Places:
    """The smallest grid that passes through the given pixels' places, or else the one that comes nearest."""
    if len(rows) == 3:  # the fourth corner of their parallelogram makes the fit affine
        rows, columns, normals = (np.r_[v, v[1:2] + v[2:] - v[:1]] for v in (rows, columns, normals))
    down, across = _bases(shape, rows, columns, (MOST_DOWN, MOST_ACROSS))
    terms = down[:, :, None] * across[:, None]
    # Not by BLAS, whose threads would take more memory than a worker on board has.
    products, sums = np.einsum("nij,nab->ijab", terms, terms), np.einsum("nij,nk->ijk", terms, normals)
    sizes = [(i, j) for i in range(2, MOST_DOWN + 1) for j in range(2, MOST_ACROSS + 1)]
    best, least = None, np.inf
    for i, j in sorted((size for size in sizes if np.prod(size) <= min(MOST_NODES, len(rows))), key=np.prod):
        square = products[:i, :j, :i, :j].reshape(i * j, -1)
        spread = np.linalg.eigvalsh(square)
        if spread[0] * (_WORST_CONDITION if best is not None else 1e9) <= spread[-1]:
            continue
        fitted = np.linalg.solve(square, sums[:i, :j].reshape(-1, 3)).reshape(i, j, 3)
        miss = np.linalg.norm(
            unit(np.einsum("nij,ijk->nk", terms[:, :i, :j], fitted)) - normals, axis=1
        ).max()
        if miss < least:
            best, least = fitted, miss
            steps = np.linalg.norm([fitted[1, 0], fitted[0, 1]], axis=1) * 2 / shape
            # The shorter side of a pixel, unless the camera stares and its rows all but coincide.
            pixel = max(steps.min(), steps.max() / 10)
            if miss <= _GOOD_ENOUGH * pixel:
                break
    if best is None or pixel < 1e-10:
        raise OrbayesError(f"{name} span no area. Give at least three places that are not in one line.")
    nodes = np.einsum("ai,bj,ijk->abk", *map(_at_nodes, best.shape[:2]), best)
    degrees = np.round(np.stack(degrees_of(nodes), axis=-1) * _STEPS_A_DEGREE) / _STEPS_A_DEGREE
    return Places(shape, degrees, float(np.float32(least / pixel)))


def lattice(shape: tuple[int, int], down: int, across: int) -> tuple[Floats, Floats]:
    """Rows and columns from edge to edge, closer together near the edges, where a fit would stray."""
    return (chebpts2(down) + 1) / 2 * shape[0] - 0.5, (chebpts2(across) + 1) / 2 * shape[1] - 0.5


def _at_nodes(count: int) -> Floats:
    return np.asarray(chebvander(chebpts2(count), count - 1), float)


def _bases(
    shape: tuple[int, int], rows: ArrayLike, columns: ArrayLike, sizes: tuple[int, ...]
) -> list[Floats]:
    return [
        chebvander((2 * np.asarray(pixels, float) + 1) / length - 1, size - 1)
        for pixels, length, size in zip((rows, columns), shape, sizes, strict=True)
    ]
