"""Scenes that are placed by the longitude and latitude of each pixel."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orbayes.shared.navigation.earth import degrees_of, normals_at

Coordinates = tuple[NDArray[np.float64], NDArray[np.float64]]


class Swath:
    """The unit normals at the pixels' centres, which `read` gives for a window. NaN marks a gap.

    Around the nearest centre the swath is taken to be flat and even.
    """

    def __init__(self, read: Callable[[tuple[slice, slice]], NDArray[np.float64]]) -> None:
        self.read = read

    def pixels_at(self, longitudes: NDArray, latitudes: NDArray) -> Coordinates:
        """The fractional columns and rows of points, which may lie outside; NaN where they have no place."""
        points = normals_at(longitudes, latitudes)
        known, (tree, indices) = np.isfinite(points).all(axis=-1), self._tree
        distances, nearest = tree.query(points[known])
        rows, columns = np.unravel_index(indices[nearest], self._centres.shape[:2])
        steps = self._steps(rows, columns)
        moves = (np.linalg.pinv(steps) @ (points[known] - self._centres[rows, columns])[..., None])[..., 0]
        # Seen from the nearest centre, the far side of the Earth would fold back onto the swath.
        in_plane = np.linalg.norm(steps @ moves[..., None], axis=(1, 2))
        moves *= (distances / np.maximum(in_plane, 1e-300))[:, None]
        found = np.full((*known.shape, 2), np.nan)
        found[known] = np.column_stack([columns, rows]) + 0.5 + moves
        return found[..., 0], found[..., 1]

    def places_of(self, columns: NDArray, rows: NDArray) -> Coordinates:
        """The longitudes and latitudes of fractional columns and rows."""
        height, width, _ = self._centres.shape
        row, column = np.clip(rows, 0, height - 1).astype(int), np.clip(columns, 0, width - 1).astype(int)
        moves = np.stack([columns - column - 0.5, rows - row - 0.5], axis=-1)
        points = self._centres[row, column] + (self._steps(row, column) @ moves[..., None])[..., 0]
        return degrees_of(points)

    @cached_property
    def _centres(self) -> NDArray[np.float64]:
        return self.read((slice(None), slice(None)))

    @cached_property
    def _tree(self) -> tuple[Any, NDArray[np.intp]]:
        from scipy.spatial import KDTree  # slow to import

        indices = np.flatnonzero(np.isfinite(self._centres[..., 0]))
        return KDTree(self._centres.reshape(-1, 3)[indices], balanced_tree=False), indices

    def _steps(self, rows: NDArray, columns: NDArray) -> NDArray[np.float64]:
        """(..., 3, 2): the vectors to the next column and row, or from the last where there is none."""
        height, width, _ = self._centres.shape
        here, steps = self._centres[rows, columns], []
        for down, across in ((0, 1), (1, 0)):
            ahead = self._centres[
                np.minimum(rows + down, height - 1), np.minimum(columns + across, width - 1)
            ]
            behind = self._centres[np.maximum(rows - down, 0), np.maximum(columns - across, 0)]
            has_next = np.linalg.norm(ahead - here, axis=-1, keepdims=True) > 0
            steps.append(np.nan_to_num(np.where(has_next, ahead - here, here - behind)))
        return np.stack(steps, axis=-1)
