"""Builds the language models from the hub's weights. It needs torch: `make bench-text-models ARGS=NAME`."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
from huggingface_hub import constants, hf_hub_download
from safetensors.torch import load_file

from bench.networks import add_folder_option
from bench.text.models import GGUF, REPOSITORIES, all_names


def build_onnx(repository: str, precision: str, target: Path) -> None:
    command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", repository, "-o", str(target)]
    options = [
        "-p",
        precision,
        "-e",
        "cpu",
        "-c",
        constants.HF_HUB_CACHE,
        "--extra_options",
        "hf_token=false",
    ]
    subprocess.run([*command, *options], check=True)


def add_tokenizer(writer: gguf.GGUFWriter, repository: str) -> None:
    """SmolLM2's byte-level BPE and its chat template, which llama.cpp's server needs."""
    path = Path(hf_hub_download(repository, "tokenizer.json"))
    for name in ("config.json", "tokenizer_config.json"):
        hf_hub_download(repository, name)
    tokenizer = json.loads(path.read_bytes())
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens]
    )
    gguf.SpecialVocab(path.parent, load_merges=True).add_to_gguf(writer)


def build_gguf(repository: str, target: Path) -> None:
    """Every matrix is Q4_0, the tied table too, as in the ONNX file."""
    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_bytes())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    add_tokenizer(writer, repository)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(repository, "model.safetensors")).items():
        weights, kind = tensor.float().numpy(), gguf.GGMLQuantizationType.F32
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring channels, and transformers the two halves of a head.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        if weights.ndim == 2:
            kind = gguf.GGMLQuantizationType.Q4_0
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=all_names())
    add_folder_option(parser)
    options = parser.parse_args()
    options.models.mkdir(parents=True, exist_ok=True)
    for name in options.names:
        if (options.models / name).exists():
            continue
        model, _, form = name.rpartition("-")
        with tempfile.TemporaryDirectory(dir=options.models) as folder:
            partial = Path(folder, name)
            if form == GGUF:
                build_gguf(REPOSITORIES[model], partial)
            else:
                build_onnx(REPOSITORIES[model], form, partial)
            partial.rename(options.models / name)


if __name__ == "__main__":
    main()
