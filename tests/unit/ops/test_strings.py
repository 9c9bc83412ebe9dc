"""Tensors of strings: moved, compared, converted and taken apart."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from peer import Case
from single_node import check, check_refused, floats, ints, run_graph

import plait


def texts(*values):
    return np.array(values, object)


GRID = texts(["a", "", "né"], ["a long string, which no small buffer holds", "\0", "😀"])


def test_the_operators_that_move_elements_move_strings():
    check("Identity", [GRID], GRID)
    check("Reshape", [GRID, ints(3, 2)], GRID.reshape(3, 2))
    check("Transpose", [GRID], GRID.T)
    check("Concat", [GRID, GRID[:, :1]], np.hstack([GRID, GRID[:, :1]]), axis=1)
    check("Split", [GRID, ints(1, 2)], GRID[:, :1], GRID[:, 1:], axis=1)
    check("Gather", [GRID, ints(2, 0)], GRID[:, [2, 0]], axis=1)
    check("Slice", [GRID, ints(-1), ints(-9), ints(1), ints(-2)], GRID[:, ::-2])
    check("Tile", [GRID, ints(2, 1)], np.tile(GRID, (2, 1)))
    check("Expand", [GRID[:1], ints(2, 1)], GRID[[0, 0]])
    check("Pad", [GRID[0], ints(1, 0)], texts("", *GRID[0]))
    check(
        "Where",
        [np.array([True, False, True]), GRID, GRID[::-1]],
        np.where([True, False, True], GRID, GRID[::-1]),
    )
    check("Compress", [GRID, np.array([False, True, True])], GRID[:, 1:], axis=1)
    check("ScatterElements", [GRID[0], ints(1), texts("new")], texts("a", "new", "né"))
    check("Shape", [GRID], ints(2, 3))
    check("Equal", [GRID, GRID[0]], np.equal(GRID, GRID[0]))


def test_arithmetic_on_strings_is_unsupported():
    check_refused("Add", [GRID, GRID], "string", errors=plait.UnsupportedError)


def test_a_loop_keeps_the_text_that_each_iteration_makes():
    step = helper.make_graph(
        [helper.make_node("StringConcat", ["text", "x"], ["longer"])],
        "step",
        [helper.make_empty_tensor_value_info(name) for name in ("i", "go", "text")],
        [helper.make_empty_tensor_value_info(name) for name in ("go", "longer", "longer")],
    )
    loop = helper.make_node("Loop", ["count", "", "x"], ["last", "all"], body=step)
    last, stacked = run_graph([loop], {"x": texts("ab", "é")}, {"count": np.int64(40)}, ["last", "all"])
    assert stacked.tolist() == [["ab" * count, "é" * count] for count in range(2, 42)]
    assert last.tolist() == stacked[-1].tolist()


def test_numbers_become_text_and_text_becomes_numbers():
    Case(
        "Cast", [floats(0.1, 1e20, -3, np.nan, np.inf, -np.inf)], to=TensorProto.STRING
    ).check_against_onnxruntime()
    check("Cast", [ints(-(2**63), 7)], texts(str(-(2**63)), "7"), to=TensorProto.STRING)
    check(
        "Cast", [texts("1e-2", " +3 ", "-INF", "NaN")], floats(0.01, 3, -np.inf, np.nan), to=TensorProto.FLOAT
    )
    check("Cast", [texts(str(2**62 + 1), "2.7")], ints(2**62 + 1, 2), to=TensorProto.INT64)
    check_refused(
        "Cast", [texts("1", "1 kg")], "string 1 is '1 kg', which is not a number", to=TensorProto.FLOAT
    )


@pytest.mark.parametrize("delimiter", ["", ",", "é,"])
@pytest.mark.parametrize("most", [-1, 0, 1])
def test_strings_split_as_in_python(delimiter, most):
    given = texts(" a\u00a0 b\tc ", ",aé,,b,", "", "  ")
    parts = [text.split(delimiter or None, most) for text in given]
    padded = texts(*[each + [""] * (max(map(len, parts)) - len(each)) for each in parts])
    check("StringSplit", [given], padded, ints(*map(len, parts)), delimiter=delimiter, maxsplit=most)


def test_case_follows_unicode_whatever_the_locale():
    given = texts("ÉTÉ Σ Я", "The", "Straße")
    check(
        "StringNormalizer",
        [given],
        texts("été σ я", "straße"),  # noqa: RUF001
        case_change_action="LOWER",
        stopwords=["THE"],
        locale="xx_YY",
    )
    check("StringNormalizer", [given], texts("ÉTÉ Σ Я", "THE", "STRAßE"), case_change_action="UPPER")


@pytest.mark.parametrize(
    "rule", [{"tokenexp": "a|ab+|[é-ü]+"}, {"separators": [" ", ",+"]}, {"separators": [""]}]
)
@pytest.mark.parametrize(("mark", "fewest"), [(0, 1), (1, 1), (0, 2)])
def test_the_tokenizer_gives_the_tokens_of_onnxruntime(rule, mark, fewest):
    fewest = 1 if rule == {"separators": [""]} else fewest
    given = texts(["abb a,,éü é", ""], ["c d,ab", " "])
    Case(
        "Tokenizer", [given], domain="com.microsoft", mark=mark, mincharnum=fewest, pad_value="#", **rule
    ).check_against_onnxruntime()


def test_a_run_of_one_class_gives_the_tokens_that_re2_finds():
    """plait scans for such a pattern by itself, but not once it is in a group."""
    random = np.random.default_rng(0)
    pieces = [
        "a-z",
        "A-F",
        "0-9",
        " -~",
        "_",
        "+",
        ".",
        "|",
        ":",
        "(",
        "é",
        "^",
        r"\s",
        r"\W",
        "[:^alpha:]",
        "][",
    ]
    given = texts(*("".join(random.choice(list("abzAG09 _+.|:(^]-~\0\n\x7fé😀"), 40)) for _ in range(8)))
    for _ in range(200):
        pattern = f"[a{''.join(random.choice(pieces, random.integers(4)))}b]+"
        pattern = pattern.replace("[a", "[^", int(random.random() < 0.2))
        settings = {"mark": 0, "mincharnum": int(random.integers(1, 3)), "pad_value": "#"}
        for rule in (lambda text: {"tokenexp": text}, lambda text: {"separators": [text]}):
            plain, grouped = (
                Case("Tokenizer", [given], domain="com.microsoft", **settings, **rule(text)).run()[0]
                for text in (pattern, f"(?:{pattern})")
            )
            np.testing.assert_array_equal(plain, grouped, pattern)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "skipped"), [(1, 0), (1, 2), (2, 1)])
def test_ngrams_are_counted_as_in_onnxruntime(mode, shortest, skipped):
    tokens = np.random.default_rng(0).choice(texts("a", "b", "c", "d"), (3, 30))
    pool = {
        "pool_strings": list("ab" + "abbacc" + "abc"),
        "ngram_counts": [0, 2, 8],
        "ngram_indexes": range(6),
        "weights": [0.5, 2.0, 3.0, 4.0, 5.0, 6.0],
    }
    Case(
        "TfIdfVectorizer",
        [tokens],
        mode=mode,
        min_gram_length=shortest,
        max_gram_length=3,
        max_skip_count=skipped,
        **pool,
    ).check_against_onnxruntime()


def test_a_bad_pattern_is_refused_at_load():
    check_refused(
        "RegexFullMatch",
        [GRID],
        r"the pattern '\(a' is not valid.*missing \)",
        errors=plait.ModelError,
        pattern="(a",
    )


@pytest.fixture
def identity():
    return plait.load(Case("Identity", [GRID]).build(fixed=False)[0])


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda x: x.astype(np.dtypes.StringDType()),
        lambda x: [[text.encode() for text in row] for row in x],
    ],
)
def test_strings_come_from_lists_and_from_arrays_of_any_kind(identity, form):
    np.testing.assert_array_equal(identity.run({"in0": form(GRID)})["out0"], GRID, strict=True)


def test_a_unicode_array_is_taken(identity):
    assert identity.run({"in0": np.array([["é", "abc"]])})["out0"].tolist() == [["é", "abc"]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([["a", None]], "holds a NoneType at 1"),
        ([["a", 1]], "holds a int"),
        (np.zeros((1, 1)), "takes strings"),
        ([[b"\xff"]], "string 0 is not valid UTF-8"),
        ([["\ud800"]], "not valid UTF-8"),
    ],
)
def test_what_is_no_text_is_refused(identity, given, message):
    with pytest.raises(plait.InputError, match=message):
        identity.run({"in0": given})


def test_a_file_with_invalid_utf8_is_refused():
    model, _ = Case("Identity", [texts("spoil")]).build(0)
    with pytest.raises(plait.ModelError, match="string 0 is not valid UTF-8: its byte 2 is 0xff"):
        plait.load(model.replace(b"spoil", b"sp\xffil"))


def test_a_column_of_rows_is_stacked():
    rows = np.arange(6, dtype=np.float32).reshape(3, 2)
    model = plait.load(Case("Neg", [rows]).build(fixed=False)[0])
    column = np.fromiter(rows, object)
    np.testing.assert_array_equal(model.run({"in0": column})["out0"], -rows, strict=True)
    column[1] = rows[1, :1]
    with pytest.raises(plait.InputError, match="same shape"):
        model.run({"in0": column})
