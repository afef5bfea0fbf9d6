"""A column's text tried as numbers, as people write them: `1.234,5`, `$12`, `70 kg`, `<5` or `007`."""

import re
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from itertools import compress

import numpy as np
import pyarrow as pa

from kimbal_dsl.parsing.arrow import floats_of, is_text, letters_of, spelled, wrapped
from kimbal_dsl.parsing.distinct import MANY, Distinct, without
from kimbal_dsl.parsing.spelling import CLOCK, Mark, Measure, is_gap_word, measure_in

# At most 15 digits, and none in an exponent or a unit: their integer and its power of ten are exact.
_SCALED = re.compile(r"\D*(?:[01][.,'\s]?){1,15}\D*")
_PLAIN = re.compile(r"-?[01]+(\.[01]+)?([eE][+-]?[01]+)?")
_CURRENCY = re.compile("[$€£¥₫₹₩₽]")
_ZERO, _ONE, _POINT, _COMMA = b"01.,"
MANY_NUMBERS, _SOME_NUMBERS, _FEW_NUMBERS = 20, 10, 5


def plain_numbers(
    column: pa.ChunkedArray, missing: frozenset[str], mark: Mark | None, padded: bool
) -> np.ndarray | None:
    """The cells, if each is missing or is a number that Arrow reads. A leading zero needs `padded`."""
    parts = []
    for chunk in filter(len, column.chunks):
        if (numbers := _cast(chunk, missing, mark, padded)) is None:
            return None
        parts.append(numbers)
    return floats_of(pa.chunked_array(parts, pa.float64()))


def _cast(texts: pa.Array, missing: frozenset[str], mark: Mark | None, padded: bool) -> pa.Array | None:
    from pyarrow import compute

    letters, ends = letters_of(texts)
    if len(letters) and letters.min() <= ord(" "):
        texts = without(compute.ascii_trim_whitespace(texts), missing)
    elif len(letters) and (letters.max() > ord("9") or _has_signs(missing)):
        texts = without(texts, missing)
    letters, ends = letters_of(texts)
    if not padded and _has_leading_zero(letters, ends):
        return None
    if mark != "." and (letters == _POINT).any():
        return None
    if mark == ",":
        texts = spelled(letters + 2 * (letters == _COMMA).view(np.uint8), ends, ends[1:] > ends[:-1])
    with suppress(pa.ArrowInvalid):
        if len(texts) > MANY:
            texts[:16].cast(pa.float64())  # A cast is slow to fail, so try a few cells first.
        return texts.cast(pa.float64())
    return None


@lru_cache(maxsize=8)
def _has_signs(missing: frozenset[str]) -> bool:
    """Whether a missing word has no letter, such as `-` or `.`."""
    return any(max(word) <= "9" for word in missing if word)


def _has_leading_zero(letters: np.ndarray, ends: np.ndarray) -> bool:
    if len(letters) < 2:
        return False
    pairs = (letters[:-1] == _ZERO) & (letters[1:] - _ZERO < 10)
    return bool((pairs.take(ends[:-1], mode="clip") & (ends[1:] - ends[:-1] > 1)).any())


class Numerals:
    """What each distinct value says. Words and gaps have NaN for both `point` and `comma`.

    `unit` is given for a column that is known to hold numbers, and is then the only one that is read.
    """

    def __init__(self, cells: Distinct, missing: frozenset[str], unit: str | None = None) -> None:
        self.counts = cells.counts
        forms, found, index, readings = _measures(cells)
        self.point, self.comma = readings[0], readings[1]

        def where(holds: list[object]) -> np.ndarray:
            return np.array(list(map(bool, holds)), np.bool_)[index]

        self.is_digits = where([form.isascii() and form.isdigit() for form in forms])
        self.is_padded = where([re.match(r"0\d+(\.\d*)?$", form) for form in forms])
        self.is_bound = where([one.is_bound for one in found])
        self.is_percent = where([one.unit == "%" for one in found])
        self.currencies = sorted(
            {*_CURRENCY.findall("".join(compress(forms, (one.point or one.comma for one in found))))}
        )
        has_unit = where([one.unit not in ("", "%") for one in found])
        is_word = where([one[:2] == (None, None) for one in found])
        odd = np.flatnonzero(is_word | has_unit | self.is_bound)
        texts = dict(zip(odd.tolist(), cells.texts_at(odd), strict=True))
        self.is_gap = np.zeros(len(index), np.bool_)
        self.is_gap[[at for at, text in texts.items() if text in missing]] = True

        units = Counter[str]()
        for one, count in zip(found, np.bincount(index, self.counts, len(found)).tolist(), strict=True):
            units[one.unit] += count if one.unit not in ("", "%") else 0
        self.unit = max(sorted(units), key=units.__getitem__, default="") if unit is None else unit
        in_unit = has_unit & where([one.unit == self.unit for one in found])
        bare = ~(is_word | has_unit)
        if unit is None and not self._is_unit(in_unit, bare):
            self.unit, in_unit = "", np.zeros_like(in_unit)
        is_word |= has_unit & ~in_unit
        if unit is None and np.count_nonzero(~is_word & ~self.is_bound) < _SOME_NUMBERS:
            is_word |= self.is_bound
        self.have_digits = int(np.count_nonzero(~is_word | has_unit))
        self.is_number = ~is_word & ~self.is_gap
        self.is_word = is_word & ~self.is_gap
        self.is_bound &= self.is_number
        self.point[~self.is_number] = self.comma[~self.is_number] = np.nan
        self.words = [text for at, text in texts.items() if self.is_word[at] and not is_gap_word(text)]

    def _is_unit(self, in_unit: np.ndarray, bare: np.ndarray) -> bool:
        """Many values have it, and any without it are of their size, unlike 900 beside `1.2k`."""
        may_be_codes = self.unit == CLOCK or (len(self.unit) == 1 and bare.any())  # As `1:20` and `2a` are.
        least = MANY_NUMBERS if may_be_codes else _FEW_NUMBERS
        if np.count_nonzero(in_unit) < least or self.counts[in_unit].sum() < 0.1 * self.counts.sum():
            return False
        sizes = np.fmin(self.point, self.comma)
        return not bare.any() or sizes[in_unit].min() <= np.median(sizes[bare]) <= sizes[in_unit].max()

    @property
    def word_share(self) -> float:
        return float(self.counts[self.is_word].sum() / max(self.counts[~self.is_gap].sum(), 1))

    @property
    def are_many(self) -> bool:
        return int(self.is_number.sum()) > MANY_NUMBERS

    def are_measurements(self) -> bool:
        """As against categories such as 1, 2, 3 and `4+`."""
        numbers = np.count_nonzero(self.is_number)
        if not numbers or not self.words:
            return bool(numbers)
        several = numbers >= _FEW_NUMBERS or self.counts[~self.is_gap].sum() > MANY_NUMBERS
        one_slip = self.counts[self.is_word].sum() == 1 and several
        return bool(one_slip or self.are_many) and self.are_readable()

    def are_readable(self) -> bool:
        """Whether the cells that are not numbers are rare, or are a word or two that stand for a gap."""
        if not self.is_number.any():
            return not self.words
        stand_for_gaps = len({word.casefold() for word in self.words}) <= 2
        return (stand_for_gaps and not re.search(r"\d", "".join(self.words))) or self.word_share <= 0.1


def _measures(cells: Distinct) -> tuple[list[str], list[Measure], np.ndarray, np.ndarray]:
    """The texts that were read, what they say, each value's position among them, and its two readings.

    Many values have few shapes: `$1,111.11` stands for all that differ from it only in their digits.
    """
    if len(cells.values) <= MANY or not is_text(cells.values):
        found, readings = _read(cells.texts)
        return cells.texts, found, np.arange(len(found)), readings
    letters, ends = letters_of(cells.values)
    is_digit = letters - _ZERO < 10
    starts_number = np.append(True, ~is_digit[:-1])
    starts_number[ends[:-1][ends[:-1] < len(letters)]] = True
    masked = np.where(is_digit & ~(starts_number & (letters == _ZERO)), np.uint8(_ONE), letters)
    shapes = Distinct.of(pa.chunked_array([spelled(masked, ends)]))
    index = shapes.codes.astype(np.intp)
    is_plain = np.array([bool(_PLAIN.fullmatch(shape)) for shape in shapes.values.to_pylist()])[index]
    ones = np.array([float(re.sub(r"\D", "", one)) if _SCALED.fullmatch(one) else 0 for one in shapes.texts])[
        index
    ]
    own = np.flatnonzero((ones == 0) & ~is_plain)
    index[own] = len(shapes.values) + np.arange(len(own))
    found, readings = _read(forms := [*shapes.texts, *cells.texts_at(own)])
    readings = readings[:, index]
    counted = np.append(0, is_digit.cumsum())[ends]
    digits = floats_of(spelled(letters[is_digit], counted, counted[1:] > counted[:-1]))
    with np.errstate(all="ignore"):
        readings = np.where(ones > 0, digits / np.round(ones / readings), readings)
    if (long := np.flatnonzero((ones == 0) & is_plain)).size:
        readings[:, long] = np.where(
            np.isnan(readings[:, long]), np.nan, floats_of(cells.values.take(wrapped(long)))
        )
    return forms, found, index, readings


def _read(texts: list[str]) -> tuple[list[Measure], np.ndarray]:
    found = [measure_in(text) or Measure(None, None) for text in texts]
    return found, np.array([one[:2] for one in found], np.float64).reshape(-1, 2).T
