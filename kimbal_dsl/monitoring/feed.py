"""Data validation before predicting: finds a tested column that is mostly blank, unseen or out of range."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.methods.model_selection import sample_rows
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.methods.training_summary import MISSING_BIN, UNSEEN_BIN, ColumnSummary, TrainingSummary
from kimbal_dsl.monitoring.stability import ACT_PSI, Stability
from kimbal_dsl.rules.conditions import MISSING, value_text
from kimbal_dsl.table import Column, Schema, Table

# Fewer rows are single cases, any of which may be odd, and not a feed.
MIN_ROWS = 20
# With this share of gaps in training, or of new categories, a whole segment of the population may have them.
_COMMON_SHARE = 0.05
# A value is far out if it is this many times less than the least of a positive column,
_BELOW_LEAST_FACTOR = 3
# or this many times less or greater than nearly all in size, as after a change of unit.
_MAGNITUDE_FACTOR = 10
# Rows in memory are judged by a sample of this many.
_MAX_SAMPLE_ROWS = 5_000
# A wide table may have a fault, or gaps, in every column.
_MAX_COLUMNS_SHOWN = 5
_YEAR = re.compile(r"(?<!\d)(19|20)\d\d")


@dataclass(frozen=True)
class Fault:
    """What is wrong with the column at this position of the schema, as a clause that names it."""

    column: int
    text: str


def moves_with_time(column: Column) -> bool:
    """Whether it holds dates, or periods such as `2024-Q1`, which later rows are bound to leave behind."""
    names = column.categories or column.order
    return column.is_date or bool(names and all(map(_YEAR.search, names)))


class FeedCheck:
    """Counts the cells of a model's tested columns, batch by batch, in constant memory.

    `histograms` and `n_outliers` have an entry for each column of `summary`, if the model has one.
    """

    def __init__(self, schema: Schema, summary: TrainingSummary | None) -> None:
        self.schema, self.summary = schema, summary or TrainingSummary(1, ())
        self.rows = 0
        self.histograms = [np.zeros(len(column.counts)) for column in self.summary.columns]
        self.n_outliers = np.zeros(len(self.histograms), np.int64)
        self._outlier_examples: dict[int, float] = {}
        # The gaps of each tested column that has no summary: all that can be counted of it.
        self._unsummarized_gaps: dict[int, int] = {}
        self._needing_values: list[int] = []
        self._is_neutral = True
        self._from_labels = frozenset[int]()

    @classmethod
    def of(cls, pipeline: FittedPipeline) -> Self:
        check = cls(pipeline.schema, pipeline.summary)
        summarized = {column.column for column in check.summary.columns}
        check._unsummarized_gaps = {j: 0 for j in pipeline.input_columns() if j not in summarized}
        check._needing_values = _typed_columns_needing_values(pipeline)
        check._is_neutral = pipeline.model.neutralizes_gaps or pipeline.imputer is not None
        # Which labels are known is no matter of the feed, and reading the graph has a note on it.
        check._from_labels = pipeline.aggregation.label_columns if pipeline.aggregation else frozenset()
        return check

    def add(self, X: np.ndarray) -> None:
        self.rows += len(X)
        for j in self._unsummarized_gaps:
            self._unsummarized_gaps[j] += int(np.count_nonzero(np.isnan(X[:, j])))
        for i, column in enumerate(self.summary.columns):
            cells = np.ascontiguousarray(X[:, column.column])
            self.histograms[i] += column.histogram(cells)
            if (is_outlier := _is_outlier(cells, column, self.schema.columns[column.column])).any():
                self.n_outliers[i] += np.count_nonzero(is_outlier)
                self._outlier_examples.setdefault(i, cells[is_outlier.argmax()])

    def stability(self, i: int) -> Stability:
        """That of the i-th summarized column."""
        return Stability.of(self.summary.columns[i].counts, self.summary.rows, self.histograms[i])

    def faults(self) -> list[Fault]:
        """The broken columns. One that often had gaps or new categories is excused in a segment."""
        if self.rows < MIN_ROWS:
            return []
        suspects = {i: found for i in range(len(self.histograms)) if (found := self._diagnose(i))}
        is_segment = any(is_excusable for _, is_excusable in suspects.values()) and any(
            self.stability(i).reaches(ACT_PSI, len(self.histograms))
            for i, column in enumerate(self.summary.columns)
            if i not in suspects and not moves_with_time(self.schema.columns[column.column])
        )
        faults = [
            Fault(self.summary.columns[i].column, text)
            for i, (text, is_excusable) in suspects.items()
            if not (is_excusable and is_segment)
        ]
        for j in self._mostly_blank():
            if j in self._needing_values:
                count = f"{self._unsummarized_gaps[j]:,} of {pluralize(self.rows, 'row')}"
                text = f"{self._subject(j)} is empty in {count}, and the card has no `missing` line for it"
                faults.append(Fault(j, text))
        return faults

    def _mostly_blank(self) -> list[int]:
        """Of the columns that have no summary."""
        return [j for j, count in self._unsummarized_gaps.items() if 2 * count > self.rows >= MIN_ROWS]

    def _subject(self, position: int) -> str:
        """A column's name and, if it is derived, the file's columns behind it."""
        name, sources = self.schema.columns[position].name, self.schema.source_columns([position])
        if name not in self.schema.program.derived or not sources:
            return f"`{name}`"
        return f"`{name}` (from {format_names([column.name for column in sources])})"

    def _diagnose(self, i: int) -> tuple[str, bool] | None:
        """The i-th column's fault, if any, and whether one segment of an honest population could have it."""
        trained, counts = self.summary.columns[i], self.histograms[i]
        column = self.schema.columns[trained.column]
        if trained.column in self._from_labels:
            return None
        blank, unseen, outliers = int(counts[MISSING_BIN]), int(counts[UNSEEN_BIN]), int(self.n_outliers[i])
        usual = trained.counts[MISSING_BIN] / trained.counts.sum()
        subject, of_all = self._subject(trained.column), f"of {pluralize(self.rows, 'row')}"
        if (
            usual < 0.5
            and blank > self.rows * (1 + usual) / 2
            and not (column.order and moves_with_time(column))
        ):
            state = "empty or an unknown category" if column.order else "empty"
            before = f"{usual:.1%}" if self.summary.had_gaps(trained) else "none"
            text = f"{subject} is {state} in {blank:,} {of_all}, against {before} in training"
            return text, usual >= _COMMON_SHARE
        n_present = self.rows - blank
        if n_present < MIN_ROWS / 2 or moves_with_time(column):
            return None
        if trained.novelty < 0.5 and unseen > n_present * (1 + trained.novelty) / 2:
            known = format_names(column.categories or ())
            text = f"{subject} has a value that training lacked in {unseen:,} {of_all}"
            return f"{text} (the model knows {known})", trained.novelty >= _COMMON_SHARE
        if trained.extent and outliers > n_present / 2:
            span, found, mostly = trained.extent, self._outlier_examples[i], ""
            if trained.magnitudes and span[0] <= found <= span[1]:  # Only outliers or zeros reach so far.
                span, mostly = trained.magnitudes, "sizes of mostly "
            low, high, example = (value_text(column, float(f"{value:.6g}")) for value in (*span, found))
            text = f"{subject} is far from its training values in {outliers:,} {of_all}"
            return f"{text} (such as {example}, against {mostly}{low} to {high})", False
        return None

    def gap_notes(self) -> list[str]:
        """A note for each column with gaps that had none in training or, if unknown, is mostly gaps."""
        blank = [self.schema.columns[j].name for j in self._mostly_blank() if j not in self._needing_values]
        if blank:
            return [
                f"Most cells of {format_names(blank)} are empty. The model keeps no summary of its training "
                "rows to say whether that is usual, so check the file."
            ]
        gaps = {
            self.schema.columns[column.column].name: int(counts[MISSING_BIN])
            for column, counts in zip(self.summary.columns, self.histograms, strict=True)
            if counts[MISSING_BIN]
            and not self.summary.had_gaps(column)
            and column.column not in self._from_labels
        }
        return _new_gap_notes(gaps, self.rows) if self._is_neutral else []


def _typed_columns_needing_values(pipeline: FittedPipeline) -> list[int]:
    """The columns that a person wrote into a card, so that they have no summary, with no line for a gap."""
    if not pipeline.model.neutralizes_gaps or pipeline.transforms:
        return []
    rules, summary = pipeline.model.rule_table(), pipeline.summary
    if rules is None or (summary is None and rules.covered.any()):  # Fitted by an older release.
        return []
    conditions = rules.conditions
    excused = set(conditions.column[conditions.operator == MISSING].tolist())
    excused |= {column.column for column in summary.columns} if summary else set()
    return [j for j in rules.tested_columns() if j not in excused]


def _new_gap_notes(gaps: dict[str, int], n_rows: int) -> list[str]:
    """The notes for these counts of new gaps, by column name."""
    notes = [
        f"`{name}` had no gaps in training, and has one in {count:,} of {pluralize(n_rows, 'row')}. "
        "Such a cell counts as average."
        for name, count in list(gaps.items())[:_MAX_COLUMNS_SHOWN]
    ]
    more = list(gaps)[_MAX_COLUMNS_SHOWN:]
    return [*notes, f"The like goes for {format_names(more)}."] if more else notes


def describe_faults(faults: list[Fault], title: str) -> str:
    """The cause of a refusal. `title` names the rows."""
    texts = [fault.text for fault in faults[:_MAX_COLUMNS_SHOWN]]
    if more := len(faults) - len(texts):
        texts.append(f"and {pluralize(more, 'more column')}")
    return f"{title} looks broken: {'; '.join(texts)}"


def refusal(faults: list[Fault], title: str, override: str) -> KimbalError:
    """The error for a broken feed. `override` is how the caller scores it all the same."""
    return KimbalError(
        describe_faults(faults, title),
        f"check where the column comes from, and its unit; if the rows are right, {override}",
    )


def check_rows(pipeline: FittedPipeline, X: np.ndarray) -> tuple[list[Fault], list[str]]:
    """The faults of rows in memory, and the notes on their new gaps. Sound rows cost little."""
    summary = pipeline.summary or TrainingSummary(1, ())
    n_gaps = np.count_nonzero(np.isnan(X), axis=0)
    if len(X) >= MIN_ROWS and (
        (2 * n_gaps[pipeline.input_columns()] > len(X)).any()
        or _may_be_broken(summary, X[sample_rows(len(X), _MAX_SAMPLE_ROWS)])
    ):
        check = FeedCheck.of(pipeline)
        check.add(X)
        return check.faults(), check.gap_notes()
    gaps = {
        pipeline.schema.columns[column.column].name: int(n_gaps[column.column])
        for column in summary.columns
        if n_gaps[column.column] and not summary.had_gaps(column)
    }
    return [], _new_gap_notes(gaps, len(X))


def check_test_rows(training: Table, test: Table) -> list[Fault]:
    """The faults of a test file in any feature, as no model has yet chosen among them."""
    check = FeedCheck(training.schema, TrainingSummary.of(training, range(len(training.schema.columns))))
    check.add(test.X)
    return check.faults()


def _may_be_broken(summary: TrainingSummary, X: np.ndarray) -> bool:
    """A quick screen: whether some column has many cells that are no value in its usual range."""
    bounds = np.empty((len(summary.columns), 4))
    for row, column in zip(bounds, summary.columns, strict=True):
        no_limits = (-np.inf, np.inf) if column.groups is None else (0, np.inf)
        row[:2], row[2:] = column.extent or no_limits, column.magnitudes or (0, np.inf)
    cells, (low, high, smallest, largest) = X[:, [column.column for column in summary.columns]], bounds.T
    sizes = abs(cells)
    is_usual = (cells >= low) & (cells <= high) & (sizes <= largest) & ((sizes >= smallest) | (cells == 0))
    # A fault needs over half of the cells; the margin is for the sample's noise.
    return bool((is_usual.mean(0) < 0.6).any())


def _is_outlier(cells: np.ndarray, trained: ColumnSummary, column: Column) -> np.ndarray:
    """The mask of the numbers that are far outside the training range, or of another order of magnitude."""
    if trained.extent is None or column.is_date or column.order or trained.extent[0] == trained.extent[1]:
        return np.zeros(len(cells), np.bool_)
    least, greatest = trained.extent
    # The margin grows with the size of the values, so that a year or a counter may move on.
    span = greatest - least
    low, high = least - max(span, abs(least) / 2), greatest + max(span, abs(greatest) / 2)
    is_outlier = (cells < (max(low, least / _BELOW_LEAST_FACTOR) if least > 0 else low)) | (cells > high)
    if trained.magnitudes:
        sizes, (smallest, largest) = abs(cells), trained.magnitudes
        is_outlier |= (sizes > largest * _MAGNITUDE_FACTOR) | (sizes > 0) & (
            sizes < smallest / _MAGNITUDE_FACTOR
        )
    return is_outlier
