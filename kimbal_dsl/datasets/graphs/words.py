"""Bag of words: free text as a document-term matrix."""

from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from kimbal_dsl.graph.network import CSRMatrix
from kimbal_dsl.parsing.arrow import to_numpy

_SEPARATORS = r"[^\pL\pM\pN]+"
# These scripts put no space between words, so each character stands for one.
_UNSPACED_SCRIPTS = r"([\p{Han}\p{Hiragana}\p{Katakana}])"


def count_words(columns: Sequence[pa.ChunkedArray]) -> tuple[CSRMatrix, tuple[str, ...]]:
    """The counts, of shape (rows, words), and the sorted lower-case vocabulary.

    A word of only one row says nothing of another, and is dropped.
    """
    cells = [column.cast(pa.large_string()).fill_null("") for column in columns]
    text = pc.binary_join_element_wise(*cells, pa.scalar(" ", pa.large_string())).combine_chunks()
    text = pc.utf8_lower(text)
    if not pc.all(pc.string_is_ascii(text)).as_py():
        # Older releases of Arrow's own `utf8_normalize` never compose.
        composed = pa.array([normalize("NFKC", row) for row in text.to_pylist()], pa.large_string())
        text = pc.replace_substring_regex(composed, _UNSPACED_SCRIPTS, r" \1 ")
    tokens = pc.split_pattern(pc.replace_substring_regex(text, _SEPARATORS, " "), " ")
    encoded = tokens.flatten().dictionary_encode()
    codes, vocabulary = to_numpy(encoded.indices, np.int32, -1), encoded.dictionary.to_pylist()
    counts = sparse.csr_array(
        (np.ones(len(codes), np.float32), codes, to_numpy(tokens.offsets, np.int32, 0)),
        (len(text), len(vocabulary)),
    )
    counts.sum_duplicates()
    shared = np.flatnonzero(np.bincount(counts.indices, minlength=len(vocabulary)) > 1).tolist()
    kept = sorted((code for code in shared if vocabulary[code]), key=vocabulary.__getitem__)
    return CSRMatrix.of(counts[:, kept].sorted_indices()), tuple(vocabulary[code] for code in kept)
