"""Makes the quantised networks from the float32 exports, with onnxruntime's own tools."""

import tempfile
from pathlib import Path

from onnxruntime import quantization

from bench.networks import Arrays, Network

CALIBRATION_SEEDS = range(1, 5)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, network: Network) -> None:
        self._inputs = (network.inputs(seed=seed) for seed in CALIBRATION_SEEDS)

    def get_next(self) -> Arrays | None:
        return next(self._inputs, None)


def quantize(network: Network, source: Path, target: Path) -> None:
    """Text encoders are quantised dynamically, and image networks statically, as that tool's manual advises.

    Activations are uint8 and weights int8, the pair for which onnxruntime has its fastest kernels. The
    weights of an image network have a scale for each filter, so every filter fills all 8 bits.
    """
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        prepared, partial = Path(folder, "prepared.onnx"), Path(folder, "partial.onnx")
        if network.reads_text:
            quantization.quantize_dynamic(source, partial, weight_type=quantization.QuantType.QInt8)
        else:
            quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
            quantization.quantize_static(
                prepared,
                partial,
                Samples(network),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )
        partial.replace(target)


def quantize_to_4_bits(source: Path, target: Path) -> None:
    """Blocks of 32 weights, and activations that may be rounded to int8, as in the language models."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer  # Slow to import.

    quantizer = MatMulNBitsQuantizer(str(source), block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(".partial")
    partial.write_bytes(quantizer.model.model.SerializeToString())
    partial.replace(target)
