"""A scene as another camera would have recorded it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from orbayes.ground.scenes.formats.reader import Reader
from orbayes.ground.scenes.grid import Window, relative, strips, window_shape
from orbayes.ground.scenes.scene import Scene
from orbayes.ground.scenes.screening import dead_bands
from orbayes.ground.scenes.sensor import Camera
from orbayes.ground.scenes.wavelengths import name_bands, wavelengths_of, widths_of
from orbayes.ground.simulation.camera import check_counts, radiometry_of
from orbayes.ground.simulation.radiometry import Radiometry
from orbayes.ground.simulation.spectrum import Floats, centres_of
from orbayes.shared.errors import BandMismatchError, OrbayesError
from orbayes.shared.formats.description import Band, describe_bands

_LEAST_COVERAGE = 0.45  # a band centred on the scene's outermost one has just over half
_STRIP_BYTES = 16 * 2**20
_DRAWS = 4093  # of noise. They repeat along the pixels, so that no value depends on the window that is read.
_DETAIL, _DETAIL_REACH = 0.05, 0.03  # the deviation of unknown detail, and its width in log wavelength


def response_shares(source: Sequence[Band], camera: Sequence[Band]) -> Floats:
    """(camera, source): the share of each Gaussian response that falls to each source band.

    A source band stands for the wavelengths nearer to it than to any other, as far as its own width from
    its centre. So a row sums to 1 where the source covers a camera band, and to less at its ends and gaps.
    """
    order = np.argsort(centres_of(source), kind="stable")
    centres, reach = centres_of(source)[order], widths_of(source)[order]
    middles = (centres[1:] + centres[:-1]) / 2
    lower = np.maximum(centres - reach, np.r_[-np.inf, middles])
    upper = np.minimum(centres + reach, np.r_[middles, np.inf])
    means, sigmas = centres_of(camera)[:, None], widths_of(camera)[:, None] / math.sqrt(8 * math.log(2))
    shares = ndtr((upper - means) / sigmas) - ndtr((lower - means) / sigmas)
    return np.where(shares > 1e-6, shares, 0)[:, np.argsort(order)]


def _resampling(source: Sequence[Band], camera: Sequence[Band]) -> tuple[Floats, Floats]:
    """The (camera, source) weights, and (draws, camera) log gains for detail that the source cannot show.

    A band under half as wide as the source's is interpolated. Random detail then varies more than any real
    detail will, so that a network learns to ignore both.
    """
    shares, known, wanted = response_shares(source, camera), centres_of(source), centres_of(camera)
    covered = (shares.sum(axis=1) >= _LEAST_COVERAGE) & [band.used for band in camera]
    shares *= covered[:, None] / shares.sum(axis=1, keepdims=True).clip(_LEAST_COVERAGE)
    narrow, order = 2 * widths_of(camera) < shares @ widths_of(source), np.argsort(known)
    shares[narrow] = np.transpose(
        [np.interp(wanted[narrow], known[order], row) for row in np.eye(len(known))[:, order]]
    )
    places = np.arange(np.log(wanted.min()) - 0.1, np.log(wanted.max()) + 0.1, _DETAIL_REACH)[:, None]
    seen, unseen = (np.exp(-(((np.log(each) - places) / _DETAIL_REACH) ** 2)) for each in (known, wanted))
    draws = np.random.default_rng(0).normal(0, _DETAIL, (_DRAWS, len(places)))
    return shares, draws @ (unseen - seen @ shares.T) * narrow


class CameraReader(Reader):
    """Physical values resampled to a camera's bands, then turned into its raw counts, unrounded.

    For a camera with radiance gains they are reflectance, which is seen from orbit on a fair day.
    """

    def __init__(self, scene: Scene, camera: Camera) -> None:
        if wavelengths_of(scene.bands) is None:
            raise BandMismatchError(
                f"{scene.name} states no wavelengths, so it cannot be resampled to {camera.path}. Add them "
                "to its header, or save it as .npz with an array 'wavelengths'."
            )
        sample, count = scene.sample(), len(camera.bands)
        dead = {index for found in dead_bands(scene.bands, [sample]).values() for index in found}
        alive = [index for index in range(len(scene.bands)) if index not in dead]
        source, sample = [scene.bands[index] for index in alive], sample[:, alive]
        shares, detail = _resampling(source, camera.bands) if alive else np.zeros((2, count, 0))
        covered, needed = np.count_nonzero(shares, axis=1) > 0, np.flatnonzero(shares.any(axis=0))
        if not covered.any():
            raise BandMismatchError(
                f"{camera.path} has {describe_bands(camera.bands)}, but {scene.name} has "
                f"{describe_bands(scene.bands)}, with data in none of those. Use scenes that cover its range."
            )
        self.name, self.grid, self.block = scene.name, scene.grid, scene.block
        self.files, self.warnings = [*scene.files, camera.path], list(scene.warnings)
        self.bands = [replace(b, used=bool(used)) for b, used in zip(camera.bands, covered, strict=True)]
        self.dtype, self.nodata = np.dtype(np.float32), [math.nan] * count
        if missed := [index for index, band in enumerate(camera.bands) if band.used and not covered[index]]:
            self.warnings.append(
                f"The scenes do not cover the wavelengths of {name_bands(missed)} of {camera.path}."
            )

        gains, offsets = np.array([(band.gain, band.offset) for band in source]).T
        to_physical, from_physical = np.array([(band.gain, band.offset) for band in camera.bands]).T
        self._zero, gain, path = -from_physical / to_physical, 1 / to_physical, np.zeros(count)
        self.sun_elevation, sample = scene.sun_elevation, sample[~np.isnan(sample).any(axis=1)]
        if camera.is_radiance:
            found, own = Radiometry.of(sample, source, scene.sun_elevation), radiometry_of(camera)
            if found.quantity == "radiance" or found.is_guessed:
                raise OrbayesError(
                    f"{camera.path} has radiance gains, which need scenes of reflectance, but {scene.name} "
                    "looks like radiance. Give gain and offset in the scene's own units, or its --scale."
                )
            gains, offsets, gain = 1 / found.white, -found.zero / found.white, own.white
            if found.quantity == "surface reflectance":
                gain, path = own.light(own.sky).gain[0], own.light(own.sky).path[0]
            self.sun_elevation, self.exposure_time = np.asarray(own.sky.sun_elevation).item(), camera.exposure
            self.warnings.append(f"{scene.name} was taken for {found.quantity}, and seen from orbit.")
        weights, self._bias = shares * gains * gain[:, None], shares @ offsets * gain + path
        if len(sample):
            check_counts(
                camera, (np.median(sample, axis=0) @ weights.T + self._bias)[covered], covered, scene.name
            )
        self._scene, self._weights = scene.with_bands([alive[i] for i in needed]), weights[:, needed]
        self._detail, self._saturation = np.exp(detail), camera.saturation
        self._noise = camera.noise * np.random.default_rng(1).standard_normal(detail.shape)

    def read(self, window: Window, bands: Sequence[int]) -> NDArray:
        (rows, columns), bands = window_shape(window), list(bands)
        counts = np.empty((rows, columns, len(bands)), np.float32)
        for strip in strips(window, _STRIP_BYTES // (columns * max(self._scene.shape[2], len(bands)) * 8)):
            signal = self._scene.values(strip) @ self._weights[bands].T + self._bias[bands]
            down, across = np.ogrid[strip]
            draws = (down * math.isqrt(_DRAWS) + across) % _DRAWS
            signal = signal * self._detail[:, bands][draws] + self._noise[:, bands][draws]
            counts[relative(strip, window)] = np.minimum(signal + self._zero[bands], self._saturation[bands])
        return counts

    def close(self) -> None:
        self._scene.close()
