import numpy as np

from benchmarks.speed.peers import live_layers, onnx_runtime_variants, scipy_csr
from orbayes.ground.model.onnx_export import export_onnx
from tests.networks import patchy_cube, random_network


def test_the_peers_run_the_network_that_was_exported(tmp_path):
    cube, network = patchy_cube(), random_network(radii=())
    (tmp_path / "a.onnx").write_bytes(export_onnx(network, cube.astype(np.float32)))
    layers, pixels = live_layers(tmp_path / "a.onnx"), cube.reshape(-1, cube.shape[2])
    expected = network.logits(network.features(cube)).argmax(axis=-1).ravel()
    assert len(set(expected)) > 1
    for peer in (scipy_csr(layers), dict(onnx_runtime_variants(layers, pixels, projects=True))["float"]):
        assert np.mean(peer(pixels) == expected) > 0.999
