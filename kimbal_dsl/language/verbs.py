"""The verbs, in the order that stages take, and the options of those that are not methods."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from kimbal_dsl.core.params import Count, Flag, Name, Parameter, Real, declared_parameters
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.io.options import DataOptions


@dataclass(frozen=True)
class CompareOptions:
    baseline: Annotated[str | None, Name("What the others are tested against; else the best", "pipeline")] = (
        None
    )
    each: Annotated[bool, Flag("Give a verdict for each data set, instead of one across them")] = False


@dataclass(frozen=True)
class ExpectOptions:
    result: Annotated[int | None, Count("Apply to this result of the experiment alone, counted from 1")] = (
        None
    )
    within: Annotated[
        float | None, Real("How far `==` may be off; else half of the last digit written", inclusive=True)
    ] = None


@dataclass(frozen=True)
class Verb:
    """A verb's declaration. Stages go in rising `rank`. `options` is the dataclass of one without methods."""

    name: str
    rank: int
    text: str
    example: str
    options: type | None = None
    repeats: bool = False

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return declared_parameters(self.options) if self.options else {}


VERBS = {
    verb.name: verb
    for verb in (
        Verb(
            "data",
            -1,
            "Names the data: a sample, or a quoted path.",
            'data "clinic.csv"(target=relapse)',
            DataOptions,
        ),
        Verb(
            "where",
            0,
            "Keeps the rows for which a condition holds, in training and scoring.",
            'where age >= 21 and status != "Current"',
            repeats=True,
        ),
        Verb(
            "derive",
            0,
            "Computes new columns from each row. The model keeps the recipe.",
            "derive ltv = amount / price, late = days(due, paid) > 30",
            repeats=True,
        ),
        Verb("links", 1, "Chooses which nodes of linked data count as neighbours.", "links cocite"),
        Verb(
            "aggregate",
            2,
            "Turns linked data into a table that describes each node's neighbours.",
            "aggregate neighbours",
        ),
        Verb("reduce", 3, "Keeps fewer columns.", "reduce select", repeats=True),
        Verb("resample", 3, "Adds or removes training rows.", "resample ksi(k=auto)", repeats=True),
        Verb("discretize", 4, "Turns numbers into the conditions that rules use.", "discretize mdlp"),
        Verb("mine", 5, "Finds rules.", "mine car(minsup=10%, minconf=60%)"),
        Verb("prune", 6, "Drops rules.", "prune coverage", repeats=True),
        Verb("vote", 7, "Says how matching rules decide a row's class.", "vote weighted"),
        Verb("fit", 7, "Fits a classifier.", "fit bagging(trees=25)"),
        Verb("try", 7, "Runs pipelines that `let` has named.", "try paper, forest", repeats=True),
        Verb(
            "decide", 8, "Chooses the risk from which a model predicts the positive class.", "decide top(5%)"
        ),
        Verb(
            "eval",
            9,
            "Scores each pipeline on rows that it never saw.",
            "eval gmean, auc cv=10 runs=20",
            EvaluationOptions,
        ),
        Verb("compare", 10, "Tests whether the pipelines differ.", "compare baseline=smote", CompareOptions),
        Verb(
            "expect", 10, "Fails the run unless a figure holds.", "expect gmean >= 0.8", ExpectOptions, True
        ),
    )
}
