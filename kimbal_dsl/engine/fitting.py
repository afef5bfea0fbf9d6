"""Fits chains of steps on training rows, as a prefix tree: chains that begin alike share that work."""

import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.engine.origins import restore_origins
from kimbal_dsl.methods.calibration import Calibration
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.graphs.graph import Graph, Labeling, TransductiveModel, concatenate_predictions
from kimbal_dsl.methods.model import Prediction, Transform
from kimbal_dsl.methods.pipeline import Constant, FittedPipeline
from kimbal_dsl.methods.registry import is_built_in
from kimbal_dsl.table import ORIGINAL, Table

Chain = tuple[Step, ...]
# A table with twice as many rows or more is thinned to about this size for calibration.
_MAX_CALIBRATION_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class FitState:
    """The state of a chain after some or all of its steps. `output` is the last output, of this `kind`.

    `input_table` holds the rows that the chain started from, and `table` those its last step saw or made.
    `facts` has an entry for each step. A chain that failed has an `error`, raised by the step at position
    `failed_step`. On linked data, `graph` is what the chain started from, in which only the labels of
    `input_table` are known.
    """

    kind: str
    output: Any
    input_table: Table
    table: Table
    transforms: tuple[Transform, ...] = ()
    notes: tuple[str, ...] = ()
    facts: tuple[dict[str, Any], ...] = ()
    error: KimbalError | None = None
    failed_step: int | None = None
    graph: Graph | None = None
    resampled: bool = False

    @classmethod
    def start(cls, table: Table) -> "FitState":
        """The state before any step, on training rows."""
        return cls("table", table, table, table)

    @classmethod
    def from_graph(cls, graph: Graph) -> "FitState":
        """The state before any step, on a graph with its training labels."""
        known = graph.nodes.take(graph.known)
        return cls("graph", graph, known, known, graph=graph)

    def as_table(self) -> "FitState":
        """The same, with bins turned into categorical columns, or a graph into its known nodes' content."""
        if self.kind == "graph":
            known = self.output.as_table().take(self.output.known)
            return replace(self, kind="table", output=known, input_table=known, table=known)
        return self._with_transform(self.output.as_transform()) if self.kind == "items" else self

    def pipeline(self) -> FittedPipeline:
        """The fitted pipeline, with its probabilities corrected for any resampling."""
        return self._pipeline

    @cached_property
    def _pipeline(self) -> FittedPipeline:
        """Calibration where resampling removed rows; prior correction where it only shifted the classes."""
        if self.kind == "labelling":
            return FittedPipeline(self.input_table.schema, (), TransductiveModel())
        uncalibrated = FittedPipeline(self.input_table.schema, self.transforms, self.output)
        if self.table.y is self.input_table.y:
            return uncalibrated
        lost_rows = self.resampled and (self.table.origin[:, 0] == ORIGINAL).sum() < len(self.input_table)
        if lost_rows and not self.output.calibrates_itself:
            rows = self._calibration_rows()
            return replace(
                uncalibrated, calibration=Calibration.fit(uncalibrated.predict(rows.X).proba, rows.y)
            )
        real_counts, fitted_counts = self.input_table.class_counts, self.table.class_counts
        if np.array_equal(real_counts * fitted_counts.sum(), fitted_counts * real_counts.sum()):
            return uncalibrated
        return replace(
            uncalibrated,
            reweighting=np.where(fitted_counts > 0, real_counts / np.maximum(fitted_counts, 1), 1.0),
        )

    def _calibration_rows(self) -> Table:
        """The real training rows; of a large table, a systematic sample stratified by class."""
        stride = len(self.input_table) // _MAX_CALIBRATION_ROWS
        return (
            self.input_table.take(np.argsort(self.input_table.y, kind="stable")[::stride])
            if stride > 1
            else self.input_table
        )

    def predict_nodes(self, rows: np.ndarray) -> Prediction:
        """Predict some of its graph's unlabelled nodes."""
        if self.kind == "labelling":
            return self.output.prediction_for(rows)
        assert self.graph is not None
        pipeline, X = self.pipeline(), self.graph.as_table().X
        return concatenate_predictions(
            pipeline.predict(X.take(part, 0)) for part in self.graph.row_chunks(rows)
        )

    def _table_before_resampling(self) -> Table:
        """The original training rows, in the columns that the transforms so far give."""
        table = self.input_table
        for transform in self.transforms:
            table = replace(table, X=transform.apply(table.X), schema=transform.schema)
        return table

    def _with_transform(self, transform: Transform) -> "FitState":
        table = replace(self.table, X=transform.apply(self.table.X), schema=transform.schema)
        return replace(
            self, kind="table", output=table, table=table, transforms=(*self.transforms, transform)
        )

    def fit_step(self, step: Step, context: Context) -> "FitState":
        """Fit one more step on this state's output, and return the new state."""
        fit = self if self.kind in step.method.takes else self.as_table()
        context.unsampled = fit._table_before_resampling if fit.resampled else None
        product = step(fit.output, context)
        kind = "labelling" if isinstance(product, Labeling) else step.method.gives
        if kind == "table" and not is_built_in(step.method):
            product = restore_origins(product, fit.table)
        table = product if kind == "table" else fit.table
        notes, facts = (*fit.notes, *context.notes), (*fit.facts, context.facts)
        resampled = fit.resampled or step.verb == "resample"
        fit = replace(
            fit, kind=kind, output=product, table=table, notes=notes, facts=facts, resampled=resampled
        )
        return fit._with_transform(product) if kind == "transform" else fit


def fit_chains(
    start: FitState, chains: Sequence[Chain], seed: tuple[int, ...], inspected: bool
) -> Iterator[tuple[int, FitState]]:
    """Yield each chain's position and its fit, depth first, so that few fits are in memory at once."""
    present_classes = np.flatnonzero(start.table.class_counts)
    if len(present_classes) == 1:
        model = Constant(int(present_classes[0]), len(start.table.schema.classes))
        note = "The training rows held a single class, so every row was given that class."
        constant = replace(start, kind="model", output=model, notes=(note,))
        if (graph := start.graph) is not None:
            certain = Labeling.of(graph, np.tile(graph.prior, (len(graph.unknown), 1)))
            constant = replace(constant, kind="labelling", output=certain)
        return ((position, constant) for position in range(len(chains)))
    return _fit_prefix_tree(start, list(enumerate(chains)), (), seed, inspected)


def _fit_prefix_tree(
    fit: FitState, chains: list[tuple[int, Chain]], prefix: Chain, seed: tuple[int, ...], inspected: bool
) -> Iterator[tuple[int, FitState]]:
    """Finish the chains that share `prefix`, whose state is `fit`. Each distinct next step is fitted once."""
    depth = len(prefix)
    branches: dict[Step, list[tuple[int, Chain]]] = {}
    for position, chain in chains:
        if fit.error or len(chain) == depth:
            yield position, fit
        else:
            branches.setdefault(chain[depth], []).append((position, chain))
    siblings = tuple(branches)
    shared: dict[Any, Any] = {}
    for step, branch in branches.items():
        raise_if_cancelled()
        followers = tuple(dict.fromkeys(chain[depth + 1] for _, chain in branch if len(chain) > depth + 1))
        context = Context(
            (*seed, *_random_stream(step, prefix)), [], {}, inspected, followers, siblings, shared
        )
        try:
            child = fit.fit_step(step, context)
        except (Exception, SystemExit) as error:
            child = replace(fit, error=to_user_error(f"`{step.verb} {step.name}`", error), failed_step=depth)
        yield from _fit_prefix_tree(child, branch, (*prefix, step), seed, inspected)


def _random_stream(step: Step, prefix: Chain) -> tuple[int, int]:
    """Seed entropy for a step, which other stages, other alternatives and its parameters leave alone."""
    repeats = sum(earlier.method is step.method for earlier in prefix)
    return zlib.crc32(f"{step.verb} {step.name}".encode()), repeats


def to_user_error(stage: str, error: BaseException) -> KimbalError:
    """Wrap any error as a KimbalError that names the stage. KIMBAL_DEBUG re-raises an unexpected one."""
    if isinstance(error, KimbalError):
        return KimbalError(f"{stage}: {error.cause}", error.fix)
    if isinstance(error, MemoryError):
        return KimbalError(f"{stage} ran out of memory", "use fewer rows, columns or `--jobs`")
    if os.environ.get("KIMBAL_DEBUG"):
        raise error
    cause = f"{stage} failed unexpectedly ({type(error).__name__}: {error})"
    return KimbalError(cause, "please report it, with the traceback that KIMBAL_DEBUG=1 shows")
