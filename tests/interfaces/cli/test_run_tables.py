"""plait run on CSV files as people save them, and the tables that it writes."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from graphs import encode, identity

NAMED = encode("(float[n, 1] size, string[n, 1] city) => (y, z) { y = Identity(size) z = Identity(city) }")
MATRIX = identity("float[n, 2]")
CLEAN = 'size,city\n1.5,Malmö\n,"a, ""b"""\n'


def table(plait, model, content, *flags, status=0):
    Path("rows.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    result = plait("run", plait.model(model), "--input", "rows.csv", *flags, status=status)
    return list(csv.reader(io.StringIO(result.stdout))) if status == 0 else result.stderr


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        "Sales,\n\n" + CLEAN + "\n,\n,\n",
        'sep=;\nsize;city\n1,5;Malmö\nNA;"a, ""b"""\n',
        'size\tcity\n1.5\tMalmö\nnan\ta, "b"\n',
        ',City ,note, SIZE\n0,Malmö,"two\nlines",+15e-1,\n1,"a, ""b""",5" disk,#N/A\n',
    ],
)
def test_columns_feed_the_inputs_of_their_names(plait, content):
    assert table(plait, NAMED, content) == [["y", "z"], ["1.5", "Malmö"], ["", 'a, "b"']]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("a,b\n1,2\n3,0.1\n", []),
        ("1,2\n3,0.1\n", []),
        (",a,b\n7,1,2\n8,3,0.1\n", []),
        ("Title;\na;b\n1;2\n3;0,1\n", []),
        ("b,label,a\n2,x,1\n0.1,y,3\n", ["--columns", "a,b"]),
    ],
)
def test_a_matrix_takes_all_the_columns_or_those_that_are_listed(plait, content, flags):
    assert table(plait, MATRIX, content, *flags) == [["y_0", "y_1"], ["1", "2"], ["3", "0.1"]]


def test_a_model_for_one_row_runs_on_each(plait):
    assert table(plait, identity("int64[1, 1]"), f"id\n{2**62 + 1}\n-2\n") == [
        ["y"],
        [str(2**62 + 1)],
        ["-2"],
    ]


@pytest.mark.parametrize(
    ("model", "content", "message"),
    [
        (NAMED, "size,town\n1,a\n", "no column named 'city'"),
        (NAMED, "size,city,size\n1,a,2\n", "several columns named 'size'"),
        (NAMED, "size,city\n1,a\n\n2\n", "row 4 has 1 fields; expected 2"),
        (NAMED, "size,city\r\n1,a\r\n2 kg,b\r\n", "row 3, column 1: '2 kg' is not a number"),
        (NAMED, 'size,city\n"1,5",a\n', "'1,5' is not a number"),
        (NAMED, "size;city\n1,5;a\n1.234;b\n", "'1.234' is not a number with a decimal comma"),
        (NAMED, "size\tcity\n1,234\ta\n", "could mark decimals or thousands"),
        (NAMED, 'size,city\n1,"a\n2,b\n', "row 2 opens a quote that never closes"),
        (NAMED, "size,city\n", "no rows of values"),
        (NAMED, CLEAN.encode("utf-16"), 'save it as "CSV UTF-8"'),
        (NAMED, CLEAN.encode("latin-1"), "input 'city': string 0 is not valid UTF-8"),
        (MATRIX, "a,b,label\n1,2,3\n", "takes 2 columns.*--columns"),
        (MATRIX, "0,1\n1,2\n", "could be a header or values"),
        (identity("int64[n, 2]"), "a,b\n1,\n", "row 2, column 2: '' is not an integer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_or_a_doubt_is_named(plait, model, content, message):
    assert re.search(message, table(plait, model, content, status=1))


def test_text_stays_text_in_a_spreadsheet(plait):
    rows = table(plait, NAMED, "size,city\n-1,=1+1\n-inf,@x\n1,-a\n")
    assert rows[1:] == [["-1", "'=1+1"], ["'-inf", "'@x"], ["1", "'-a"]]


def test_a_map_has_a_column_for_each_key_and_the_file_is_replaced_only_by_a_whole_one(plait):
    node = helper.make_node("ZipMap", ["x"], ["p"], domain="ai.onnx.ml", classlabels_strings=["né", "yes"])
    declared = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 2])
    graph = helper.make_graph([node], "zip", [declared], [helper.make_empty_tensor_value_info("p")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("ai.onnx.ml", 1)]).SerializeToString()
    table(plait, model, "a,b\n0.25,0.75\n", "--output", "out.csv")
    table(plait, model, "a,b\n0.25,oops\n", "--output", "out.csv", status=1)
    assert Path("out.csv").read_text("utf-8-sig") == '"p_né","p_yes"\n0.25,0.75\n'
    assert sorted(path.name for path in Path().iterdir()) == ["net.onnx", "out.csv", "rows.csv"]


def test_strings_are_read_from_and_saved_to_arrays(plait):
    words = np.array([["é", "😀 long"], ["", "b"]])
    np.save("x.npy", np.asfortranarray(words))
    Path("x.pb").write_bytes(numpy_helper.from_array(words.astype(object)).SerializeToString())
    for given in ("x.npy", "x.pb"):
        plait("run", plait.model(identity("string[2, 2]")), "--input", given, "--output", "out.npz")
        np.testing.assert_array_equal(np.load("out.npz")["y"], words, strict=True)
