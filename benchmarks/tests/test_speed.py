from dataclasses import replace

import numpy as np

from benchmarks.speed.peers import live_layers, onnx_runtime_variants, scipy_csr
from orbayes.ground.model.network import Logarithms
from tests.networks import patchy_cube, random_network


def test_the_peers_run_the_network_that_flies():
    cube, network = patchy_cube(), random_network(radii=())
    pixels = cube.reshape(-1, cube.shape[2])
    logarithms = Logarithms(np.full(cube.shape[2], -500, np.float32), pixels.mean(axis=0, dtype=np.float32))
    weight = network.projection.weight / network.projection.weight.std()
    projection = replace(network.projection, weight=weight, bias=-weight @ logarithms(pixels).mean(axis=0))
    network = replace(network, logarithms=logarithms, projection=projection)
    layers, centres = live_layers(network)
    expected = network.logits(network.features(cube)).argmax(axis=-1).ravel()
    assert len(set(expected)) > 1
    for peer in (scipy_csr(layers, centres), dict(onnx_runtime_variants(layers, pixels, centres))["float"]):
        assert np.mean(peer(pixels) == expected) > 0.999
