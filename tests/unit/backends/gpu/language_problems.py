"""Seeded random problems for the kernels of language models, and for weights in 16 bits or fewer."""

import numpy as np
from onnx import TensorProto, helper

from random_net import MICROSOFT, with_epilogue

HALVES = [helper.tensor_dtype_to_np_dtype(each) for each in (TensorProto.FLOAT16, TensorProto.BFLOAT16)]


def narrow_dense(net):
    rows, depth, columns, flip = net.size(), net.size(), net.size(), net.pick(1, -1)
    weights = net.array([depth, columns][::flip]).astype(net.pick(*HALVES))
    weights.flat[0] = 1e-7  # A denormal float16.
    widened = net.op("Cast", weights, to=TensorProto.FLOAT)
    return with_epilogue(net, net.op("Gemm", net.operand([rows, depth]), widened, transB=int(flip < 0)))


def narrow_convolution(net):
    """Its filters are many enough to be stored in 16 bits."""
    groups, channels = net.pick(1, 2), net.between(105, 109)
    filters = net.array([18, channels, 3, 3]).astype(net.pick(*HALVES)).astype(np.float32)
    image = net.operand([1, groups * channels, 2, net.between(1, 3)])
    return net.op("Conv", image, filters, group=groups, pads=[1] * 4)


def levels(net, rows, count, bits):
    return net.numbers.integers(0, 256, [*rows, -(-count * bits // 8)], np.uint8)


def block_product(net):
    bits, block, depth, columns = net.pick(2, 4, 4, 8), net.pick(16, 32, 128), net.size(), net.size()
    blocks = -(-depth // block)
    zeros = net.pick("", levels(net, [columns], blocks, bits), net.array([columns, blocks]))
    inputs = [
        net.operand([*net.pick([], [net.size()], [2, 3]), depth]),
        levels(net, [columns, blocks], block, bits),
        net.array([columns, blocks]) / 2**bits,
        zeros,
        "",
        net.pick("", net.array([columns])),
    ]
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return with_epilogue(net, net.op("MatMulNBits", *inputs, domain=MICROSOFT, **sizes))


def block_lookup(net):
    bits, block, rows = net.pick(2, 4, 8), net.pick(16, 32), [net.size(), *net.pick([], [2])]
    width = net.size() * 8 // bits
    blocks = -(-width // block)
    picks = net.numbers.integers(-rows[0], rows[0], net.pick([], [5], [2, 3])).astype(
        net.pick(np.int32, np.int64)
    )
    inputs = [levels(net, rows, width, bits), net.viewed(picks), net.array([*rows, blocks])]
    inputs += net.pick([], [levels(net, rows, blocks, bits)])
    return net.op(
        "GatherBlockQuantized", *inputs, domain=MICROSOFT, bits=bits, block_size=block, quantize_axis=-1
    )


def rotation_by_positions(net):
    batch, heads, steps, pairs = net.between(1, 2), net.between(1, 3), net.size(), net.between(1, 9)
    x = net.operand([batch, heads, steps, 2 * pairs + net.pick(0, 4)])
    positions = net.pick(np.int64([net.between(0, 5)]), net.numbers.integers(0, steps + 5, [batch, steps]))
    tables = [net.weights([steps + 5, pairs]) for _ in range(2)]
    form = {"interleaved": net.pick(0, 1), "rotary_embedding_dim": 2 * pairs, "num_heads": heads}
    return net.op("RotaryEmbedding", x, net.viewed(positions), *tables, domain=MICROSOFT, **form)


def cached_attention(net):
    """The result and both presents, end to end. Samples differ in length, and may pass a block."""
    net.declares_sizes = True
    batch, shared, size = net.pick(1, 2, 2, 17), net.between(1, 2), net.pick(2, 16, 2 * net.size())
    heads, steps = shared * net.between(1, 3), net.pick(1, net.between(1, 9))
    past = net.pick(0, net.size(), net.size() + 100) if batch < 17 else 2
    form = {"num_heads": heads, "kv_num_heads": shared, "softcap": net.pick(0.0, 2.0)}
    total = past + steps
    if net.one_in(2):
        form["local_window_size"] = window = net.size()
        if past >= window and net.one_in(2):
            form["sliding_window_cache"], total = 1, total + net.between(0, 2 * past)
    lasts = net.numbers.integers(-1 if past == 0 else steps - 1, total, batch).astype(np.int32)
    inputs = [net.operand([batch, steps, count * size]) for count in (heads, shared, shared)]
    inputs += [net.operand([batch, shared, past, size]) for _ in range(2)]
    inputs += [net.input(lasts), np.int32(total)]
    form["do_rotary"] = net.pick(0, 1)
    inputs += [net.array([total, size // 2]) if form["do_rotary"] else "" for _ in range(2)]
    bias = net.operand([net.pick(1, batch), net.pick(1, heads), steps, total]) if net.one_in(3) else ""
    inputs += ["", bias, net.array([heads]) if net.one_in(3) else ""]
    names = [
        net.op("GroupQueryAttention", *inputs, domain=MICROSOFT, **form),
        "present_keys",
        "present_values",
    ]
    net.nodes[-1].output.extend(names[1:])
    return net.op("Concat", *(net.op("Reshape", name, [-1]) for name in names), axis=0)
