"""The tiny language models, copies of them to alter, and a model that says what it is told to."""

import json
import shutil

import numpy as np
import onnx
from onnx import numpy_helper
from tokenizers import Tokenizer

from graphs import ROOT

MODELS = ROOT / "tests" / "models" / "language"
SHAPES = ("llama", "qwen", "gemma", "phi")
FILES = ("fp32/model.onnx", "int4/model.onnx", "onnx/model.onnx")
VOCABULARY_SIZE, CONTEXT, WINDOW = 320, 256, 8
END = 6  # <|end|>


def user(text):
    return [{"role": "user", "content": text}]


def copy(folder, shape="llama", graphs="int4", into="."):
    """A folder with the shape's tokenizer and configuration, and the files of one of its graphs."""
    shutil.copytree(
        MODELS / shape, folder, ignore=shutil.ignore_patterns("int4", "fp32", "onnx"), dirs_exist_ok=True
    )
    if graphs:
        shutil.copytree(MODELS / shape / graphs, folder / into, dirs_exist_ok=True)
    return folder


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def tokenizer(shape):
    return Tokenizer.from_file(MODELS / shape / "tokenizer.json").compile()


def spell(shape, text):
    """The ids of a text that follows other text."""
    encode = tokenizer(shape).encode
    before, both = (encode(each, add_special_tokens=False).ids for each in ("\n", f"\n{text}"))
    return both[len(before) :]


def scripted(folder, shape, script, prompt_tokens):
    """A folder whose model follows a prompt of that length with the ids of `script`, over and over."""
    table = np.eye(VOCABULARY_SIZE, dtype=np.float32)[np.roll(script, prompt_tokens - 1)]
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18]>
        scripted (int64[b, s] input_ids, int64[b, t] attention_mask, int64[b, s] position_ids,
                  float[b, 1, p, 1] past_key)
            => (float[b, s, {VOCABULARY_SIZE}] logits, float[b, 1, t, 1] present_key)
        <int64 length = {{{len(script)}}}, int64[2] axes = {{1, 3}}> {{
            row = Mod(position_ids, length)
            logits = Gather(table, row)
            numbers = Cast<to = 1>(input_ids)
            keys = Unsqueeze(numbers, axes)
            present_key = Concat<axis = 2>(past_key, keys)
        }}""")
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    onnx.save(model, copy(folder, shape, graphs=None) / "model.onnx")
    edit(folder / "config.json", max_position_embeddings=2**20)
    return folder
