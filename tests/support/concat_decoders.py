"""Tiny decoders that extend their caches with Concat, in the forms that exporters write and in near misses.

A decoder is the parts below, in order, any of which a variant replaces. In a layer's parts, # is its number.
"""

import numpy as np
import onnx.parser
from onnx import helper, numpy_helper

from graphs import normal

LAYERS, HEADS, KEY_HEADS, SIZE, WORDS, CONTEXT = 2, 4, 2, 8, 20, 96
WIDTH = HEADS * SIZE

START = {
    "lengths": """
        past_shape = Shape(past_key0)
        past = Gather(past_shape, two)
        ids_shape = Shape(input_ids)
        steps = Gather(ids_shape, one)
        total = Add(past, steps)
        slots = Range(zero, total, one)
        own = Range(past, total, one)
        rows = Unsqueeze(own, at1)
        distances = Sub(rows, slots)""",
    "positions": "placed = Gather(places, position_ids)",
    "embedding": "embedded = Gather(words, input_ids) x0 = Add(embedded, placed)",
    "rule": "allowed = GreaterOrEqual(distances, zero)",
    "padding": """
        flags = Cast<to = 9>(attention_mask)
        shown = Unsqueeze(flags, at1_2)
        visible = And(allowed, shown)""",
    "bias": "bias = Where(visible, nothing, lowest)",
}
LAYER = {
    "project": """
        q_rows# = MatMul(x#, wq) q_heads# = Reshape(q_rows#, as_heads)
        q# = Transpose<perm = [0, 2, 1, 3]>(q_heads#)
        k_rows# = MatMul(x#, wk) k_heads# = Reshape(k_rows#, as_heads)
        k# = Transpose<perm = [0, 2, 1, 3]>(k_heads#)
        v_rows# = MatMul(x#, wv) v_heads# = Reshape(v_rows#, as_heads)
        v# = Transpose<perm = [0, 2, 1, 3]>(v_heads#)""",
    "join": """
        present_key# = Concat<axis = 2>(past_key#, k#)
        present_value# = Concat<axis = -2>(past_value#, v#)""",
    "read": "all_k# = Identity(present_key#) all_v# = Identity(present_value#)",
    "repeat": """
        front# = Shape<end = 1>(all_k#)
        back# = Shape<start = 2>(all_k#)
        wide# = Concat<axis = 0>(front#, copies, back#)
        merged# = Concat<axis = 0>(front#, heads, back#)
        k_column# = Unsqueeze(all_k#, at2) k_wide# = Expand(k_column#, wide#)
        keys# = Reshape(k_wide#, merged#)
        v_column# = Unsqueeze(all_v#, at2) v_wide# = Expand(v_column#, wide#)
        values# = Reshape(v_wide#, merged#)""",
    "score": "turned# = Transpose<perm = [0, 1, 3, 2]>(keys#) products# = MatMul(q#, turned#)",
    "hide": "scores# = Add(products#, bias)",
    "mix": "weights# = Softmax(scores#) mixed# = MatMul(weights#, values#)",
    "merge": """
        by_token# = Transpose<perm = [0, 2, 1, 3]>(mixed#)
        flat# = Reshape(by_token#, as_rows)
        added# = MatMul(flat#, wo)""",
}
END = {"end": f"logits = MatMul(x{LAYERS}, head)"}

LISTS = {
    "at0": [0],
    "at1": [1],
    "at2": [2],
    "at3": [3],
    "at1_2": [1, 2],
    "as_heads": [0, 0, -1, SIZE],
    "as_rows": [0, 0, WIDTH],
    "copies": [KEY_HEADS, HEADS // KEY_HEADS],
    "heads": [HEADS],
    "last": [-1],
    "last_five": [-5],
    "far": [2**40],
    "before_all": [-(2**40)],
}
CONSTANTS = (
    {name: np.array(values) for name, values in LISTS.items()}
    | {name: np.array(value) for name, value in {"zero": 0, "one": 1, "two": 2, "five": 5}.items()}
    | {"nothing": np.float32(0), "lowest": np.finfo(np.float32).min, "hidden": np.float32(-1e4)}
    | {"minus_one": np.float32(-1), "minus_three": np.float32(-3)}
    | {"words": normal(WORDS, WIDTH, seed=1), "places": normal(CONTEXT, WIDTH, seed=2)}
    | {"relative": normal(6, HEADS, seed=3), "head": normal(WIDTH, WORDS, seed=4)}
    | {"wq": normal(WIDTH, WIDTH, seed=5) / 12, "wo": normal(WIDTH, WIDTH, seed=6) / 6}
    | {"wk": normal(WIDTH, KEY_HEADS * SIZE, seed=7) / 12, "wv": normal(WIDTH, KEY_HEADS * SIZE, seed=8) / 6}
)


def decoder(opset=20, mask_type="int64", more_inputs="", more_outputs="", **changes):
    """The file's bytes."""
    assert set(changes) <= {*START, *LAYER, *END}

    def text(parts):
        return "\n".join(changes.get(name, part) for name, part in parts.items())

    def caches(kind):
        names = [f"{kind}_{part}{layer}" for layer in range(LAYERS) for part in ("key", "value")]
        return ", ".join(f"float[b, {KEY_HEADS}, {kind}, {SIZE}] {name}" for name in names)

    layers = [f"{text(LAYER)} x{i + 1} = Add(x#, added#)".replace("#", str(i)) for i in range(LAYERS)]
    body = "\n".join([text(START), *layers, text(END)])
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": {opset}]>
        decoder (int64[b, s] input_ids, {mask_type}[b, t] attention_mask, int64[b, s] position_ids,
                 {caches("past")} {more_inputs})
            => (float[b, s, {WORDS}] logits, {caches("present")} {more_outputs}) {{ {body} }}""")
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in CONSTANTS.items() if name in read
    )
    return model.SerializeToString()


def merged_decoder():
    """As optimum merges them: `use_cache_branch` chooses between the graphs with a past and without."""
    without_past = decoder(join="present_key# = Identity(k#) present_value# = Identity(v#)")
    model = onnx.load_from_string(decoder())
    branches = {}
    for name, data in (("then_branch", decoder()), ("else_branch", without_past)):
        graph = onnx.load_from_string(data).graph
        branches[name] = helper.make_graph(graph.node, name, [], graph.output)
    choice = helper.make_node(
        "If", ["use_cache_branch"], [each.name for each in model.graph.output], **branches
    )
    del model.graph.node[:]
    model.graph.node.append(choice)
    model.graph.input.append(helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1]))
    return model.SerializeToString()


def _read_both(formula):
    return " ".join(formula.replace("$", part).replace("@", part[0]) for part in ("key", "value"))


# One plan serves all their decoding steps.
IN_PLACE = {
    "plain": {},
    "int32 mask": {"mask_type": "int32"},
    "float mask": {"mask_type": "float"},
    "sliding window": {
        "rule": """
            causal = GreaterOrEqual(distances, zero)
            near = Less(distances, five)
            allowed = And(causal, near)"""
    },
    "not causal": {"rule": "allowed = Equal(distances, distances)"},
    "no bias": {"hide": "scores# = Identity(products#)"},
    "filled scores": {"hide": "scores# = Where(visible, products#, hidden)"},
    "positions from the past's length": {"positions": "placed = Gather(places, own)"},
    "positions from the mask": {
        "positions": """
            counts = CumSum(attention_mask, one)
            counted = Gather<axis = 1>(counts, own)
            placed = Gather(places, counted)"""
    },
    "table cut to the length": {
        "positions": """
            end = Unsqueeze(total, at0)
            some_places = Slice(places, at0, end)
            placed = Gather(some_places, position_ids)"""
    },
    "relative bias": {
        "bias": """
            buckets = Clip(distances, zero, five)
            learned = Gather(relative, buckets)
            by_head = Transpose<perm = [2, 0, 1]>(learned)
            hiding = Where(visible, nothing, lowest)
            bias = Add(by_head, hiding)"""
    },
    "bias by arithmetic": {
        "bias": """
            numbers = Cast<to = 1>(visible)
            negated = Mul(numbers, minus_one)
            hiding = Sub(negated, minus_one)
            apart = Cast<to = 1>(distances)
            scaled = Mul(apart, minus_three)
            shifted = Add(scaled, minus_one)
            lowered = Mul(hiding, hidden)
            bias = Min(lowered, shifted)"""
    },
    "bias cut in each layer": {
        "hide": """
            length# = Shape<start = 2, end = 3>(keys#)
            bias# = Slice(bias, at0, length#, at3)
            scores# = Add(products#, bias#)"""
    },
    "bias from the tokens": {
        "bias": """
            numbers = Cast<to = 1>(input_ids)
            slopes = Unsqueeze(numbers, at2)
            apart = Cast<to = 1>(distances)
            scaled = Div(apart, hidden)
            sloped = Mul(slopes, scaled)
            by_sample = Unsqueeze(sloped, at1)
            bias = Where(visible, by_sample, lowest)"""
    },
    "ONNX's Attention": {
        "opset": 23,
        **dict.fromkeys(("join", "read", "repeat", "score", "hide"), ""),
        "mix": """
            mixed#, present_key#, present_value# =
                Attention<is_causal = 1, softcap = 2.0>(q#, k#, v#, , past_key#, past_value#)""",
    },
    "positions returned": {"more_outputs": ", int64[s] own"},
}

# The caches stay in place, but the rest needs a new plan for each length.
REPLANNED = {
    "mask read beside the tokens": {
        "end": f"""
            numbers = Cast<to = 1>(attention_mask)
            means = ReduceMean(x{LAYERS}, at1_2)
            column = Unsqueeze(numbers, at2)
            spread = Mul(means, column)
            sums = ReduceMean(spread, at1)
            shifted = Add(x{LAYERS}, sums)
            logits = MatMul(shifted, head)"""
    },
}

# Their caches are copied from the first run on, or from the run whose shapes show that they must be.
NEAR_MISSES = {
    "new tokens in front": {
        "join": """
            present_key# = Concat<axis = 2>(k#, past_key#)
            present_value# = Concat<axis = 2>(v#, past_value#)"""
    },
    "past changed on the way": {
        "join": """
            flipped# = Neg(past_key#)
            present_key# = Concat<axis = 2>(flipped#, k#)
            present_value# = Concat<axis = 2>(past_value#, v#)"""
    },
    "caches crossed": {
        "join": """
            present_key# = Concat<axis = 2>(past_value#, k#)
            present_value# = Concat<axis = 2>(past_key#, v#)"""
    },
    "keys changed after the Concat": {
        "read": "all_k# = Tanh(present_key#) all_v# = Identity(present_value#)"
    },
    "keys reversed": {
        "read": "all_k# = Slice(present_key#, last, before_all, at2, last) all_v# = Identity(present_value#)"
    },
    "only the last keys": {
        "read": _read_both("all_@# = Slice(present_$#, last_five, far, at2)"),
        "hide": "scores# = Identity(products#)",
    },
    "heads tiled and not repeated": {
        "repeat": """
            front# = Shape<end = 1>(all_k#)
            back# = Shape<start = 2>(all_k#)
            wide# = Concat<axis = 0>(front#, copies, back#)
            merged# = Concat<axis = 0>(front#, heads, back#)"""
        + _read_both(
            "@_row# = Unsqueeze(all_@#, at1) @_wide# = Expand(@_row#, wide#) $s# = Reshape(@_wide#, merged#)"
        )
    },
    "keys reshaped and not transposed": {
        "score": """
            length# = Shape<start = 2, end = 3>(keys#)
            leading# = Shape<end = 2>(keys#)
            turned_shape# = Concat<axis = 0>(leading#, last, length#)
            turned# = Reshape(keys#, turned_shape#)
            products# = MatMul(q#, turned#)"""
    },
    "cache read elsewhere": {
        "end": f"""
            mean = ReduceMean<keepdims = 0>(present_value0)
            shifted = Add(x{LAYERS}, mean)
            logits = MatMul(shifted, head)"""
    },
    "bias from the keys": {
        "hide": """
            sizes# = ReduceMax(keys#, at3)
            row# = Transpose<perm = [0, 1, 3, 2]>(sizes#)
            bias# = Add(bias, row#)
            scores# = Add(products#, bias#)"""
    },
    "noise shaped like a cache": {
        "end": f"""
            noise = RandomUniformLike<low = 1.0, high = 1.0>(present_value0)
            total_noise = ReduceSum<keepdims = 0>(noise)
            shifted = Add(x{LAYERS}, total_noise)
            logits = MatMul(shifted, head)"""
    },
    "weights returned": {"more_outputs": ", float[b, h, s, t] weights0"},
    "one bias for all keys": {"bias": "numbers = Cast<to = 1>(rows) bias = Cos(numbers)"},
    "one bias for all keys from the sixth on": {
        "bias": """
            is_short = LessOrEqual(total, five)
            width = Where(is_short, total, one)
            widths = Unsqueeze(width, at0)
            numbers = Cast<to = 1>(distances)
            waves = Cos(numbers)
            bias = Slice(waves, at0, widths, at1)"""
    },
}
