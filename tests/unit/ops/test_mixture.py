"""com.microsoft's MoE and QMoE, against onnxruntime and, for the forms that its CPU kernels lack, numpy."""

import numpy as np
import onnxruntime
import pytest
from peer import Case, draws
from single_node import WAYS

import plait

EXPERTS, HIDDEN, INNER = 5, 64, 32
GPT_OSS = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 0.7,
    "normalize_routing_weights": 1,
    "k": 2,
}


def packed(levels, bits):
    """Along the last axis, the first in the lowest bits."""
    fields = np.unpackbits(levels.astype(np.uint8)[..., None], axis=-1, bitorder="little")[..., :bits]
    return np.packbits(fields.reshape(*levels.shape[:-1], -1), axis=-1, bitorder="little")


class Layer:
    def __init__(self, seed, columns, depth, bits=None, block=0, has_zeros=False):
        random, draw = np.random.default_rng(seed), draws(seed)
        self.bias = draw(EXPERTS, columns) / 4
        self.weights = self.real = draw(EXPERTS, columns, depth) / np.float32(depth**0.5)
        if bits is None:
            return
        levels = random.integers(0, 2**bits, (EXPERTS, columns, depth))
        shape = (EXPERTS, columns, depth // block) if block else (EXPERTS, columns)
        zeros = random.integers(0, 2**bits, shape) if has_zeros else np.full(shape, 2 ** (bits - 1))
        self.scales = draw(*shape) / np.float32(2**bits * depth**0.5 / 2)
        self.weights, self.zeros = packed(levels, bits), packed(zeros, bits) if has_zeros else None
        zero, scale = (np.repeat(np.atleast_3d(part), block or depth, 2) for part in (zeros, self.scales))
        self.real = (levels - zero) * scale

    def __call__(self, expert, row):
        return self.real[expert].astype(float) @ row + self.bias[expert]


def softmax(scores):
    return np.exp(scores - scores.max()) / np.exp(scores - scores.max()).sum()


class Mixture:
    def __init__(self, bits=None, has_zeros=False, fc3=False, tokens=(2, 3), hidden=HIDDEN, **attributes):
        self.bits, self.attributes, self.shares = bits, attributes, None
        wide = INNER * (2 if attributes.get("swiglu_fusion") else 1)
        sizes = [(wide, hidden), (hidden, INNER), (INNER, hidden)][: 2 + fc3]
        self.layers = [
            Layer(
                i,
                *size,
                attributes.get(f"fc{i}_expert_weight_bits", bits),
                attributes.get("block_size", 0),
                has_zeros,
            )
            for i, size in enumerate(sizes, 1)
        ]
        self.x, self.scores = draws(7)(*tokens, hidden), draws(8)(np.prod(tokens), EXPERTS)

    def case(self):
        def parts(*names):
            found = [getattr(layer, name) for layer in self.layers for name in names]
            return found + [None] * (3 * len(names) - len(found))

        if self.bits is None:
            op, inputs, more = "MoE", parts("weights", "bias"), {}
        else:
            op, more = "QMoE", {"expert_weight_bits": self.bits}
            inputs = [*parts("weights", "scales", "bias"), *parts("zeros"), self.shares]
        return Case(
            op, [self.x, self.scores, *inputs], domain="com.microsoft", opset=21, **more, **self.attributes
        )

    def route(self, scores):
        chosen = np.argsort(-scores, kind="stable")[: self.attributes.get("k", 1)]
        if self.attributes.get("use_sparse_mixer"):
            shares, rivals = [], scores.copy()
            for expert in chosen:
                is_far = (scores[expert] - scores) / np.maximum(abs(scores), scores[expert]) > 0.02
                shares.append(softmax(np.where(is_far, -np.inf, rivals))[expert])
                rivals[expert] = -np.inf
            return chosen, shares
        shares = softmax(scores)[chosen]
        return chosen, shares / shares.sum() if self.attributes.get("normalize_routing_weights") else shares

    def activate(self, gate, linear):
        setting = self.attributes.get
        if setting("swiglu_fusion"):
            gate, linear = (gate[::2], gate[1::2]) if setting("swiglu_fusion") == 1 else np.split(gate, 2)
        if setting("activation_type") == "swiglu":
            limit, is_late = setting("swiglu_limit", np.inf), setting("swiglu_limit_after_activation")
            gate = gate if is_late else np.minimum(gate, limit)
            gate = np.minimum(gate / (1 + np.exp(-setting("activation_alpha", 1) * gate)), limit)
            return gate * (np.clip(linear, -limit, limit) + setting("activation_beta", 0))
        return (
            linear
            * {
                "relu2": np.maximum(gate, 0) ** 2,
                "silu": gate / (1 + np.exp(-gate)),
                "geglu": gate / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3))),
            }[setting("activation_type")]
        )

    def check_against_numpy(self):
        first, second, *third = self.layers
        rows = [
            sum(
                share
                * second(expert, self.activate(first(expert, row), third[0](expert, row) if third else 1))
                for expert, share in zip(*self.route(scores.astype(float)), strict=True)
            )
            for row, scores in zip(self.x.reshape(len(self.scores), -1), self.scores, strict=True)
        ]
        self.case().check(np.float32(rows).reshape(self.x.shape))


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"activation_type": "gelu", "k": 2, "tokens": (4,)},
        {"activation_type": "silu", "k": 3, "normalize_routing_weights": 1},
        {"activation_type": "identity", "k": EXPERTS},
        {"activation_type": "swiglu", "swiglu_fusion": 1, "k": 2},
        GPT_OSS,
    ],
)
def test_float_experts(form):
    Mixture(**form).case().check_against_onnxruntime()


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("blocks", [{}, {"block_size": 16}, {"block_size": 32}])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_quantised_experts(bits, blocks, has_zeros):
    mixture = Mixture(bits, has_zeros, **blocks, **GPT_OSS)
    mixture.check_against_numpy()
    # With blocks of 2 or 8 bits, onnxruntime rounds the rows to bytes.
    if bits == 4 or not blocks:
        mixture.case().check_against_onnxruntime()


@pytest.mark.parametrize("normalizes", [0, 1])
def test_shares_may_come_from_another_tensor_than_the_choice(normalizes):
    mixture = Mixture(4, **GPT_OSS | {"normalize_routing_weights": normalizes})
    mixture.shares = abs(draws(9)(*mixture.scores.shape))
    mixture.shares[0] = 0
    mixture.case().check_against_onnxruntime()


@pytest.mark.parametrize("bits", [None, 4])
@pytest.mark.parametrize(
    "form",
    [
        GPT_OSS | {"swiglu_fusion": 2},
        GPT_OSS | {"swiglu_fusion": 0, "fc3": True},
        GPT_OSS | {"swiglu_limit_after_activation": 1},
        GPT_OSS | {"normalize_routing_weights": 0, "hidden": 22},
        {"activation_type": "silu", "fc3": True, "k": 2},
        {"activation_type": "geglu", "swiglu_fusion": 1},
        {"activation_type": "relu2"},
    ],
)
def test_forms_that_onnxruntime_runs_only_on_a_gpu(form, bits):
    Mixture(bits, **form).check_against_numpy()


def test_each_layer_may_have_its_own_width():
    Mixture(
        4, True, block_size=16, fc1_expert_weight_bits=2, fc2_expert_weight_bits=8, **GPT_OSS
    ).check_against_numpy()


def test_the_lower_index_wins_among_equal_scores():
    mixture = Mixture(**GPT_OSS)
    mixture.scores = np.sign(mixture.scores)
    mixture.check_against_numpy()


def test_the_sparse_mixer_shares_only_among_close_scores():
    mixture = Mixture(8, activation_type="silu", fc3=True, k=2, use_sparse_mixer=1)
    mixture.scores[:3] = [[2, 1.99, 1.98, 1.955, 0], [-1, -1.01, -3, -1.025, -2], [0.5, -1, -1.01, -4, -4]]
    mixture.check_against_numpy()


def test_older_files_give_weights_the_shape_of_their_transposes():
    mixture = Mixture(activation_type="silu", k=2)
    for layer in mixture.layers:
        layer.weights = layer.weights.reshape(layer.weights.mT.shape)
    model, _ = mixture.case().build(0)
    mixture.case().check(*onnxruntime.InferenceSession(model).run(None, {}), ways=["fixed sizes", "folded"])


@pytest.mark.parametrize("bits", [None, 4])
def test_float16(bits):
    case = Mixture(bits, **GPT_OSS).case()
    floats = [name for name, value in case.values.items() if value.dtype == np.float32]
    case.values |= {name: np.float32(np.float16(case.values[name])) for name in floats}
    (expected,) = case.run()
    case.values |= {name: np.float16(case.values[name]) for name in floats}
    case.check(np.float16(expected))


@pytest.mark.parametrize("form", [{}, {"bits": 4}, {"bits": 4, "block_size": 32, "accuracy_level": 4}])
def test_a_token_has_the_same_bits_in_any_batch_and_on_any_threads(form):
    model, feeds = Mixture(tokens=(90,), **form, **GPT_OSS).case().build(2, fixed=False)
    together = plait.load(model, threads=3).run(feeds)["out0"]
    alone = plait.load(model, threads=1)
    for rows in [slice(0, 1), slice(40, 43), slice(0, 90), slice(0, 0)]:
        found = alone.run({name: value[rows] for name, value in feeds.items()})["out0"]
        np.testing.assert_array_equal(found, together[rows])


def test_an_expert_that_no_token_chooses_is_not_read():
    mixture = Mixture(**GPT_OSS)
    mixture.scores[:, 3] = -np.inf
    expected = mixture.case().run()
    mixture.layers[0].weights[3] = np.nan
    mixture.case().check(*expected)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"in0": np.zeros((2, 3, 60), np.float32)}, "take rows of 64 elements, but get 60"),
        ({"in1": np.zeros((7, EXPERTS), np.float32)}, "router has 7 rows for 6 tokens"),
        ({"in1": np.zeros((6, 4), np.float32)}, "router scores 4 experts|cannot reshape"),
        ({"in2": np.zeros((EXPERTS, 64, 32), np.float32)}, "weights have type float32; expected uint8"),
        ({"in3": np.zeros((EXPERTS, 64, 3), np.float32)}, "experts' scales"),
        ({"in4": np.zeros((EXPERTS, 63), np.float32)}, "experts' biases"),
        ({"in5": np.zeros((EXPERTS, 64, 8), np.uint8)}, "take rows of 16 elements, but get 32"),
        ({"in11": np.zeros((EXPERTS, 64, 1), np.uint8)}, "experts' zero points"),
    ],
)
def test_inputs_that_do_not_fit_are_named(changed, message):
    case = Mixture(4, True, block_size=16, **GPT_OSS).case()
    case.values |= changed
    for way in WAYS:
        with pytest.raises((plait.InputError, plait.ModelError), match=message):
            case.run(way)


@pytest.mark.parametrize(
    ("changed", "error", "message"),
    [
        ({"k": 0}, plait.ModelError, "'k' is 0"),
        ({"k": EXPERTS + 1}, plait.ModelError, "'k' is 6, but there are 5 experts"),
        ({"block_size": 24}, plait.ModelError, "'block_size' is 24"),
        ({"block_size": 128}, plait.ModelError, "not whole blocks of 128"),
        ({"swiglu_fusion": 0}, plait.ModelError, "needs the weights for fc3"),
        ({"use_sparse_mixer": 1, "k": 3}, plait.ModelError, "sparse mixer needs k=2"),
        ({"fc2_expert_weight_bits": 3}, plait.UnsupportedError, "3 bits"),
        ({"quant_type": "fp4"}, plait.UnsupportedError, "quant_type 'fp4'"),
        ({"weights_prepacked": 1}, plait.UnsupportedError, "GPU"),
    ],
)
def test_attributes_that_are_refused(changed, error, message):
    mixture = Mixture(4, **GPT_OSS)
    mixture.attributes |= changed
    with pytest.raises(error, match=message):
        mixture.case().run("fixed sizes")
