"""`orbayes pack` on graphs as torch and skl2onnx write them, against those libraries' own predictions."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC
from torch import nn

from orbayes.flight import Model, Smoothing, classify
from orbayes.ground.commands import main
from orbayes.ground.model.onnx_export import export_onnx, run_onnx
from orbayes.ground.model.onnx_import.folding import fold
from orbayes.ground.model.onnx_import.graph import Graph
from orbayes.ground.scenes.screening import with_statistics
from orbayes.shared import Band
from tests.networks import patchy_cube, random_network

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)

BANDS = 12
_generator = np.random.default_rng(0)
KINDS = _generator.integers(3, size=600)
COUNTS = np.float32(
    _generator.uniform(2000, 3000, (3, BANDS))[KINDS] + _generator.normal(0, 400, (600, BANDS))
).round()
STANDARD = (COUNTS - COUNTS.mean(0)) / COUNTS.std(0)


def pack(folder, *arguments, scene="scene.npy"):
    if not (folder / scene).exists():
        np.save(folder / scene, STANDARD.reshape(20, -1, BANDS))
    files = [folder / "net.onnx", "--out", folder / "m.orb", "--calibrate", folder / scene]
    return CliRunner().invoke(main, ["pack", *map(str, [*files, *arguments])])


def packed(folder, pixels, *arguments):
    """The command's report, and the core's probabilities for `pixels`."""
    np.save(folder / "scene.npy", pixels.reshape(20, -1, pixels.shape[1]))
    result = pack(folder, "--json", *arguments)
    assert result.exit_code == 0, result.output
    found = classify(Model.load(folder / "m.orb"), pixels[:, None], probabilities=True)
    return json.loads(result.stdout), found.probabilities[:, 0]


def from_torch(folder, network, shape=(1, BANDS), **options):
    torch.onnx.export(
        network.eval(), torch.zeros(shape), folder / "net.onnx", dynamo=False, input_names=["x"], **options
    )


def from_nodes(folder, nodes, constants, shape=("n", BANDS)):
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, None])],
        [numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8),
        folder / "net.onnx",
    )


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


class Residual(nn.Linear):
    def forward(self, values):
        return values + super().forward(values).relu()


def batch_norm(width):
    layer = nn.BatchNorm1d(width)
    for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        nn.init.uniform_(values, 0.5, 1.5)
    return layer


def mlp(*between, head=(), outputs=3):
    return nn.Sequential(nn.Linear(BANDS, 16), *between, nn.Linear(16, outputs), *head)


def standardise():
    return Call(lambda x: (x - torch.tensor(COUNTS.mean(0))) / torch.tensor(COUNTS.std(0)))


TORCH_NETWORKS = {
    "plain": (lambda: mlp(nn.ReLU(), nn.Linear(16, 16, bias=False), nn.ReLU()), (1, BANDS), STANDARD),
    "norm before": (lambda: mlp(batch_norm(16), nn.ReLU(), nn.Dropout()), (7, BANDS), STANDARD),
    "norm after": (lambda: mlp(nn.ReLU(), batch_norm(16), head=[nn.Softmax(1)]), (1, BANDS), STANDARD),
    "fresh norms": (lambda: mlp(nn.BatchNorm1d(16), nn.ReLU(), nn.BatchNorm1d(16)), (1, BANDS), STANDARD),
    "scaled": (
        lambda: nn.Sequential(standardise(), mlp(nn.ReLU(), head=[nn.LogSoftmax(1)])),
        (1, BANDS),
        COUNTS,
    ),
    "flattened": (lambda: nn.Sequential(nn.Flatten(), mlp(nn.ReLU())), (1, BANDS, 1, 1), STANDARD),
    "viewed": (
        lambda: nn.Sequential(Call(lambda x: x.view(x.size(0), -1)), mlp(nn.ReLU())),
        (1, 1, BANDS),
        STANDARD,
    ),
    "over a scene": (lambda: mlp(Call(lambda x: x.clamp(min=0))), (2, 5, BANDS), STANDARD),
}


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("name", TORCH_NETWORKS)
def test_a_torch_network_gives_torchs_probabilities(tmp_path, name, is_dynamic):
    torch.manual_seed(0)
    make, shape, pixels = TORCH_NETWORKS[name]
    network = make()
    from_torch(tmp_path, network, shape, dynamic_axes={"x": {0: "n"}} if is_dynamic else None)
    expected = network(torch.tensor(pixels)).detach()
    report, ours = packed(tmp_path, pixels)
    assert ours == pytest.approx(
        (expected if name == "norm after" else expected.softmax(1)).numpy(), abs=3e-3
    )
    assert [each["id"] for each in report["classes"]] == [1, 2, 3]
    assert report["agreement"] > 0.99


@pytest.mark.parametrize("head", [[], [nn.Sigmoid()]])
def test_one_output_is_the_log_odds_of_two_classes(tmp_path, head):
    torch.manual_seed(0)
    network = mlp(nn.ReLU(), head=head, outputs=1)
    from_torch(tmp_path, network)
    report, ours = packed(tmp_path, STANDARD)
    assert ours[:, 1] == pytest.approx(
        network[:3](torch.tensor(STANDARD)).sigmoid().detach()[:, 0].numpy(), abs=2e-3
    )
    assert report["agreement"] > 0.99


@pytest.mark.parametrize(
    ("steps", "labels", "options"),
    [
        ([StandardScaler(), MLPClassifier((16, 8))], np.array([0, 7, 40])[KINDS], {}),
        (
            [MinMaxScaler(), MLPClassifier((16,))],
            np.array(["water", "crop", "road"])[KINDS],
            {"zipmap": False},
        ),
        ([StandardScaler(), PCA(4), MLPClassifier((16,))], np.where(KINDS == 1, 5, 2), {}),
        ([StandardScaler(), LogisticRegression()], KINDS + 1, {}),
        ([StandardScaler(), LogisticRegression()], KINDS % 2, {"zipmap": False}),
    ],
)
def test_a_scikit_learn_pipeline_keeps_its_labels_and_probabilities(tmp_path, steps, labels, options):
    pipeline = make_pipeline(*steps[:-1], steps[-1].set_params(max_iter=30, random_state=0)).fit(
        COUNTS, labels
    )
    onnx.save(to_onnx(pipeline, COUNTS[:1], options=options or None), tmp_path / "net.onnx")
    report, ours = packed(tmp_path, COUNTS)
    assert ours == pytest.approx(pipeline.predict_proba(COUNTS), abs=5e-3)
    assert [
        each["name" if labels.dtype.kind == "U" else "id"] for each in report["classes"]
    ] == pipeline.classes_.tolist()


def test_scaling_may_be_folded_into_the_first_layer(tmp_path):
    torch.manual_seed(0)
    network = mlp(nn.ReLU()).requires_grad_(False)
    network[0].weight /= torch.tensor(COUNTS.std(0))
    network[0].bias -= network[0].weight @ torch.tensor(COUNTS.mean(0))
    from_torch(tmp_path, network)
    assert packed(tmp_path, COUNTS)[1] == pytest.approx(
        network(torch.tensor(COUNTS)).softmax(1).numpy(), abs=5e-3
    )


@settings(max_examples=8)
@given(st.floats(0.2, 3), st.floats(-2, 2), st.booleans(), st.sampled_from([(), (1,), (3,), (1, 3)]))
def test_gemm_is_read_with_its_attributes(tmp_path_factory, alpha, beta, transposed, bias_shape):
    folder, generator = tmp_path_factory.mktemp("gemm"), np.random.default_rng(0)
    weight, bias = generator.normal(0, 0.3, (BANDS, 3)), generator.normal(size=bias_shape)
    node = helper.make_node("Gemm", ["x", "w", "b"], ["y"], alpha=alpha, beta=beta, transB=int(transposed))
    from_nodes(folder, [node], {"w": weight.T if transposed else weight, "b": bias})
    expected = torch.tensor(alpha * STANDARD @ weight + beta * bias).softmax(1).numpy()
    assert packed(folder, STANDARD)[1] == pytest.approx(expected, abs=3e-3)


def test_our_own_export_comes_back_with_its_classes_and_its_projection(tmp_path):
    network, cube = random_network(bands=BANDS, radii=()), patchy_cube(20, 30, BANDS).astype(np.float32)
    graph = export_onnx(network, cube)
    (tmp_path / "net.onnx").write_bytes(graph)
    _, ours = packed(tmp_path, cube.reshape(-1, BANDS))
    model = Model.load(tmp_path / "m.orb")
    assert ours == pytest.approx(run_onnx(graph, cube).reshape(600, -1), abs=5e-3)
    assert model.description.classes == network.description.classes
    assert model.weights <= sum(
        np.count_nonzero(layer.weight) for layer in (network.projection, *network.layers)
    )


def test_our_own_export_keeps_its_bands_and_no_data_value(tmp_path):
    network = random_network(bands=BANDS, radii=(), nodata=-9.0)
    cube = patchy_cube(20, 30, BANDS).astype(np.float32)
    wavelengths = [400.0 + 10 * index for index in range(BANDS)]
    bands = [Band(wavelength, gain=0.5) for wavelength in wavelengths]
    description = replace(network.description, bands=with_statistics(bands, [cube]))
    graph = export_onnx(replace(network, description=description), cube)
    (tmp_path / "net.onnx").write_bytes(graph)
    _, ours = packed(tmp_path, cube.reshape(-1, BANDS))
    found = Model.load(tmp_path / "m.orb").description
    assert ([band.wavelength for band in found.bands], found.bands[0].gain, found.nodata) == (
        wavelengths,
        0.5,
        -9,
    )
    assert ours == pytest.approx(run_onnx(graph, cube).reshape(600, -1), abs=5e-3)


def test_our_own_export_with_context_points_to_its_model_image(tmp_path):
    (tmp_path / "net.onnx").write_bytes(export_onnx(random_network(), patchy_cube(20, 30, dtype=np.float32)))
    assert_refused(tmp_path, "use net.orb")


def test_given_classes_are_put_in_ascending_id_and_weights_may_lie_beside_the_graph(tmp_path):
    network = mlp(nn.ReLU())
    from_torch(tmp_path, network)
    onnx.save(
        onnx.load(tmp_path / "net.onnx"),
        tmp_path / "net.onnx",
        save_as_external_data=True,
        location="net.data",
        size_threshold=0,
    )
    report, ours = packed(tmp_path, STANDARD, "--classes", "30, 10,20")
    assert ours == pytest.approx(
        network(torch.tensor(STANDARD)).softmax(1).detach().numpy()[:, [1, 2, 0]], abs=3e-3
    )
    assert report["agreement"] > 0.99
    assert pack(tmp_path, "--smooth", "triplet", "--overwrite").exit_code == 0
    assert Model.load(tmp_path / "m.orb").smoothing.factor == Smoothing().factor
    (tmp_path / "net.data").unlink()
    assert "keep any .data file beside it" in pack(tmp_path, "--overwrite").stderr


def assert_refused(folder, message, *arguments, **options):
    result = pack(folder, *arguments, **options)
    assert (result.exit_code, message in result.stderr) == (1, True), result.output
    assert not (folder / "m.orb").exists()


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (mlp(nn.Tanh()), "operator Tanh"),
        (mlp(nn.LeakyReLU()), "operator LeakyRelu"),
        (mlp(nn.Sigmoid()), "operator Sigmoid"),
        (mlp(nn.ReLU6()), "operator Clip with other bounds"),
        (mlp(nn.LayerNorm(16)), "operator LayerNormalization"),
        (mlp(Residual(16, 16)), "operator Add to join two branches"),
        (mlp(nn.ReLU(), head=[nn.Softmax(1), nn.Tanh()]), "operator Tanh"),
        (mlp(nn.ReLU(), head=[nn.Softmax(1), Call(lambda p: p[:, [2, 0, 1]])]), "Gather after its Softmax"),
        (mlp(nn.ReLU(), head=[nn.Sigmoid(), Call(lambda p: 1 - p)], outputs=1), "Sub after its Sigmoid"),
        (nn.Sequential(nn.Unflatten(1, (1, BANDS)), nn.Conv1d(1, 2, 3)), "operator Conv"),
        (mlp(nn.ReLU(), head=[nn.Softmax(0)]), "does not give ONNX Runtime's outputs"),
        (mlp(*[nn.ReLU(), nn.Linear(16, 16)] * 16), "17 layers"),
        (mlp(nn.ReLU(), outputs=300), "300 outputs"),
        (mlp(Call(lambda x: x.clamp(min=0.5))), "operator Clip with other bounds"),
        (mlp(Call(lambda x: torch.div(torch.ones(16), x))), "operator Div to divide by a pixel's values"),
        (mlp(Call(lambda x: x.int().float())), "operator Cast to a type that is not"),
        (mlp(Call(lambda x: x[[1, 0, 3]])), "on other values than the"),
        (mlp(Call(lambda x: x[[1, 0, 3, 2]])), "does not give ONNX Runtime's outputs"),
        (nn.Sequential(nn.Linear(BANDS, 5000), nn.Linear(5000, 3)), "5,000 bands or units"),
        (nn.ReLU(), "no layer of weights"),
    ],
)
def test_what_the_core_cannot_run_is_named(tmp_path, network, message):
    from_torch(tmp_path, network, (4, BANDS))
    assert_refused(tmp_path, message)


def test_a_free_axis_may_be_written_as_minus_one(tmp_path):
    weight = np.random.default_rng(0).normal(0, 0.3, (BANDS, 3))
    from_nodes(tmp_path, [helper.make_node("MatMul", ["x", "w"], ["y"])], {"w": weight}, (-1, BANDS))
    assert packed(tmp_path, STANDARD)[0]["agreement"] > 0.99


def test_a_linear_svm_of_two_classes_keeps_its_labels(tmp_path):
    svm = LinearSVC().fit(STANDARD, KINDS % 2)
    onnx.save(to_onnx(svm, STANDARD[:1]), tmp_path / "net.onnx")
    assert np.mean(packed(tmp_path, STANDARD)[1].argmax(axis=1) == svm.predict(STANDARD)) > 0.99


def test_sparse_tensors_are_refused_by_name(tmp_path):
    values, places = numpy_helper.from_array(np.float32([1]), "w"), numpy_helper.from_array(np.array([0]))
    sparse = helper.make_sparse_tensor(values, places, [BANDS, 3])
    product = helper.make_node("MatMul", ["x", "w"], ["y"])
    from_nodes(tmp_path, [helper.make_node("Constant", [], ["w"], sparse_value=sparse), product], {})
    assert_refused(tmp_path, "stores 'w' as a sparse tensor")
    model = onnx.load(tmp_path / "net.onnx")
    del model.graph.node[0]
    model.graph.sparse_initializer.append(sparse)
    onnx.save(model, tmp_path / "net.onnx")
    assert_refused(tmp_path, "stores 'w' as a sparse tensor")


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 0), (torch.float64, 0), (torch.float16, 1e-4)])
def test_weights_are_read_exactly_beside_large_biases_and_zeros_stay_zero(tmp_path, dtype, error):
    torch.manual_seed(0)
    layer = nn.Linear(BANDS, 3, dtype=dtype).requires_grad_(False)
    layer.weight[:, ::2], layer.bias[:] = 0, 10
    from_torch(tmp_path, nn.Sequential(Call(lambda x: x.to(dtype)), layer))
    (read,) = fold(Graph(tmp_path / "net.onnx")).network.layers
    np.testing.assert_allclose(read.weight, layer.weight, rtol=10 * error, atol=error)
    assert not read.weight[:, ::2].any()


def test_a_regressor_is_refused(tmp_path):
    onnx.save(to_onnx(MLPRegressor(max_iter=1).fit(STANDARD, KINDS), STANDARD[:1]), tmp_path / "net.onnx")
    assert_refused(tmp_path, "is a regressor")


def test_bad_files_and_options_get_their_cause(tmp_path):
    assert_refused(tmp_path, "Cannot read the ONNX network")
    (tmp_path / "net.onnx").write_bytes(b"PK\x03\x04 a torch checkpoint")
    assert_refused(tmp_path, "is not an ONNX file")
    (tmp_path / "net.onnx").write_bytes(b"")
    assert_refused(tmp_path, "is not a valid ONNX network")
    from_nodes(tmp_path, [helper.make_node("MatMul", ["x", "w"], ["y"])], {"w": np.full((BANDS, 3), np.nan)})
    assert_refused(tmp_path, "not finite")
    from_torch(tmp_path, mlp(nn.ReLU()))
    assert_refused(tmp_path, "has 3 outputs, but is given 2 different classes", "--classes", "a,b,A")
    np.save(tmp_path / "other.npy", np.ones((4, 4, 5)))
    assert_refused(tmp_path, "has 5 bands", scene="other.npy")
    np.save(tmp_path / "empty.npy", np.full((4, 4, BANDS), np.nan))
    assert_refused(tmp_path, "has data in every band", scene="empty.npy")
    assert pack(tmp_path).exit_code == 0
    assert "already exists" in pack(tmp_path).stderr
