"""What a model shows of itself, as plain data that the terminal, the dashboard and the report all draw."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.parsing.spelling import BOOLEAN_WORDS

# From a model's probabilities, as rows × classes, to those that its pipeline reports.
Calibrate = Callable[[np.ndarray], np.ndarray]
# What fits across half a printed page.
_FORM_LINE_CHARACTERS = 42


@dataclass(frozen=True, eq=False)
class RiskCurve:
    """The risk at each value of a model's score, and the score from which it predicts the class."""

    title: str
    score_name: str
    scores: np.ndarray
    risks: np.ndarray
    threshold: float


@dataclass(frozen=True)
class FormSection:
    """A question, and its answers, each with its points for every class that is scored."""

    title: str
    answers: tuple[tuple[str, tuple[str, ...]], ...]


@dataclass(frozen=True)
class Form:
    """A page on which to score one row by hand. `lookup` leads from the total to the risk."""

    target: str
    scored_classes: tuple[str, ...]
    sections: tuple[FormSection, ...]
    decision: str
    lookup: Grid | None = None

    @property
    def length(self) -> int:
        """About how many printed lines its sections take."""
        texts = (text for section in self.sections for text in (section.title, *dict(section.answers)))
        return sum(1 + len(text) // _FORM_LINE_CHARACTERS for text in texts)


@dataclass(frozen=True, eq=False)
class FoldEvidence:
    """What a run's `count` folds found, over `runs` repeats.

    `columns` has, by name, how many folds' rules tested each. `rules` is the share of folds that found each
    rule, or NaN. With two classes, the other arrays have an entry for each held-out prediction.
    """

    count: int
    runs: int
    columns: Mapping[str, int]
    rules: np.ndarray
    risk: np.ndarray
    is_positive: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True, eq=False)
class Display:
    """Every part is optional: a model with rules and an empty Display is shown as the list of its rules."""

    # Shown in place of that list, with row i for rule i. Without rules, a long one is cut: lead with
    # the rows that matter most.
    table: Grid | None = None
    # For a model without rules, the rows of `table` with unrounded numbers, for CSV and JSON.
    records: Sequence[Mapping[str, Any]] = ()
    # Tables and sentences that follow the table or the list.
    details: Sequence[Grid | str] = ()
    # What the dashboard calls the details, and what it shows of them where lines are few.
    details_name: str = "details"
    compact_details: Sequence[Grid | str] = ()
    curve: RiskCurve | None = None
    # Follows the number of rules in the list's title: "one for each leaf of the tree".
    rules_subtitle: str = ""
    # A sentence on what becomes of a row that matches no rule.
    unmatched: str = ""
    # The sentence above, if any, that says how the model decides. After `decide`, it is left out.
    decision: str = ""
    # What is said in place of a list of no rules.
    empty: str = ""
    form: Form | None = None
    # Whether `table` says all that the list of rules would, which is then left out beside it.
    replaces_rules: bool = False
    # This display with what the folds of its run found.
    with_folds: "Callable[[FoldEvidence], Display] | None" = None


def class_heading(target: str, name: str) -> str:
    """A class in a title or a heading, where a bare `1` or `yes` would say nothing."""
    return f"{target} = {name}" if name.isdecimal() or name.casefold() in BOOLEAN_WORDS else name


def risk_text(risk: float) -> str:
    """`37%`, with decimals only near the ends."""
    distance = min(risk, 1 - risk)
    if distance < 0.0001:
        return "<0.01%" if risk < 0.5 else ">99.99%"
    decimals = 2 if distance < 0.01 else 1 if distance < 0.1 else 0
    return f"{risk:.{decimals}%}"
