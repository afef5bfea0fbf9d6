"""Whether digits are codes, such as the postcode 00501, or quantities, such as the month 05."""

import re

import numpy as np

_ALWAYS = "zip zipcode postcode postalcode plz fips icd"
_CODES = """code codes cd postal cep dx diag diagnosis id key no nr phone tel sku account acct mrn patient
subject customer branch store state region county district site ward dept department type category
class group mã"""
_QUANTITIES = """age year month week day hour minute second time date duration mm dd hh yy yr count qty
quantity amount total price cost income salary balance weight height length size dose score rate percent
pct of timestamp revenue tuổi tháng"""
_IS_CODE = dict.fromkeys(f"{_ALWAYS} {_CODES}".split(), True) | {
    word + ending: False for word in _QUANTITIES.split() for ending in ("", "s")
}
_WORD = re.compile(r"[^\W\d_]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ALWAYS_NAME = re.compile(
    r"([^\W_]+[\W_])?(zip([\W_]?code)?|post(al)?[\W_]?code|plz|(fips|icd[\W_]?\d*)([\W_]?code)?)[\W_]?\d?",
    re.IGNORECASE,
)
_FEW = 10
_LONG = 5  # Digits.


def always_codes(name: str) -> bool:
    """These are codes even where a spreadsheet has dropped their zeros."""
    return bool(_ALWAYS_NAME.fullmatch(name))


def named_as_codes(name: str) -> bool | None:
    """What the name's last telling word says, as in `age_group` and `customer_age`. None if it has none."""
    words = _WORD.findall(_HUMP.sub(" ", name).lower())
    return next((_IS_CODE[word] for word in reversed(words) if word in _IS_CODE), None)


def look_like_codes(values: np.ndarray, counts: np.ndarray, padded: np.ndarray) -> bool:
    """Judges whole numbers by how often each occurs. `padded` marks those that have a leading zero.

    A quantity lies next to another row's about as often as it equals it. Codes recur and leave gaps
    between them, or else number the rows.
    """
    if len(np.unique(values)) < _FEW:
        return True
    order = values.argsort()
    gaps, sizes = np.diff(values[order]).astype(np.int64), counts[order].astype(float)
    equal = (sizes * (sizes - 1)).sum() / 2
    step = usual if np.mean(gaps == (usual := np.median(gaps))) > 0.5 else np.gcd.reduce(gaps)
    adjacent = (sizes[1:] * sizes[:-1])[gaps <= step].sum()
    if not equal and adjacent > len(values) / 2:
        return True
    # A value that is very common, such as zero, says nothing of the others.
    if equal - sizes.max() * (sizes.max() - 1) / 2 > 3 * adjacent + _FEW:
        return True
    # Padding leaves room to spare, whereas long codes fill their width.
    return bool(values.max() >= 10 ** (_LONG - 1) and 0 < counts[padded].sum() < counts.sum() / 3)
