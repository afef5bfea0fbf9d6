"""The typed contents of `run.json`. Field names are part of the run folder's format; properties are not."""

from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Literal, Self

from msgspec import Meta

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Percent
from kimbal_dsl.evaluation.accumulator import Estimate
from kimbal_dsl.evaluation.guessing import GuessingResult
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.evaluation.significance import SignificanceResult
from kimbal_dsl.evaluation.subgroups import SubgroupScores
from kimbal_dsl.language.syntax_tree import Argument, Number
from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.profiling.report import DataReport

FORMAT = 3
# Keys name folders, so a file from a stranger must not put a path in one.
Key = Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]
Status = Literal["waiting", "running", "done", "failed", "cancelled"]


@dataclass(frozen=True)
class DataRecord:
    """A data set of the run: its name in the spec, its cache key, and how it was read."""

    name: str
    key: Key
    report: DataReport


@dataclass(frozen=True)
class ArgumentRecord:
    """A `name=value` of the spec. `written` is the value's own spelling, such as `5%` for 0.05.

    `name` is empty where the spec leaves it out, as in `cost(9)`.
    """

    name: str
    value: float | str
    written: str
    is_percent: bool = False

    @classmethod
    def from_argument(cls, argument: Argument) -> Self:
        name, value = "" if argument.key is None else str(argument.key), argument.value
        if isinstance(value, Number):
            return cls(name, float(value.value), str(value), isinstance(value.value, Percent))
        return cls(name, str(value), str(value))

    @property
    def text(self) -> str:
        return f"{self.name}={self.written}" if self.name else self.written


@dataclass(frozen=True)
class StageRecord:
    """One stage of a pipeline. `takes` lists the kinds of input that its method accepts, such as `graph`."""

    verb: str
    method: str
    arguments: tuple[ArgumentRecord, ...]
    takes: tuple[str, ...]
    implied: bool

    @property
    def call_text(self) -> str:
        """As in `smote(k=3)`."""
        if not self.arguments:
            return self.method
        return f"{self.method}({', '.join(argument.text for argument in self.arguments)})"

    @property
    def text(self) -> str:
        """As in `resample smote(k=3)`."""
        return f"{self.verb} {self.call_text}"


@dataclass(frozen=True)
class Failure:
    """Why a result failed. `stage` is a position in its `steps`, or None if no stage raised the error."""

    cause: str
    fix: str = ""
    stage: int | None = None

    @property
    def text(self) -> str:
        return str(KimbalError(self.cause, self.fix))


@dataclass(frozen=True)
class Note:
    """A sentence for the user, and the fits that raised it: the final fit, and `folds` of `total_folds`.

    A note that no fit raised is about the result as a whole.
    """

    sentence: str
    in_final_fit: bool = False
    folds: int = 0
    total_folds: int = 0

    @property
    def scope_text(self) -> str:
        """As in `the final fit and 3 of 10 folds`. Empty if it holds for the whole result."""
        if self.in_final_fit and self.folds == self.total_folds:
            return ""
        scopes = ["the final fit"] if self.in_final_fit else []
        if self.folds:
            scopes.append(f"{self.folds} of {self.total_folds} folds")
        return " and ".join(scopes)

    @property
    def text(self) -> str:
        return f"In {self.scope_text}: {self.sentence}" if self.scope_text else self.sentence


@dataclass(frozen=True)
class CotrainingCurves:
    """Learning curves of co-training, with a value for each round. All are shares of nodes.

    `labelled` is of all unlabelled nodes. The others are of the test nodes, and are empty without any:
    `tested` have a label by the round's end, and `right` have the right one. `content` and `links` are the
    accuracy if that learner labelled all the nodes left at the round's start.
    """

    labelled: tuple[float, ...] = ()
    right: tuple[float, ...] = ()
    tested: tuple[float, ...] = ()
    content: tuple[float, ...] = ()
    links: tuple[float, ...] = ()


@dataclass(frozen=True)
class GraphDiagnostics:
    """What a fit on a graph reports beside its predictions; each part is empty where it does not apply.

    `weights` are the stacking weights by base learner. `unreached` counts nodes that no label could reach.
    """

    weights: dict[str, float] = field(default_factory=dict)
    unreached: float | None = None
    curves: CotrainingCurves = CotrainingCurves()

    def as_trace(self) -> dict[str, tuple[float, ...]]:
        """The flat form that `kimbal run --json` prints under `trace`."""
        trace: dict[str, tuple[float, ...]] = {f"weight of {name}": (w,) for name, w in self.weights.items()}
        if self.unreached is not None:
            trace["unreached"] = (self.unreached,)
        return trace | {name: curve for name, curve in asdict(self.curves).items() if curve}


@dataclass(frozen=True)
class FinalRecord:
    """Summary of the refit on all rows. `facts` has an entry for each of the result's `steps`.

    `before` and `after` are class counts around resampling. `rules` is `Model.rule_count()`. `labelled`
    counts the nodes of a graph that the fit gave a class. `has_aggregated` says that the run folder keeps
    every node in the columns that `aggregate` made. A model that `is_unstorable` has no file. `is_readable`
    is `Model.is_readable`, or None where that does not apply or is not known.
    """

    has_model: bool
    resampled: bool
    before: dict[str, int]
    after: dict[str, int]
    removed: int
    rules: int | None
    notes: tuple[str, ...]
    facts: tuple[dict[str, Any], ...]
    labelled: int = 0
    diagnostics: GraphDiagnostics = field(default_factory=GraphDiagnostics)
    has_aggregated: bool = False
    is_unstorable: bool = False
    is_readable: bool | None = None
    seconds: float | None = field(default=None, compare=False)

    @property
    def has_table(self) -> bool:
        """Whether the run folder keeps the rows that this fit ended with."""
        return self.resampled or not self.has_model

    @property
    def trace(self) -> dict[str, tuple[float, ...]]:
        return self.diagnostics.as_trace()


@dataclass(frozen=True)
class Result:
    """One pipeline on one data set.

    `pipeline` is its text and `label` the least that tells it from its experiment's others. `steps`
    includes the implied stages. `sweep` holds the arguments that a sweep chose. `dataset` is a position in
    the record's `datasets`. `eval_options` is None without `eval`. `confusion` is summed over the runs, with
    a row for each true class. `diagnostics` is the mean over the folds. `guessing` is set once the whole run
    has ended, and so are `block_deviations`: by metric, the input of the bias correction of the best score.
    `own_data_key` names the stored data set as a saved model read it, which differs from the run's reading.
    `is_held_out` is false where that model was trained on some of the test rows.
    `fit_seconds` is the time of one fit: the median over the folds, or else that of the final fit.

    The properties give the typed fields as text or plain values, to be shown and never parsed.
    """

    data: str
    pipeline: str
    label: str
    names: tuple[str, ...]
    steps: tuple[StageRecord, ...]
    sweep: tuple[ArgumentRecord, ...]
    experiment: int
    dataset: int
    classes: tuple[str, ...]
    eval_options: EvaluationOptions | None
    model_key: Key
    scores_key: Key
    folds: int
    folds_done: int = 0
    status: Status = "waiting"
    failure: Failure | None = None
    metrics: dict[str, Estimate] = field(default_factory=dict)
    confusion: tuple[tuple[int | float, ...], ...] = ()  # Floats are sums of row weights.
    scoped_notes: tuple[Note, ...] = ()
    final: FinalRecord | None = None
    diagnostics: GraphDiagnostics = field(default_factory=GraphDiagnostics)
    subgroups: tuple[SubgroupScores, ...] = ()
    guessing: GuessingResult | None = None
    block_deviations: dict[str, tuple[float, ...]] = field(default_factory=dict)
    own_data_key: Key | None = None
    is_held_out: bool = True
    fit_seconds: float | None = field(default=None, compare=False)

    @property
    def stages(self) -> tuple[str, ...]:
        return tuple(step.text for step in self.steps)

    @property
    def is_open(self) -> bool:
        """Whether more fits are to come."""
        return self.status in ("waiting", "running")

    @property
    def is_tree(self) -> bool:
        """Whether it ends in `fit tree`, whose leaves `--json` and pinned specs do not count as rules."""
        return any((step.verb, step.method) == ("fit", "tree") for step in self.steps)

    @property
    def is_saved_model(self) -> bool:
        """Whether it scores a model of `fit saved`, which no fold refits."""
        return any((step.verb, step.method) == ("fit", "saved") for step in self.steps)

    @property
    def swept(self) -> dict[str, float | str]:
        return {argument.name: argument.value for argument in self.sweep}

    @property
    def evaluation(self) -> dict[str, Any] | None:
        return None if self.eval_options is None else dict(vars(self.eval_options))

    @property
    def error(self) -> str:
        return self.failure.text if self.failure else ""

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(note.text for note in self.scoped_notes)

    @property
    def trace(self) -> dict[str, tuple[float, ...]]:
        return self.diagnostics.as_trace()


@dataclass(frozen=True)
class ComparisonRecord:
    """The significance test of `compare` on one metric.

    `setting` holds swept `eval` options; `data` names the data sets that count.
    """

    experiment: int
    metric: str
    setting: str
    data: tuple[str, ...]
    verdict: SignificanceResult


@dataclass(frozen=True)
class ExpectationRecord:
    """The outcome of one `expect` on one result, which is given by its position in the record."""

    text: str
    result: int
    found: float | None
    holds: bool


@dataclass(frozen=True)
class RunRecord:
    """A whole run. `status` stays `running` in the folder of a run that was killed."""

    kimbal_run_format: int
    spec_name: str
    started: str
    versions: dict[str, str]
    datasets: tuple[DataRecord, ...]
    results: tuple[Result, ...]
    notes: tuple[str, ...] = ()
    comparisons: tuple[ComparisonRecord, ...] = ()
    expectations: tuple[ExpectationRecord, ...] = ()
    status: Status = "running"
    seconds: float = 0.0

    def positive_class(self, result: Result) -> str:
        """As the result spells it, which for a saved model may not be as the data does."""
        [position] = match_categories([self.datasets[result.dataset].report.positive], result.classes)
        return result.classes[position]

    @property
    def exit_status(self) -> int:
        """0 if done, 1 if failed, and otherwise the shell's status for Ctrl-C."""
        return {"done": 0, "failed": 1}.get(self.status, 130)
