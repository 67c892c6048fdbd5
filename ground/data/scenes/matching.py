"""Whether a scene suits a model: the same bands, in any order, and the same units."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from orbayes.ground.data.scenes.model_input import Conversion, ModelInput
from orbayes.ground.data.scenes.scene import Scene
from orbayes.ground.data.scenes.wavelengths import describe_bands, name_bands, wavelengths_of, widths_of
from orbayes.shared.description import Band, Description
from orbayes.shared.errors import OrbayesError

_TOLERANCE_IN_WIDTHS = 0.25
# Cloud or snow is up to about eight times as bright as land; a change of units is usually 100 or more.
_SUSPICIOUS_RATIO = 12.0
_CLEARLY_NEARER = 3.0
_NOTICEABLE_SHARE = 0.01


def match_bands(scene: Scene, description: Description, model_name: str = "the model") -> ModelInput:
    """The scene in a model's bands and units, or a refusal that shows both sides."""
    order = _band_order(scene, description.bands, model_name)
    own = [scene.bands[index] for index in order]
    used = np.array([band.used for band in description.bands])
    sample = scene.sample()[:, order]
    warnings = list(scene.warnings)

    empty = np.isnan(sample).all(axis=0) & (len(sample) > 0)
    for fault, which, effect in (
        ("seems to have no data in", empty, "A pixel that lacks one gets no class."),
        ("lists as bad", ~empty & ~np.array([band.used for band in own]), "The map may suffer."),
    ):
        if (which & used).any():
            bands = name_bands(np.array(order)[which & used])
            warnings.append(f"{scene.name} {fault} {bands}, which {model_name} uses. {effect}")

    if description.nodata is not None:
        sample = sample[(sample[:, used] != np.float32(description.nodata)).any(axis=1)]
    if (fill := _undeclared_fill(sample[:, used])) is not None:
        warnings.append(
            f"Many pixels of {scene.name} are {fill:g} in every band. "
            f"If they are no-data, pass --nodata {fill:g}."
        )
    conversion, remark = _units(own, description.bands, sample)
    if remark:
        warnings.append(remark.format(scene=scene.name, model=model_name))
    return ModelInput(scene, description, order, conversion, warnings)


def _band_order(scene: Scene, bands: Sequence[Band], model_name: str) -> list[int]:
    """For each of the model's bands, the index of the scene's."""
    have, want = wavelengths_of(scene.bands), wavelengths_of(bands)
    used = np.flatnonzero([band.used for band in bands])
    both_sides = (
        f"{scene.name} has {describe_bands(scene.bands)}, "
        f"but {model_name} was trained on {describe_bands(bands)}."
    )
    if have is None or want is None:
        if len(scene.bands) != len(bands):
            cure = "Choose matching bands with --bands, or train on this sensor."
            if scene.grid.transform is None and len(bands) in scene.grid.shape:
                cure = f"If the array's bands come first or second, pass --band-axis. {cure}"
            elif len(scene.bands) == 1:
                cure = "If each band has a file of its own, give them all, in order, with --stack."
            raise OrbayesError(f"{both_sides}\n{cure}")
        return list(range(len(bands)))

    tolerance = np.maximum(widths_of(bands) * _TOLERANCE_IN_WIDTHS, 0.5)
    if len(have) == len(want) and np.allclose(have, want, rtol=0, atol=0.01):
        return list(range(len(bands)))
    distance = np.abs(want[used, None] - have) / tolerance[used, None]
    # The last term keeps bands of equal wavelength, as in a stack of dates, in their order.
    cost = np.where(distance <= 1, distance**2, 1e6) + 1e-12 * (used[:, None] - np.arange(len(have))) ** 2
    wanted, found = linear_sum_assignment(cost)
    missing = np.setdiff1d(used, used[wanted[distance[wanted, found] <= 1]])
    if missing.size:
        first = want[missing[0]]
        raise OrbayesError(
            f"{both_sides}\nThe scene lacks {missing.size} of the {used.size} bands in use: the first is at "
            f"{first:.6g} nm, and the scene's nearest at {have[np.abs(have - first).argmin()]:.6g} nm.\n"
            "Train on this sensor, or resample the scene to the model's camera with --sensor."
        )
    order = np.minimum(np.arange(len(bands)), len(have) - 1)  # any band serves where none is read
    order[used[wanted]] = found
    return order.tolist()


def _units(own: Sequence[Band], model: Sequence[Band], sample: NDArray) -> tuple[Conversion | None, str]:
    """How to convert the scene's stored values, and what to tell the user about that.

    Scales that both sides declare are believed. If only one does, the other may hold physical values or
    the same stored ones without their header, and the level of the values decides.
    """
    used = np.array([band.used for band in model])
    (gain, offset), (model_gain, model_offset) = (
        np.array([(band.gain, band.offset) for band in bands]).T for bands in (own, model)
    )
    conversion: Conversion | None = None
    if not np.allclose([gain[used], offset[used]], [model_gain[used], model_offset[used]], rtol=1e-6, atol=0):
        conversion = Conversion(gain / model_gain, (offset - model_offset) / model_gain)
    both_declare = all(any((b.gain, b.offset) != (1, 0) for b in bands) for bands in (own, model))

    trained = np.sqrt(np.mean([(b.mean or 0) ** 2 + (b.spread or 0) ** 2 for b in model if b.used]))
    level = stored = _level(sample[:, used])
    if not trained or not stored:
        return (conversion if both_declare else None), ""
    remark = ""
    if conversion:
        converted = _level(conversion(sample.copy())[:, used])
        if both_declare or _ratio(converted, trained) * _CLEARLY_NEARER < _ratio(stored, trained):
            level = converted
            remark = (
                f"{{scene}} has values near {stored:.4g} at scale {np.median(gain[used]):.4g}, and "
                f"{{model}} was trained on values near {trained:.4g} at scale "
                f"{np.median(model_gain[used]):.4g}. They are converted here, which flight does not do."
            )
        else:
            conversion = None
    if _ratio(level, trained) > _SUSPICIOUS_RATIO:
        remark = (
            f"{{scene}} has values near {level:.4g}, but {{model}} was trained on values near {trained:.4g}. "
            "If the units differ the map is wrong: give --scale, the factor that takes the scene's values to "
            "the physical units of training."
        )
    return conversion, remark


def _undeclared_fill(sample: NDArray) -> float | None:
    """The value that a noticeable share of pixels has in all bands, if it is one that is used as fill."""
    flat = (sample == sample[:, :1]).all(axis=1)
    if sample.shape[1] < 3 or not flat.any():
        return None
    values, counts = np.unique(sample[flat, 0], return_counts=True)
    fill = float(values[counts.argmax()])
    return fill if counts.max() > _NOTICEABLE_SHARE * len(sample) and not 0 < fill < 65535 else None


def _level(values: NDArray) -> float:
    """The root mean square of a typical pixel, leaving out those that are all zero."""
    complete = values[np.isfinite(values).all(axis=1) & (values != 0).any(axis=1)].astype(np.float64)
    return float(np.median(np.sqrt(np.mean(complete**2, axis=1)))) if len(complete) else 0.0


def _ratio(first: float, second: float) -> float:
    return max(first, second) / max(min(first, second), 1e-300)
