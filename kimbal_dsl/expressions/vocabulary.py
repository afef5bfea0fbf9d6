"""Dictionary encoding of the text that expressions compare and choose between."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from kimbal_dsl.core.errors import did_you_mean
from kimbal_dsl.expressions.operators import Type
from kimbal_dsl.expressions.tree import ExpressionError
from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.parsing.spelling import tidy

# Each column's codes start at a multiple of this, past those of quoted text and of any other column.
_BLOCK_SIZE = 10**9
# More categories than this are not searched for a near match.
_MAX_SUGGESTED = 1000


@dataclass(frozen=True)
class InputType:
    """What the checker knows of a source column. `is_flag` marks numbers that are all 0 or 1."""

    type: Type
    categories: tuple[str, ...] = ()
    is_ordered: bool = False
    is_flag: bool = False
    missing_words: tuple[str, ...] = ()


@dataclass(frozen=True, order=True)
class Origin:
    """Where a text value may come from: a column of this name or, if `is_quoted`, this very text."""

    text: str
    is_quoted: bool = False


class Vocabulary:
    """Gives codes to text. `categories` holds each column's, then the quoted texts that it lacked.

    New rows are parsed by those, so a text that no training row had is still recognised. `tested` holds
    the codes that some expression tells from the rest; all of them, for a column in `copied`.
    """

    def __init__(self, inputs: Mapping[str, InputType]) -> None:
        self._inputs = inputs
        self.categories = {name: list(kind.categories) for name, kind in inputs.items() if kind.categories}
        self.tested: dict[str, set[int]] = defaultdict(set)
        self.copied: dict[str, int] = {}
        self.notes: list[str] = []
        self._quoted: dict[str, int] = {}

    def column_codes(self, name: str, texts: list[str]) -> list[int]:
        """Each text's position among the column's categories; -1 if the column is ordered and lacks it."""
        categories, texts = self.categories[name], list(map(tidy, texts))
        codes = match_categories(texts, categories)
        absent = [text for text, code in zip(texts, codes, strict=True) if code < 0]
        if word := next((text for text in absent if text in self._inputs[name].missing_words), None):
            raise ExpressionError(f"`{word}` is read as a missing cell in `{name}`", "write `is missing`")
        if absent and not self._inputs[name].is_ordered:
            categories += dict.fromkeys(absent)
            codes = match_categories(texts, categories)
        self.tested[name].update(code for code in codes if code >= 0)
        return codes

    def note_absent(self, name: str, texts: list[str]) -> None:
        """Note the first of the texts that no cell of the column holds, which may be a slip."""
        known = self._inputs[name].categories
        codes = match_categories(list(map(tidy, texts)), known)
        if absent := [text for text, code in zip(texts, codes, strict=True) if code < 0]:
            others = f", nor {len(absent) - 1:,} more of those named" if absent[1:] else ""
            fix = did_you_mean(absent[0], known) if len(known) <= _MAX_SUGGESTED else ""
            ending = f": {fix}" if fix else "."
            self.notes.append(f"No row has `{absent[0]}` in `{name}`{others}{ending}")

    def offset(self, origin: Origin) -> int:
        """The code of a quoted text; for a column, what is added to its positions where texts mix."""
        if origin.is_quoted:
            return self._quoted.setdefault(origin.text, len(self._quoted))
        return self.copied.setdefault(origin.text, (len(self.copied) + 1) * _BLOCK_SIZE)

    def mixed_codes(self, origins: frozenset[Origin], texts: list[str]) -> list[int]:
        """The codes that stand for any of the texts, in a value of these origins."""
        quoted = sorted(origin.text for origin in origins if origin.is_quoted)
        codes = [self._quoted[quoted[found]] for found in match_categories(texts, quoted) if found >= 0]
        for origin in sorted(origins):
            if not origin.is_quoted:
                positions = self.column_codes(origin.text, texts)
                codes += [self.offset(origin) + position for position in positions if position >= 0]
        return codes

    def texts(self, origins: frozenset[Origin]) -> dict[int, str]:
        """The text of each code. A category that training lacked has a code that is not among them."""
        return {
            self.offset(origin) + position: text
            for origin in sorted(origins)
            for position, text in enumerate(
                [origin.text] if origin.is_quoted else self.categories[origin.text]
            )
        }
