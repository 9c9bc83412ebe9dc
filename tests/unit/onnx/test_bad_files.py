"""A file that is not a model is named, with what it is instead."""

import gzip
import io
import os
import pickle
import random
import re
import struct
import threading
import zipfile

import numpy as np
import pytest
from onnx_files import constant, make_model, node

import plait

MODEL = make_model(
    [node("LeakyRelu", ["x"], ["a"], alpha=0.5), node("Add", ["a", "w"], ["y"])],
    initializers=[constant("w", [1, 2])],
)
GOOD = MODEL.SerializeToString()


def zip_archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("model/data.pkl", b"weights")
    return buffer.getvalue()


OTHER_FILES = {
    "empty": b"",
    "truncated": GOOD[: len(GOOD) // 2],
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "HTML": b"\n  <!DOCTYPE html><html><body>Not found</body></html>",
    "JSON": b'{"error": "Entry not found"}',
    "zip": zip_archive(),
    "gzip": gzip.compress(GOOD, mtime=0),
    "pickle": pickle.dumps({"weight": 1}, protocol=2),
    "safetensors": struct.pack("<Q", 8) + b"{}      ",
    "TensorFlow Lite": b"\x1c\0\0\0TFL3" + bytes(20),
    "PNG": b"\x89PNG\r\n\x1a\n",
    "zeros": bytes(100),
    "text, which starts 'Entry not found'": b"Entry not found\n",
    "not an ONNX model": "Des notes sur un modèle.\n".encode(),
}


@pytest.mark.parametrize("kind", OTHER_FILES)
def test_says_what_the_file_is(tmp_path, kind):
    path = tmp_path / "net.onnx"
    path.write_bytes(OTHER_FILES[kind])
    with pytest.raises(plait.ModelError, match=f"{re.escape(str(path))}: .*{kind}"):
        plait.load(path)
    with pytest.raises(plait.ModelError, match=kind):
        plait.load(OTHER_FILES[kind])


def test_says_that_the_file_is_missing(tmp_path):
    with pytest.raises(plait.ModelError, match=r"net\.onnx: no such file"):
        plait.load(tmp_path / "net.onnx")


def test_says_that_the_path_is_a_folder(tmp_path):
    with pytest.raises(plait.ModelError, match="is a folder"):
        plait.load(tmp_path)


def test_a_cut_anywhere_before_the_opset_is_called_truncation():
    last_import = MODEL.opset_import[-1].ByteSize() + 2
    for length in range(1, len(GOOD) - last_import):
        with pytest.raises(plait.ModelError, match="truncated"):
            plait.load(GOOD[:length])


def test_damaged_bytes_give_a_model_or_a_typed_error():
    generator = random.Random(0)
    refused = 0
    for _ in range(3000):
        damaged = bytearray(GOOD)
        for _ in range(generator.randint(1, 3)):
            damaged[generator.randrange(len(damaged))] = generator.randrange(256)
        try:
            plait.load(bytes(damaged))
        except plait.Error:
            refused += 1
    assert 1000 < refused < 3000


def test_a_path_may_have_spaces_and_other_alphabets(tmp_path):
    path = tmp_path / "mon modèle 模型.onnx"
    path.write_bytes(GOOD)
    assert plait.load(path).run({"x": np.float32([-2, 2])})["y"].tolist() == [0, 4]


def test_a_model_may_come_through_a_pipe(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    writer = threading.Thread(target=path.write_bytes, args=[GOOD], daemon=True)
    writer.start()
    assert plait.load(path).run({"x": np.float32([-2, 2])})["y"].tolist() == [0, 4]
    writer.join()
