"""Free text as counts of words."""

from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from kimbal_dsl.graph.network import CSRMatrix
from kimbal_dsl.parsing.arrow import to_numpy

_BETWEEN_WORDS = r"[^\pL\pM\pN]+"
# These scripts put no space between words, so each character stands for one.
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}])"


def count_words(columns: Sequence[pa.ChunkedArray]) -> tuple[CSRMatrix, tuple[str, ...]]:
    """Each row's words, in lower case. A word of only one row says nothing of another, and is dropped."""
    cells = [column.cast(pa.large_string()).fill_null("") for column in columns]
    text = pc.binary_join_element_wise(*cells, pa.scalar(" ", pa.large_string())).combine_chunks()
    text = pc.utf8_lower(text)
    if not pc.all(pc.string_is_ascii(text)).as_py():
        # Older releases of Arrow's own `utf8_normalize` never compose.
        composed = pa.array([normalize("NFKC", row) for row in text.to_pylist()], pa.large_string())
        text = pc.replace_substring_regex(composed, _UNSPACED, r" \1 ")
    lists = pc.split_pattern(pc.replace_substring_regex(text, _BETWEEN_WORDS, " "), " ")
    coded = lists.flatten().dictionary_encode()
    codes, found = to_numpy(coded.indices, np.int32, -1), coded.dictionary.to_pylist()
    counts = sparse.csr_array(
        (np.ones(len(codes), np.float32), codes, to_numpy(lists.offsets, np.int32, 0)),
        (len(text), len(found)),
    )
    counts.sum_duplicates()
    shared = np.flatnonzero(np.bincount(counts.indices, minlength=len(found)) > 1).tolist()
    kept = sorted((at for at in shared if found[at]), key=found.__getitem__)
    return CSRMatrix.of(counts[:, kept].sorted_indices()), tuple(found[at] for at in kept)
