"""A column's text parsed as formatted numbers: `1.234,5`, `$12`, `70 kg`, `30k`, `<5` or `007`."""

import re
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa

from kimbal_dsl.parsing.arrow import from_numpy, text_buffers, text_from_buffers, to_float64
from kimbal_dsl.parsing.distinct import Distinct
from kimbal_dsl.parsing.spelling import PLAIN_NUMBER, DecimalMark, Measure, parse_measure

CURRENCY = re.compile("[$€£¥₫₹₩₽₺₱₦฿]|USD|EUR|GBP|CHF|VND")
_CURRENCY_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "VND": "₫"}
# At most 15 digits, and none in an exponent or a unit: their integer and its power of ten are exact.
_SHORT_SHAPE = re.compile(r"\D*(?:[01][.,'\s]?){1,15}\D*")
_PLAIN_SHAPE = re.compile(r"-?[01]+(\.[01]+)?([eE][+-]?[01]+)?")
_ZERO, _ONE = b"01"
_NOT_A_NUMBER = Measure(None, None)


class Numerals:
    """Each distinct value's reading with a decimal `point` and with a decimal `comma`, or NaN.

    Values that differ only in their digits may share a shape, as `$1,111.11`, which is parsed once.
    `measures` holds the result for each of `shapes`, and `shape_index` the shape of each value.
    """

    def __init__(self, distinct: Distinct, is_missing: np.ndarray) -> None:
        self.distinct, self.is_missing = distinct, is_missing
        parse = _parse_by_shape if distinct.is_large_text else _parse_each
        self.shapes, self.measures, self.shape_index, (self.point, self.comma) = parse(distinct)

    def where(self, test: Callable[[str, Measure], object]) -> np.ndarray:
        """The mask of the values, other than missing words, whose shape and measure pass the test."""
        passes = np.array(list(map(bool, map(test, self.shapes, self.measures))), np.bool_)
        return passes[self.shape_index] & ~self.is_missing

    @cached_property
    def is_limit(self) -> np.ndarray:
        return self.where(lambda _, measure: measure.is_bound)

    @cached_property
    def is_percent(self) -> np.ndarray:
        return self.where(lambda _, measure: measure.unit == "%")

    @cached_property
    def currencies(self) -> set[str]:
        """The currencies that the numbers are written with."""
        pairs = zip(self.shapes, self.measures, strict=True)
        return currencies_in(" ".join(shape for shape, measure in pairs if measure is not _NOT_A_NUMBER))

    def is_number(self, unit: str) -> np.ndarray:
        """The mask of the values that are numbers in this unit, or in none."""
        return self.where(
            lambda _, measure: (
                measure is not _NOT_A_NUMBER and (measure.unit in ("", "%", unit) or measure.multiplier > 1)
            )
        )

    def is_ambiguous(self, unit: str) -> np.ndarray:
        """The mask of the numbers that depend on the decimal mark, such as `1,125`."""
        return self.is_number(unit) & ((self.point < self.comma) | (self.point > self.comma))

    def is_multiplied(self, unit: str) -> np.ndarray:
        """The mask of values such as `30k`. Models of release 0.1.0 may have `k` as their unit instead."""
        return self.where(lambda _, measure: measure.multiplier > 1 and measure.unit != unit)

    def is_plain(self) -> np.ndarray:
        return self.where(lambda shape, _: PLAIN_NUMBER.fullmatch(shape))

    def values(self, unit: str, mark: DecimalMark | None) -> np.ndarray:
        """Each value's number, or NaN. One that cannot be read with `mark` is read with the other."""
        first, second = (self.comma, self.point) if mark == "," else (self.point, self.comma)
        values = np.where(self.is_number(unit), np.where(np.isnan(first), second, first), np.nan)
        if (is_multiplied := self.is_multiplied(unit)).any():
            multipliers = np.array([measure.multiplier for measure in self.measures])[self.shape_index]
            # Through whole numbers, since 1.1 * 1000 is not 1100 in floating point.
            with np.errstate(over="ignore"):
                values = np.where(is_multiplied, np.round(values * 1e6) * multipliers / 1e6, values)
        return values


def currencies_in(text: str) -> set[str]:
    """The currencies that a text names, each by its sign if it has one."""
    return {_CURRENCY_SIGNS.get(found, found) for found in CURRENCY.findall(text)}


_Parsed = tuple[list[str], list[Measure], np.ndarray, np.ndarray]


def _parse_each(distinct: Distinct) -> _Parsed:
    measures, readings = _measure_all(distinct.texts)
    return distinct.texts, measures, np.arange(len(measures)), readings


def _parse_by_shape(distinct: Distinct) -> _Parsed:
    """A value is its digits, as an integer, over the power of ten that its shape shows."""
    data, offsets = text_buffers(distinct.values)
    is_digit = data - _ZERO < 10
    starts_number = np.append(True, ~is_digit[:-1])
    starts_number[offsets[:-1][offsets[:-1] < len(data)]] = True
    masked = np.where(is_digit & ~(starts_number & (data == _ZERO)), np.uint8(_ONE), data)
    shapes = Distinct.of(pa.chunked_array([text_from_buffers(masked, offsets)]))
    index = shapes.codes.astype(np.intp)
    is_plain = np.array([bool(_PLAIN_SHAPE.fullmatch(shape)) for shape in shapes.values.to_pylist()])[index]
    shape_digits = np.array(
        [float(re.sub(r"\D", "", shape)) if _SHORT_SHAPE.fullmatch(shape) else 0 for shape in shapes.texts]
    )[index]
    irregular = np.flatnonzero((shape_digits == 0) & ~is_plain)
    index[irregular] = len(shapes.values) + np.arange(len(irregular))
    measures, readings = _measure_all(texts := [*shapes.texts, *distinct.texts_at(irregular)])
    readings = readings[:, index]
    digit_offsets = np.append(0, is_digit.cumsum())[offsets]
    digits = to_float64(
        text_from_buffers(data[is_digit], digit_offsets, digit_offsets[1:] > digit_offsets[:-1])
    )
    with np.errstate(all="ignore"):
        readings = np.where(shape_digits > 0, digits / np.round(shape_digits / readings), readings)
    if (long := np.flatnonzero((shape_digits == 0) & is_plain)).size:
        cast = to_float64(distinct.values.take(from_numpy(long)))
        readings[:, long] = np.where(np.isnan(readings[:, long]), np.nan, cast)
    return texts, measures, index, readings


def _measure_all(texts: list[str]) -> tuple[list[Measure], np.ndarray]:
    """Each text's measure, and their readings with a point and a comma, of shape (2, texts)."""
    measures = [parse_measure(text) or _NOT_A_NUMBER for text in texts]
    return measures, np.array([measure[:2] for measure in measures], np.float64).reshape(-1, 2).T
