"""What the user and the source say of each column, which wins over any guess."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from kimbal_dsl.core.errors import KimbalError, suggest
from kimbal_dsl.io.raw import DEFAULT_STYLE, CellDialect, RawTable, find_column, match_columns
from kimbal_dsl.parsing.arrow import is_text
from kimbal_dsl.parsing.distinct import tidy_texts
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.parsing.spelling import tidy


@dataclass(frozen=True)
class Hints:
    """What is known of a column before its cells are seen.

    `kind` is the one that was asked for, and `levels` the order that `ordered=` spells out. `given_missing`
    are the missing words that the user gave: unlike the default ones, they apply to declared categories.
    `typed` and `style` are the RawTable's. Only with `use_name` can a name make numbers codes or dates.
    `blank_rows` is the number of rows that may be empty in every column.
    """

    kind: Literal["numeric", "categorical", "ordered", "target"] | None = None
    levels: tuple[str, ...] = ()
    given_missing: frozenset[str] = frozenset()
    typed: bool = False
    style: CellDialect = DEFAULT_STYLE
    use_name: bool = False
    blank_rows: int = 0


class MissingValues:
    """`missing=`, as the `general` words (None for the default ones) and those for single columns."""

    def __init__(self, given: Sequence[str] | None, names: Collection[str], title: str) -> None:
        self._by_column: dict[str, set[str]] = {}
        general = []
        for entry in given or ():
            if named := split_column_prefix(entry, names, title):
                self._by_column.setdefault(named[0], set()).add(tidy(named[1]))
            else:
                general.append(entry)
        self.general = tuple(general) if general or (given is not None and not given) else None
        self._words, self._given = missing_words(self.general), frozenset(map(tidy, general))

    def words(self, name: str) -> frozenset[str]:
        """Every word that is missing in this column."""
        return self._words | self._by_column[name] if name in self._by_column else self._words

    def given(self, name: str) -> frozenset[str]:
        """Those of them that the user gave."""
        return self._given | self._by_column[name] if name in self._by_column else self._given

    def require_known_columns(self, raw: RawTable) -> None:
        """Refuse an entry such as `bpp: 999` that names no column, unless some cell says just that."""
        for entry in self.general or ():
            texts = (tidy_texts(array.unique()) for array in raw.columns.values() if is_text(array))
            if ": " in entry and not any(tidy(entry) in values for values in texts):
                name = entry.partition(": ")[0]
                raise KimbalError(
                    f"`missing=` names `{name}`, but {raw.title} has no such column",
                    suggest(name, raw.columns),
                )


def split_column_prefix(entry: str, names: Collection[str], title: str) -> tuple[str, str] | None:
    """The column that an entry such as `bp: 999` starts with, and the rest. A name may hold a colon too."""
    for colon in reversed([position for position, letter in enumerate(entry) if letter == ":"]):
        prefix = entry[:colon].strip()
        if name := match_columns([prefix], names, title).get(prefix):
            return name, entry[colon + 1 :].strip()
    return None


def ordered_columns(entries: Sequence[str], names: Collection[str], title: str) -> dict[str, tuple[str, ...]]:
    """Each column of `ordered=` with its levels, which are empty if it is to be sorted naturally."""
    columns: dict[str, tuple[str, ...]] = {}
    for entry in entries:
        if ":" not in entry or match_columns([entry], names, title):
            columns[find_column(entry, names, title)] = ()
            continue
        prefix, _, rest = entry.partition(":")
        name, text = split_column_prefix(entry, names, title) or (find_column(prefix, names, title), rest)
        levels = tuple(map(tidy, text.split(" < " if " < " in text else "<")))
        if len(levels) < 2 or not all(levels) or len(set(levels)) < len(levels):
            raise KimbalError(
                f"`ordered=` cannot read `{text[:60]}` as the order of `{name}`",
                f'name each category once, least first, as in "{name}: S < M < L"',
            )
        columns[name] = levels
    return columns
