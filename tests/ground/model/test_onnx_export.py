from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from orbayes.flight import NO_DATA, Capture, Smoothing, classify, measure
from orbayes.flight.core.inference import AS_GIVEN
from orbayes.ground.model import onnx_export
from orbayes.ground.model.onnx_export import export_onnx, run_onnx
from orbayes.shared import OrbayesError
from tests.networks import packed, patchy_cube, random_network

CUBE = patchy_cube(20, 30, dtype=np.float32)


@pytest.mark.parametrize(("radii", "axes"), [((), 2), ((2,), 3), ((1, 4, 15), 3)])
def test_the_graph_gives_the_cores_probabilities(radii, axes):
    network = random_network(radii=radii)
    graph = export_onnx(network, CUBE)
    core = classify(packed(network), CUBE, smoothing=Smoothing("none"), probabilities=True, **AS_GIVEN)
    assert np.allclose(run_onnx(graph, CUBE), core.probabilities, atol=0.005)
    assert len(onnx.load_from_string(graph).graph.input[0].type.tensor_type.shape.dim) == axes


def test_the_graph_skips_no_data_and_dead_bands_as_the_core_does():
    network = random_network(nodata=-9.0)
    bands = (replace(network.description.bands[0], used=False), *network.description.bands[1:])
    weight = network.projection.weight * (np.arange(21) > 0)
    network = replace(
        network,
        description=replace(network.description, bands=bands),
        projection=replace(network.projection, weight=weight),
    )
    graph, cube = export_onnx(network, CUBE), CUBE.copy()
    cube[..., 0], cube[3, 4, 5], cube[8:11, 2:9, 7], cube[15, 15, 1] = np.nan, np.nan, -9, np.inf
    core = classify(packed(network), cube, smoothing=Smoothing("none"), probabilities=True, **AS_GIVEN)
    assert (core.labels == NO_DATA).sum() == 23
    assert np.allclose(run_onnx(graph, cube), core.probabilities, atol=0.005, equal_nan=True)


def test_a_graph_that_disagrees_with_its_network_is_refused(monkeypatch):
    build = onnx_export._build
    monkeypatch.setattr(onnx_export, "_build", lambda network: build(replace(network, context_radii=(2, 4))))
    with pytest.raises(OrbayesError, match="differ from the network"):
        export_onnx(random_network(), CUBE)


@pytest.mark.parametrize("radii", [(), (2,)])
def test_the_graph_takes_a_correction_as_the_core_does(radii):
    network = random_network(radii=radii)
    in_units = tuple(replace(band, gain=0.5) for band in network.description.bands)
    network = replace(network, description=replace(network.description, bands=in_units))
    model, graph = packed(network), export_onnx(network, CUBE)
    bands = [replace(band, gain=2.0, offset=5.0) for band in network.description.bands][::-1]
    stored = Capture.from_array((CUBE[..., ::-1] * 0.5 - 5) / 2, bands=bands)
    matrix = measure(model, stored).matrix()
    given = stored._array if radii else stored._array.reshape(-1, 21)
    (found,) = onnxruntime.InferenceSession(graph).run(None, {"bands": given, "correction": matrix})
    core = classify(model, stored, smoothing=Smoothing("none"), probabilities=True, **AS_GIVEN)
    assert (core.findings.reordered, core.findings.converted) == (True, True)
    np.testing.assert_allclose(found.reshape(core.probabilities.shape), core.probabilities, atol=0.005)
