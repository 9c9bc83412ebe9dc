"""Models with bodies, functions, containers as inputs, and each encoding of a tensor."""

from collections.abc import Iterator

import onnx
from onnx import helper, parser

# In ONNX's text format, each with its opset.
TEXTS = [
    (21, """branch (bool c, float[N, 3] x) => (y) <float[3] w = {1, 2, 3}> {
        y = If(c) <then_branch = yes () => (a) { a = Mul(x, w) },
                   else_branch = no () => (b) { b = Concat<axis = 0>(x, x) }> }"""),
    (21, """constant_branch (float[2, 3] x) => (y) <int64 six = {6}> {
        n = Size(x)
        c = Equal(n, six)
        y = If(c) <then_branch = yes () => (a) { a = Relu(x) }, else_branch = no () => (x) {}> }"""),
    (21, """loop (float[N, 3] x) => (y, all) <int64 n = {3}, bool go = {1}> {
        y, all = Loop(n, go, x) <body = body (int64 i, bool c, float[] v) => (c, next, item) {
            next = Concat<axis = 0>(v, x)
            item = Add(x, x) }> }"""),
    (21, """nested (float[2] x) => (y) <int64 n = {2}, bool go = {1}> {
        empty = SequenceEmpty()
        y = Loop(n, "", empty) <body = outer (int64[1] i, bool c, s) => (c, more) {
            v = Loop("", go, x) <body = inner (int64 j, bool d, u) => (again, next) {
                again = Less(j, n)
                next = If(again) <then_branch = yes () => (a) { a = Neg(u) },
                                  else_branch = no () => (u) {}> }>
            more = SequenceInsert(s, v) }> }"""),
    (21, """scan (float[3] first, float[N, 3] x) => (last, all) {
        last, all = Scan(first, x) <num_scan_inputs = 1, scan_input_axes = [0], scan_input_directions = [1],
            scan_output_axes = [1], scan_output_directions = [0],
            body = body (s, row) => (next, item) { next = Add(s, row) item = Relu(next) }> }"""),
    (8, """batched_scan (float[2, 3] first, float[2, 4, 3] x) => (last, all) <int64[2] lengths = {4, 1}> {
        last, all = Scan(lengths, first, x) <num_scan_inputs = 1, directions = [0],
            body = body (s, row) => (next, item) { next = Add(s, row) item = Relu(next) }> }"""),
    (21, """map (seq(float[N]) items, optional(float[2]) extra) => (y, has) {
        has = OptionalHasElement(extra)
        x = OptionalGetElement(extra)
        y = SequenceMap(items, x) <body = body (item, other) => (both) {
            both = Concat<axis = 0>(item, other) }> }"""),
    (21, """functions (float[2, 3] x, bool c) => (y, z) { y, z = local.Outer<along = 1>(x, c) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Outer <along> (a, c) => (b, a) {
            b = If(c) <then_branch = yes () => (p) { p = local.Inner<along: int = @along>(a) },
                       else_branch = no () => (q) { q = local.Inner(a) }> }
        <domain: "local", opset_import: ["": 21]>
        Inner <along: int = 0> (a) => (b) { b = Softmax<axis: int = @along>(a) }"""),
    (21, """listed (double[2] d) => (y) <double[2] d = {1, 2}, uint64[2] u = {1, 2}, int8[2] b = {1, -2}> {
        p = Cast<to = 11>(u)
        q = Cast<to = 11>(b)
        y = Sum(d, p, q) }"""),
    (21, """external (float[2] x) => (y)
        <float[2] w = ["location": "labels.txt", "offset": "4", "length": "8"]> {
        y = Add(x, w) }"""),
]  # fmt: skip


def parse(opset: int, text: str) -> onnx.ModelProto:
    return parser.parse_model(
        f'<ir_version: 10, model_version: 0, opset_import: ["": {opset}, "local": 1]> {text}'
    )


def graph_seeds() -> Iterator[onnx.ModelProto]:
    for opset, text in TEXTS:
        yield parse(opset, text)
    for shape, indices in [([2], [1, 4]), ([2, 2], [0, 1, 1, 2])]:
        model = parse(21, "sparse (float[2, 3] x) => (y) { y = Add(x, w) }")
        values = helper.make_tensor("w", onnx.TensorProto.FLOAT, [2], [1, 2])
        places = helper.make_tensor("", onnx.TensorProto.INT64, shape, indices)
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
        helper.set_model_props(model, {"key": "value"})
        yield model
