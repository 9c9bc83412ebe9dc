"""Operators on strings, and on packed bits."""

from collections.abc import Iterator

import numpy as np

from bench.operators.case import Array, Case, Fixed, below, case

WORDS = np.array([f"Word{number}" for number in range(1000)], object)


def words(*shape: int) -> Array:
    return WORDS[below(len(WORDS), *shape)]


def cases() -> Iterator[Case]:
    yield case("StringConcat", lambda n: [words(2000 * n), words(2000 * n)])
    yield case("StringSplit", lambda n: [words(2000 * n) + " " + words(2000 * n)], outputs=2)
    yield case("StringNormalizer", lambda n: [words(2000 * n)], case_change_action="LOWER", locale="C.UTF-8")
    yield case("RegexFullMatch", lambda n: [words(2000 * n)], pattern=r"\w+[0-4]")
    yield case(
        "TfIdfVectorizer",
        lambda n: [words(50 * n, 40)],
        mode="TF",
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=0,
        pool_strings=[*WORDS, *WORDS],
        ngram_counts=[0, 1000],
        ngram_indexes=list(range(1500)),
    )
    yield case("Pack", lambda n: [below(8, 64 * n, 768, dtype=np.uint8)], bits=3)
    yield case("Unpack", lambda n: [below(256, 64 * n, 288, dtype=np.uint8), Fixed(np.int64(768))], bits=3)
    # Its shape is an attribute, so this one does not grow.
    yield case(
        "DequantizePacked",
        lambda n: [below(64, 64 * 24 * 18, dtype=np.uint8)],
        format="gguf:q4_0",
        shape=[64, 768],
    )
