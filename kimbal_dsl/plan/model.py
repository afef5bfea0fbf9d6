"""A plan: every alternative and sweep of a spec, written out."""

from dataclasses import dataclass

from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.expressions.tree import RowStep
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.order import TERMINAL_OUTPUTS
from kimbal_dsl.language.syntax_tree import Argument, Call, Comparison, SpecNode, Stage, Word
from kimbal_dsl.methods.declare import Step
from kimbal_dsl.table import Schema


@dataclass(frozen=True)
class Source:
    """One data source of `data`, with its options bound."""

    call: Call
    options: DataOptions
    label: str


@dataclass(frozen=True)
class StageChoice:
    """One alternative of one stage. It has several candidates if it is tuned, each with its text."""

    verb: Word
    call: Call
    candidates: tuple[Step, ...]
    candidate_texts: tuple[str, ...]
    swept: tuple[Argument, ...] = ()
    implied: bool = False

    @property
    def step(self) -> Step:
        """The first candidate, which is the only one unless the stage is tuned."""
        return self.candidates[0]

    def verify(self, schema: Schema) -> None:
        """Raise a KimbalError if any candidate's parameters do not suit data of this schema."""
        for step in self.candidates:
            step.verify(schema)

    def __str__(self) -> str:
        return f"{self.verb} {self.call}"


@dataclass(frozen=True)
class Pipeline:
    """A chain of stages, the implied ones included.

    `names` are those of the `let`s that it came through; `label` tells it from its experiment's others.
    """

    choices: tuple[StageChoice, ...]
    names: tuple[str, ...] = ()
    label: str = ""

    @property
    def text(self) -> str:
        """The stages as written, without the implied ones."""
        return " | ".join(str(choice) for choice in self.choices if not choice.implied)

    @property
    def swept(self) -> tuple[Argument, ...]:
        """The arguments whose values a sweep chose."""
        return tuple(argument for choice in self.choices for argument in choice.swept)

    @property
    def choices_on_input_columns(self) -> tuple[StageChoice, ...]:
        """The choices that see the data's own columns: up to and including the first to change them."""
        changes = [choice.step.method.gives in ("transform", "features") for choice in self.choices]
        return self.choices[: changes.index(True) + 1] if any(changes) else self.choices

    @property
    def tuned(self) -> bool:
        return any(len(choice.candidates) > 1 for choice in self.choices)

    @property
    def predicts(self) -> bool:
        """Whether it ends in a model or in labels for nodes, and not in a table."""
        return self.choices[-1].step.method.gives in TERMINAL_OUTPUTS


@dataclass(frozen=True)
class EvalProtocol:
    """An evaluation protocol: one setting of `eval`'s options, with the arguments that a sweep chose."""

    evaluation: EvaluationOptions
    stage: Stage
    swept: tuple[Argument, ...]

    @property
    def label(self) -> str:
        return " ".join(map(str, self.swept))


@dataclass(frozen=True)
class Expectation:
    """One check of `expect`. `result` counts from 1, or is None for all; `within` widens `==`."""

    comparison: Comparison
    result: int | None
    within: float | None


@dataclass(frozen=True)
class Experiment:
    """One statement: every pipeline, on every source, under every protocol.

    `protocols` is empty without `eval`. `baseline` is a position in `pipelines`. `prepare` has the steps of
    `where` and `derive`, which each source's options hold too.
    """

    sources: tuple[Source, ...]
    pipelines: tuple[Pipeline, ...]
    protocols: tuple[EvalProtocol, ...] = ()
    metrics: tuple[str, ...] = ()
    compares: bool = False
    baseline: int | None = None
    expectations: tuple[Expectation, ...] = ()
    compares_each: bool = False
    prepare: tuple[RowStep, ...] = ()

    @property
    def size(self) -> int:
        """The number of results."""
        return max(len(self.sources), 1) * len(self.pipelines) * max(len(self.protocols), 1)


@dataclass(frozen=True)
class Plan:
    """A checked spec with its experiments, before any data is read."""

    source: SpecText
    spec: SpecNode
    experiments: tuple[Experiment, ...]
