"""The kernel that turns whole lines of a plain delimited file into numbers and category codes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import extending, int64
from numba.cpython.unsafe.numbers import trailing_zeros

from kimbal_dsl.core.kernel import kernel

NUMBER, CATEGORY, TEXT = range(3)
NO_MARK = 256
PADDING = 8  # Bytes that may be looked at beyond the text.
IRREGULAR, FULL = -1, -2
MOST_WORDS = 1 << 15  # So that a code fits 16 bits.
SLOTS = 4 * MOST_WORDS
KEY, OWNER, CODE, START = range(4)  # What is kept of a word. Its owner is its column and its size.

_LF, _CR, _SPACE, _QUOTE, _MINUS, _ZERO = b'\n\r "-0'
_EXACT_DIGITS = 15  # Such a number and its power of ten are exact, so that one division rounds rightly.
_POWERS = np.array([float(10**power) for power in range(23)])  # All that a float holds exactly.
_WHOLE_DIGITS = 18  # What 64 bits hold.
_MIX = 0x2545F4914F6CDD1D
_EACH_BYTE = 0x0101010101010101
_TOP_BITS = (_EACH_BYTE << 7) - 2**64


# A call leaves out the first parameter, which a type checker cannot know.
_intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic


@_intrinsic
def _eight(typing: Any, text: Any, at: Any) -> Any:
    """The eight bytes from a position, the first one lowest."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer = context.get_value_type(int64).as_pointer()
        return builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), pointer), align=1)

    return int64(text, int64), build


@kernel(allocates=False)
def _is(eight: int, byte: int) -> int:
    """The lowest bit set is the top one of the first of the eight that is this byte."""
    apart = np.uint64(eight ^ byte * _EACH_BYTE)
    return np.int64(apart - np.uint64(_EACH_BYTE) & ~apart) & _TOP_BITS  # type: ignore[return-value]


@kernel(allocates=False)
def scan(
    text: np.ndarray,
    rows: tuple[int, int],
    kinds: np.ndarray,
    places: np.ndarray,
    delimiter: int,
    mark: int,
    numbers: np.ndarray,
    codes: np.ndarray,
    spans: np.ndarray,
    deferred: np.ndarray,
    slots: np.ndarray,
    words: np.ndarray,
    letters: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Read `text`, which ends in a line feed. Gives the number of deferred cells, IRREGULAR or FULL.

    A column goes to the row `places[column]` of `numbers`, `codes` or `spans`, by its kind. An empty number
    is NaN. One that is not a plain decimal is deferred, as its span and its flat place in `numbers`. `slots`
    is a hash table of positions in `words`, from 1. `counts` holds each column's categories, then all words.
    """
    at, left, last = 0, 0, len(kinds) - 1
    for row in range(rows[0], rows[1]):
        if at >= len(text):
            return IRREGULAR
        for column in range(last + 1):
            kind, place, stop = kinds[column], np.uintp(places[column]), delimiter
            if text[np.uintp(at)] <= _QUOTE:
                while text[np.uintp(at)] == _SPACE:
                    at += 1
                if text[np.uintp(at)] == _QUOTE:
                    at, stop = at + 1, _QUOTE
                elif delimiter == _SPACE and text[np.uintp(at)] < _SPACE:
                    return IRREGULAR
            start, key, digits, decimals, negative, value = at, 0, 0, 0, False, np.nan
            if kind == NUMBER:
                negative = text[np.uintp(at)] == _MINUS
                at += negative
                while text[np.uintp(at)] ^ _ZERO <= 9:
                    key, at = key * 10 + (text[np.uintp(at)] ^ _ZERO), at + 1
                digits = at - start - negative
                if (digits > 1) & (text[np.uintp(start)] == _ZERO):  # It may be a code.
                    digits = -len(text)
                value = float(key)
                if text[np.uintp(at)] == mark:
                    at += 1
                    while text[np.uintp(at)] ^ _ZERO <= 9:
                        key, at, decimals = key * 10 + (text[np.uintp(at)] ^ _ZERO), at + 1, decimals + 1
                    digits += decimals
                    value = key / _POWERS[np.uintp(decimals & 15)]
                value *= 1 - 2 * negative
                if text[np.uintp(at)] == delimiter == stop and 0 < digits <= _EXACT_DIGITS and column < last:
                    numbers[place, np.uintp(row)] = value
                    at += 1
                    continue
            parsed = at
            while True:  # Eight bytes at a time, since the processor cannot guess where a word ends.
                eight = _eight(text, at)
                ends = _is(eight, stop) | _is(eight, _LF) | _is(eight, _CR)
                if ends:
                    break
                key, at = (key + eight) * _MIX, at + 8
            bits = trailing_zeros(ends) - 7  # type: ignore[call-arg]
            key, at = key + (eight & (1 << bits) - 1), at + (bits >> 3)
            end, size = at, at - start
            if stop == _QUOTE:
                if text[np.uintp(at)] != _QUOTE:
                    return IRREGULAR
                at += 1
            if column == last:
                while text[np.uintp(at)] == _SPACE == delimiter:
                    at += 1
                at += text[np.uintp(at)] == _CR
            if text[np.uintp(at)] != (_LF if column == last else delimiter):
                return IRREGULAR
            at += 1

            if kind == CATEGORY:
                owner = column << 32 | size
                slot = (key + owner) * _MIX >> 40 & SLOTS - 1
                word = np.uintp(slots[np.uintp(slot)])
                while word:
                    if (
                        words[word, KEY] == key
                        and words[word, OWNER] == owner
                        and (size <= 8 or _same(text, start, letters, words[word, START], size))
                    ):
                        break
                    slot = slot + 1 & SLOTS - 1
                    word = np.uintp(slots[np.uintp(slot)])
                if not word:
                    slots[slot] = new = counts[-1] + 1
                    word, kept = np.uintp(new), words[new, START]
                    if new + 1 >= MOST_WORDS or kept + size + PADDING > len(letters):
                        return FULL
                    for i in range(size):
                        letters[kept + i] = text[start + i]
                    words[new, KEY], words[new, OWNER], words[new + 1, START] = key, owner, kept + size
                    words[new, CODE], counts[-1] = counts[column], new
                    counts[column] += 1
                codes[place, np.uintp(row)] = words[word, CODE]
            elif kind == TEXT:
                spans[place, 2 * (row - rows[0])], spans[place, 2 * (row - rows[0]) + 1] = start, end
            else:
                if parsed < end or not 0 < digits <= _EXACT_DIGITS:
                    value = np.nan
                    if parsed == end and decimals and digits > 0:
                        value = _long_decimal(text, start + negative, key, digits, decimals)
                        value *= 1 - 2 * negative
                    if size and np.isnan(value):
                        deferred[left, 0], deferred[left, 1] = start, end
                        deferred[left, 2] = places[column] * numbers.shape[1] + row
                        left += 1
                numbers[place, np.uintp(row)] = value
    return left if at == len(text) else IRREGULAR


@kernel(allocates=False)
def _long_decimal(text: np.ndarray, start: int, whole: int, digits: int, decimals: int) -> float:
    """`whole / 10**decimals` rightly rounded, by adding the exact remainder's share. NaN if in doubt."""
    if decimals >= len(_POWERS) or digits - decimals > _EXACT_DIGITS:
        return np.nan
    if digits > _WHOLE_DIGITS:  # Only as in 0.00123, where the surplus is zeros.
        if digits != decimals + 1 or text[start] != _ZERO:
            return np.nan
        for at in range(start + 2, start + 2 + decimals - _WHOLE_DIGITS):
            if text[at] != _ZERO:
                return np.nan
    rounded, power = float(whole), _POWERS[decimals]
    quotient = rounded / power
    (a, b), (c, d), product = _halves(quotient), _halves(power), quotient * power
    error = a * c - product + a * d + b * c + b * d  # Dekker's exact product.
    rest = (rounded - product - error + (whole - int(rounded))) / power
    value = quotient + rest * (1 + 1e-9)
    return value if value == quotient + rest * (1 - 1e-9) else np.nan


@kernel(allocates=False)
def _halves(value: float) -> tuple[float, float]:
    """Two numbers of 26 bits that add up to it."""
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


@kernel(allocates=False)
def _same(one: np.ndarray, start: int, other: np.ndarray, other_start: int, size: int) -> bool:
    while size >= 8:
        if _eight(one, start) != _eight(other, other_start):
            return False
        start, other_start, size = start + 8, other_start + 8, size - 8
    return (_eight(one, start) ^ _eight(other, other_start)) & (1 << 8 * size) - 1 == 0
