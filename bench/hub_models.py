"""The group `hubs`: trained models as people download them, each at one size and against onnxruntime."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL.Image import Image

from bench import loops, samples
from bench.networks import NETWORKS, Arrays, make
from bench.reference import INT8_TOLERANCE, TOLERANCE
from bench.trained_inputs import TRAINED_INPUTS

# The forms that the hub has; the others are derived.
MINILM_FILES = {"float32": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}


@dataclass(frozen=True)
class HubModel:
    name: str
    obtain: Callable[[Path], Path]  # Given the folder of exports, finds or makes the file.
    inputs: Callable[[], Arrays]
    loop: loops.Loop | None = None  # What counts as one run, if that is not one call.
    tolerance: float = TOLERANCE
    most_rounds: int | None = None  # For one whose runs are so long that a few turns are steady.
    broken_optimizers: tuple[str, ...] = ()  # Those of onnxruntime with which it cannot load the model.
    state_loop: loops.StateLoop | None = None  # How plait does the work of `loop`, if it uses a State.


def _packaged(name: str, inputs: Callable[[], Arrays], loop: loops.Loop | None = None) -> HubModel:
    return HubModel(name, lambda _: samples.packaged(name), inputs, loop)


def _minilm(variant: str, tolerance: float = TOLERANCE, broken_optimizers: tuple[str, ...] = ()) -> HubModel:
    def obtain(folder: Path) -> Path:
        # These are slow to import, and most runs need neither.
        from huggingface_hub import hf_hub_download

        from bench import minilm_variants

        if variant in MINILM_FILES:
            return Path(hf_hub_download(minilm_variants.REPOSITORY, MINILM_FILES[variant]))
        return minilm_variants.derive(variant, folder)

    return HubModel(
        f"minilm_{variant}",
        obtain,
        NETWORKS["minilm"].inputs,
        tolerance=tolerance,
        broken_optimizers=broken_optimizers,
    )


def _minilm_int4(folder: Path) -> Path:
    path = folder / "minilm_int4.onnx"
    if not path.exists():
        from bench import minilm_variants, quantize

        quantize.quantize_to_4_bits(minilm_variants.original(), path)
    return path


def _distilgpt2(folder: Path) -> Path:
    path = folder / "distilgpt2.onnx"
    if not path.exists():
        make("distilgpt2", f"DISTILGPT2={path.resolve()}")
    return path


def _prompt() -> Arrays:
    tokens = np.array([[464, 2106, 286, 262, 1748, 6140, 351]])  # "The history of the city begins with"
    empty = np.zeros((1, 12, 0, 64), dtype=np.float32)
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "position_ids": np.arange(tokens.size)[np.newaxis],
    } | {f"past_key_values.{layer}.{part}": empty for layer in range(6) for part in ("key", "value")}


def _with_past(name: str, inputs: Callable[[], Arrays]) -> HubModel:
    def obtain(folder: Path) -> Path:
        path = folder / f"{name}_with_past.onnx"
        if not path.exists():
            make("bench-decoder", f"ARGS={name} {shlex.quote(str(path.resolve()))}")
        return path

    return HubModel(
        f"{name}_state", obtain, inputs, loops.decode, most_rounds=3, state_loop=loops.decode_with_state
    )


def _exported(name: str) -> HubModel:
    def obtain(folder: Path) -> Path:
        path = folder / f"{name}.onnx"
        if not path.exists():
            make("bench-trained", f"ARGS={name} {shlex.quote(str(path.resolve()))}")
        return path

    return HubModel(name, obtain, TRAINED_INPUTS[name], most_rounds=5)


def _piper(_: Path) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(
        hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    )


def _kokoro(folder: Path) -> Path:
    """Kokoro takes the phases of frequencies that are nearly 0, so even two settings of onnxruntime disagree.

    In this copy the weights of those phases are 0. It does the same work, and its result can be checked.
    """
    path = folder / "kokoro.onnx"
    if not path.exists():
        import onnx
        from huggingface_hub import hf_hub_download

        model = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
        names = {
            node.input[1]
            for node in model.graph.node
            if node.op_type == "Conv" and "noise_convs" in node.name
        }
        for tensor in (tensor for tensor in model.graph.initializer if tensor.name in names):
            weights = onnx.numpy_helper.to_array(tensor).copy()
            weights[:, weights.shape[1] // 2 :] = 0
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights, tensor.name))
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(model, path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
    return path


def _decoder_start(tokens: list[int], layers: int, heads: int, encoded: int) -> Arrays:
    """Seeded noise stands for the keys and values of so many positions of the encoder."""
    generator = np.random.default_rng(0)
    return {"input_ids": np.array([tokens])} | {
        f"past_key_values.{layer}.{side}.{part}": generator.standard_normal(
            (1, heads, length, 64), np.float32
        )
        for layer in range(layers)
        for side, length in (("decoder", 0), ("encoder", encoded))
        for part in ("key", "value")
    }


def _whisper_start() -> Arrays:
    # Transcribe English without timestamps, from 30 seconds of sound.
    return _decoder_start([50258, 50259, 50359, 50363], layers=4, heads=6, encoded=1500)


def _t5_start() -> Arrays:
    mask = np.ones((1, 64), dtype=np.int64)
    return _decoder_start([0], layers=6, heads=8, encoded=mask.size) | {"encoder_attention_mask": mask}


def _ocr(image: Callable[[], Image], width: int, height: int) -> Arrays:
    return {"x": samples.ocr_input([image()], width, height)}


def _speech_stream() -> Arrays:
    return {
        "input": samples.speech_frames(samples.speech())[:, np.newaxis],
        "state": np.zeros((2, 1, 128), dtype=np.float32),
        "sr": np.array(samples.SPEECH_RATE),
    }


def _speech_at_once() -> Arrays:
    state = np.zeros((1, 1, 128), dtype=np.float32)
    return {"input": samples.speech_frames(samples.speech()), "h": state, "c": state}


HUB_MODELS = {
    model.name: model
    for model in (
        _packaged("ocr_detector", partial(_ocr, samples.page, 768, 384)),
        _packaged("ocr_classifier", partial(_ocr, samples.heading, 192, 48)),
        _packaged("ocr_recogniser", partial(_ocr, samples.heading, 320, 48)),
        _packaged("silero_vad", _speech_stream, loops.stream_speech),
        _packaged("silero_vad_lstm", _speech_at_once),
        _minilm("float32"),
        _minilm("optimized"),
        # onnxruntime rounds to float16 between some nodes, and plait does not.
        _minilm("float16", tolerance=1e-2, broken_optimizers=("SimplifiedLayerNormFusion",)),
        _minilm("int8", tolerance=INT8_TOLERANCE),
        HubModel("minilm_int4", _minilm_int4, NETWORKS["minilm"].inputs, tolerance=INT8_TOLERANCE),
        HubModel("distilgpt2", _distilgpt2, _prompt, loops.decode, most_rounds=3),
        HubModel(
            "distilgpt2_state",
            _distilgpt2,
            _prompt,
            loops.decode,
            most_rounds=3,
            state_loop=loops.decode_with_state,
        ),
        _with_past("whisper_tiny", _whisper_start),
        _with_past("t5_small", _t5_start),
        *map(_exported, ("whisper_encoder", "wav2vec2", "detr", "t5_small")),
        # Sound is a sum of waves, and a rounding error in their frequencies grows along it.
        HubModel("piper", _piper, TRAINED_INPUTS["piper"], tolerance=1e-3, most_rounds=5),
        HubModel("kokoro", _kokoro, TRAINED_INPUTS["kokoro"], tolerance=1e-2, most_rounds=5),
    )
}
