"""The contents of `run.json`. Field names are part of the run folder's format."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

from kimbal_dsl.evaluation.significance import Verdict
from kimbal_dsl.evaluation.tally import Estimate
from kimbal_dsl.profiling.report import DataReport

FORMAT = 1
# Keys name folders, so a file from a stranger must not put a path in one.
Key = Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]
# Figures of a fit on a graph, by name: one for each round of co-training, or just one.
Trace = dict[str, tuple[float, ...]]
Status = Literal["waiting", "running", "done", "failed", "cancelled"]


@dataclass(frozen=True)
class DataRecord:
    name: str
    key: Key
    report: DataReport


@dataclass(frozen=True)
class Final:
    """The fit on all rows. `facts` has an entry for each of the result's stages.

    Class counts are before and after resampling. `rules` is None for a model without any. `labelled` counts
    the nodes of a graph that it gave a class.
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
    trace: Trace = field(default_factory=dict)

    @property
    def has_table(self) -> bool:
        return self.resampled or not self.has_model


@dataclass(frozen=True)
class Result:
    """One pipeline on one data set.

    `pipeline` is its text and `label` the least that tells it from its experiment's others. `stages`
    includes the implied ones. `dataset` is a position in the record's `datasets`. `swept` holds the values
    that a sweep chose. `confusion` is summed over the runs, with a row for each true class. `trace` is
    the mean over the folds.
    """

    data: str
    pipeline: str
    label: str
    names: tuple[str, ...]
    stages: tuple[str, ...]
    swept: dict[str, float | str]
    experiment: int
    dataset: int
    classes: tuple[str, ...]
    evaluation: dict[str, Any] | None
    model_key: Key
    scores_key: Key
    folds: int
    folds_done: int = 0
    status: Status = "waiting"
    error: str = ""
    metrics: dict[str, Estimate] = field(default_factory=dict)
    confusion: tuple[tuple[int, ...], ...] = ()
    notes: tuple[str, ...] = ()
    final: Final | None = None
    trace: Trace = field(default_factory=dict)


@dataclass(frozen=True)
class Compared:
    """`compare` on one metric. `setting` holds swept `eval` options; `data` names the sets that count."""

    experiment: int
    metric: str
    setting: str
    data: tuple[str, ...]
    verdict: Verdict


@dataclass(frozen=True)
class Expected:
    """One `expect` on one result, by its position in the record."""

    text: str
    result: int
    found: float | None
    holds: bool


@dataclass(frozen=True)
class RunRecord:
    """`status` stays `running` in the folder of a run that was killed."""

    kimbal_run_format: int
    spec_name: str
    started: str
    versions: dict[str, str]
    datasets: tuple[DataRecord, ...]
    results: tuple[Result, ...]
    notes: tuple[str, ...] = ()
    comparisons: tuple[Compared, ...] = ()
    expectations: tuple[Expected, ...] = ()
    status: Status = "running"
    seconds: float = 0.0

    @property
    def exit_status(self) -> int:
        return {"done": 0, "failed": 1}.get(self.status, 130)
