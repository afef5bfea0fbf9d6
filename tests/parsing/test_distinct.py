import pyarrow as pa
import pytest

from kimbal_dsl.parsing.distinct import Distinct


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
@pytest.mark.parametrize(
    "cells", [list("xyzzy \0x"), ["a", "", "bc", "a"], ["a", "é", "", "a"], ["a", None, "bc", "a"]]
)
def test_single_letters_are_encoded_as_any_text_is(cells, kind):
    column = pa.chunked_array([pa.array(["skipped", *cells], kind)[1:]])
    expected, distinct = column.chunk(0).dictionary_encode(), Distinct.of(column)
    assert distinct.values.equals(expected.dictionary)
    assert distinct.codes.tolist() == expected.indices.fill_null(-1).to_pylist()
