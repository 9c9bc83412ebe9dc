"""Small files of each kind that the command line reads by itself."""

import io
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper

LABELS = Path(__file__).resolve().parents[1] / "examples/digits/labels.txt"


def file_seeds() -> dict[str, bytes]:
    files: dict[str, io.BytesIO] = {}

    def new(name: str) -> io.BytesIO:
        return files.setdefault(name, io.BytesIO())

    for index, code in enumerate(["f2", "f4", "f8", "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]):
        array = np.arange(6).reshape(1, 2, 3).astype(code)
        stored = np.asfortranarray(array.astype(f">{code}")) if index % 2 else array
        np.lib.format.write_array(new(f"{code}.npy"), stored, version=(index % 3 + 1, 0))
        new(f"{code}-raw.pb").write(numpy_helper.from_array(array, "x").SerializeToString())
        listed = helper.make_tensor("x", helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array)
        new(f"{code}-listed.pb").write(listed.SerializeToString())
    np.savez(new("stored.npz"), x=np.ones(2), y=np.zeros((0, 3)))
    np.savez_compressed(new("compressed.npz"), x=np.ones(20))
    new("config.json").write(b'{"id2label": {"0": "no", "1": "yes"}, "problem_type": null}')
    new("labels.txt").write(b"\xef\xbb\xbf" + LABELS.read_bytes().replace(b"\n", b"\r\n"))
    new("shape.txt").write(b"1x3x224x224")
    return {name: file.getvalue() for name, file in files.items()}
