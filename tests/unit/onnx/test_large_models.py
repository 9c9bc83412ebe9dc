"""Models whose weights pass 2 GB, where protobuf's own library stops. Their zeros are holes in the file."""

import os

import numpy as np
import pytest
from onnx import TensorProto
from onnx_files import constant, make_model, node, tensor_info

from interfaces import every_interface, python

ROWS, COLUMNS = 2**19 + 100, 1024
BYTES = 4 * ROWS * COLUMNS
LAST_ROW = np.arange(COLUMNS, dtype=np.float32)


def field_head(number, length):
    """What comes before the bytes of a protobuf field. The length is spelled in five bytes."""
    return bytes([number << 3 | 2, *(length >> 7 * i & 127 | 128 for i in range(4)), length >> 28])


def save(folder, model, external):
    """Adds the initializer `w`, of which only the last row is not zero."""
    path = folder / "large.onnx"
    table = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[ROWS, COLUMNS])
    head = b""
    if external:
        table.data_location = TensorProto.EXTERNAL
        table.external_data.add(key="location", value="large.data")
        model.graph.initializer.append(table)
        path.write_bytes(model.SerializeToString())
    else:
        graph = model.graph.SerializeToString()
        model.ClearField("graph")
        head = table.SerializeToString() + field_head(9, BYTES)
        head = graph + field_head(5, len(head) + BYTES) + head
        head = field_head(7, len(head) + BYTES) + head
        # Folding would copy weights that are not aligned.
        model.doc_string = ""
        model.doc_string = " " * (-(model.ByteSize() + len(head)) % 4)
        head = model.SerializeToString() + head
    with (folder / "large.data" if external else path).open("wb") as file:
        file.write(head)
        file.seek(BYTES - LAST_ROW.nbytes, os.SEEK_CUR)
        file.write(LAST_ROW.tobytes())
    return path


@every_interface
@pytest.mark.parametrize("external", [False, True])
def test_the_far_end_of_a_large_weight_is_read(interface, external, tmp_path):
    """The row is picked at load, so the others are never touched."""
    nodes = [node("Gather", ["w", "last"], ["row"]), node("Add", ["x", "row"], ["y"])]
    path = save(tmp_path, make_model(nodes, initializers=[constant("last", ROWS - 1, np.int64)]), external)
    np.testing.assert_array_equal(interface(path)({"x": LAST_ROW}), 2 * LAST_ROW)


def test_a_large_weight_is_held_whole(tmp_path):
    model = make_model([node("Gather", ["w", "ids"], ["y"])], [tensor_info("ids", [2], TensorProto.INT64)])
    path = save(tmp_path, model, external=False)
    run = python(path)
    os.truncate(path, 0)
    np.testing.assert_array_equal(run({"ids": [ROWS - 1, 7]}), [LAST_ROW, 0 * LAST_ROW])
