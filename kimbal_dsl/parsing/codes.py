"""Whether digits are codes, such as the postcode 00501 or the version 1.10, or quantities."""

import re
from collections.abc import Sequence

import numpy as np

# Padded digits such as `007` are often codes or numbers by their values alike, and then only a name can tell.
_CODE_NOUNS = """zip zipcode postcode postalcode plz fips icd code cd postal cep dx diag diagnosis id key no
nr phone tel sku account acct mrn patient subject customer branch store state region county district site
ward dept department type category class group mã"""
_QUANTITY_NOUNS = """age year month week day hour minute second time date duration mm dd hh yy yr count qty
quantity amount total price cost income salary balance weight height length size dose score rate percent
pct of timestamp revenue tuổi tháng"""
_CODE_WORDS = frozenset(_CODE_NOUNS.split())
_QUANTITY_WORDS = frozenset(_QUANTITY_NOUNS.split())
_WORD = re.compile(r"[^\W\d_]+")
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")
_POSTAL_NAME = re.compile(
    r"([^\W_]+[\W_])?(zip([\W_]?code)?|post(al)?[\W_]?code|plz|(fips|icd[\W_]?\d*)([\W_]?code)?)[\W_]?\d?",
    re.IGNORECASE,
)
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|ngày|dob)($|[\W_]))|[a-z]Date$")
_VERSION = re.compile(r"([0-9]{1,4})(?:\.(0|[1-9][0-9]{0,2}))?")
_DIGITS_WITH_E = re.compile(r"[0-9]+(E[0-9]+)?", re.IGNORECASE)
# Fewer distinct padded numbers than this are taken for codes.
_MIN_QUANTITY_VALUES = 10
# The least number with five digits, the length of a postcode.
_MIN_LONG_CODE = 10_000


def is_postcode_name(name: str) -> bool:
    """Whether the name is that of postcodes or the like, which are codes even without their zeros."""
    return bool(_POSTAL_NAME.fullmatch(name))


def is_date_name(name: str) -> bool:
    """Whether a column's name suggests a date, as `visit_date` does."""
    return bool(_DATE_NAME.search(name))


def named_as_codes(name: str) -> bool | None:
    """True for a name like `region_code`, False for one like `customer_age`, and None for any other."""
    for word in reversed(_WORD.findall(_CAMEL_CASE_BREAK.sub(" ", name).lower())):
        for form in (word, word.removesuffix("s")):
            if form in _CODE_WORDS or form in _QUANTITY_WORDS:
                return form in _CODE_WORDS
    return None


def find_number_like_code(texts: Sequence[str]) -> str | None:
    """A text that shows these to be codes which only parse as numbers, such as `1.10` or `12E3`.

    Versions have `1.10` beside both `1.1` and a neighbour such as `1.9`, and nothing like `1.05`.
    Scientific notation has one digit before its `E`.
    """
    if all(map(_DIGITS_WITH_E.fullmatch, texts)):
        return next((text for text in texts if text.upper().find("E") > 1), None)
    if not all(map(_VERSION.fullmatch, texts)):
        return None
    present = set(texts)
    for text in texts:
        major, _, minor = text.partition(".")
        if minor[1:].endswith("0") and text[:-1] in present:
            neighbours = {f"{major}.{int(minor) + step}" for step in (-1, 1)}
            if neighbours & present:
                return text
    return None


def look_like_codes(values: np.ndarray, counts: np.ndarray, padded: np.ndarray) -> bool:
    """Judge distinct whole numbers by how often each occurs. `padded` marks those with a leading zero.

    A quantity lies next to another row's about as often as it equals it. Codes recur and leave gaps
    between them, or else number the rows.
    """
    if len(np.unique(values)) < _MIN_QUANTITY_VALUES:
        return True
    order = values.argsort()
    gaps, sizes = np.diff(values[order]).astype(np.int64), counts[order].astype(float)
    equal_pairs = (sizes * (sizes - 1)).sum() / 2
    step = median if np.mean(gaps == (median := np.median(gaps))) > 0.5 else np.gcd.reduce(gaps)
    adjacent_pairs = (sizes[1:] * sizes[:-1])[gaps <= step].sum()
    if not equal_pairs and adjacent_pairs > len(values) / 2:
        return True
    # A value that is very common, such as zero, says nothing of the others.
    if equal_pairs - sizes.max() * (sizes.max() - 1) / 2 > 3 * adjacent_pairs + _MIN_QUANTITY_VALUES:
        return True
    # Padding leaves room to spare, whereas long codes fill their width.
    return bool(values.max() >= _MIN_LONG_CODE and 0 < counts[padded].sum() < counts.sum() / 3)
