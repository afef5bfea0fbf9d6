"""Fits chains of steps on training rows, as a prefix tree: chains that begin alike share that work."""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.engine.calibrator import Calibrator, PredictRows, Refits
from kimbal_dsl.engine.inner_folds import InnerFolds
from kimbal_dsl.engine.origins import restore_origins
from kimbal_dsl.engine.timing import TimedCache, fit_clock
from kimbal_dsl.language.order import TERMINAL_OUTPUTS
from kimbal_dsl.methods.decisions.decision import Decision
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.estimators.registration import adapt_product
from kimbal_dsl.methods.graphs.aggregate import NodeFeatures
from kimbal_dsl.methods.graphs.graph import Graph, Labeling, TransductiveModel, concatenate_predictions
from kimbal_dsl.methods.imputation import with_imputer
from kimbal_dsl.methods.model import Prediction, Transform
from kimbal_dsl.methods.pipeline import Constant, FittedPipeline
from kimbal_dsl.methods.registry import is_built_in
from kimbal_dsl.table import Table

Chain = tuple[Step, ...]
# From an inner fold to the state of a chain that was fitted without it.
Refit = Callable[[int], "FitState"]


@dataclass(frozen=True, eq=False)
class FitState:
    """The state of a chain after some or all of its steps. `output` is the last output, of this `kind`.

    `input_table` holds the rows that the chain started from, and `table` those its last step saw or made.
    `facts` has an entry for each step. A chain that failed has an `error`, raised by the step at position
    `failed_step`. On linked data, `graph` is what the chain started from, in which only the labels of
    `input_table` are known. After `aggregate`, `features` has every node, and `input_table` has its columns.

    `folds` splits `input_table`, and `refit(fold)` is the state of the same steps without that fold. A state
    that predicts has a `calibrator`, which uses those, and after `decide` a `decision`. `seconds` is what
    the steps up to the model would have taken with no other chain to share their work.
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
    folds: InnerFolds | None = None
    refit: Refit | None = None
    calibrator: Calibrator | None = None
    decision: Decision | None = None
    seconds: float = 0.0
    features: NodeFeatures | None = None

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
        """The fitted pipeline, with its calibration and its decision."""
        return self._pipeline

    @cached_property
    def _pipeline(self) -> FittedPipeline:
        pipeline = self.uncalibrated_pipeline()
        if self.calibrator is not None:
            pipeline = pipeline.with_calibration(self.calibrator.calibration)
        return pipeline if self.decision is None else pipeline.with_decision(self.decision)

    def uncalibrated_pipeline(self) -> FittedPipeline:
        """The transforms and the model alone."""
        if self.kind == "labelling":
            return FittedPipeline(self.input_table.schema, (), TransductiveModel())
        if self.output.is_prefitted:
            return self.output.pipeline
        aggregation = self.features.aggregation if self.features else None
        return FittedPipeline(self.input_table.schema, self.transforms, self.output, aggregation=aggregation)

    def node_blocks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Some of its graph's nodes as rows for `pipeline`, a block at a time."""
        assert self.graph is not None
        if self.features is not None:
            return map(self.features.cells, self.features.row_chunks(rows))
        X = self.graph.as_table().X
        return (X.take(part, 0) for part in self.graph.row_chunks(rows))

    def predict_nodes(self, rows: np.ndarray, calibrated: bool = True) -> Prediction:
        """Predict some of its graph's unlabelled nodes."""
        pipeline = self.pipeline() if calibrated else self.uncalibrated_pipeline()
        if self.kind == "labelling":
            return pipeline.finish(self.output.prediction_for(rows))
        blocks = self.node_blocks(rows)
        return concatenate_predictions(
            with_imputer(pipeline, self.input_table, block).predict(block) for block in blocks
        )

    def typical_prediction(self) -> tuple[Prediction, np.ndarray] | None:
        """Risks and decisions spread as those of new rows will be, and the rows' weights in the population.

        They are made inside the training rows; None where those held one class.
        """
        if self.calibrator is None:
            return None
        rows, positive = self.calibrator.spread(), self.input_table.schema.positive
        labels = self.decision.labels(rows.proba, positive) if self.decision else rows.labels
        return Prediction(labels, rows.proba), rows.weight

    def without_fold(self, fold: int) -> "FitState":
        """The state before any step, on the training rows of an inner fold."""
        assert self.folds is not None
        training, _ = self.folds.split(fold)
        if self.graph is None:
            start = FitState.start(self.input_table.take(training))
        else:
            start = FitState.from_graph(self.graph.with_known_labels(self.graph.known[training]))
        return replace(start, folds=InnerFolds(self.folds.outer, self.folds.rows[training]))

    def with_calibrator(self, out_of_bag: PredictRows | None, stand_in: Refit | None) -> "FitState":
        """The same, for a state that predicts, with a calibrator that has yet to do any work."""
        assert self.folds is not None and self.refit is not None
        pipeline, X = self.uncalibrated_pipeline(), self.input_table.X
        predict = None if self.kind == "labelling" else lambda rows: pipeline.predict(X.take(rows, 0))
        model = pipeline.model if self.kind == "labelling" else self.output
        refits = Refits(partial(self._predict_fold, self.refit))
        stand_ins = Refits(partial(self._predict_fold, stand_in)) if stand_in else refits
        calibrator = Calibrator(
            self.input_table, self.table, model, self.folds, predict, refits, stand_ins, out_of_bag
        )
        return replace(self, calibrator=calibrator)

    def _predict_fold(self, fit_without: Refit, fold: int, rows: np.ndarray) -> Prediction | None:
        """Predict these rows of `input_table` by the refit without their fold; None if that failed."""
        if (refit := fit_without(fold)).error:
            return None
        if self.graph is not None:
            return refit.predict_nodes(self.graph.known[rows], calibrated=False)
        return refit.uncalibrated_pipeline().predict(self.input_table.X.take(rows, 0))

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
        if step.method.gives == "decision":
            assert self.calibrator is not None
            decision = step(self.calibrator.risks(), context)
            notes, facts = (*self.notes, *context.notes), (*self.facts, context.facts)
            return replace(self, decision=decision, notes=notes, facts=facts)
        fit = self if self.kind in step.method.takes else self.as_table()
        context.unsampled = fit._table_before_resampling if fit.resampled else None
        if fit.kind == "graph" and fit.folds is not None:
            context.groups, context.times = fit.folds.outer.groups, fit.folds.outer.times
        if fit.folds is not None and fit.folds.outer.groups is not None:
            context.row_groups = fit.folds.outer.groups[fit.folds.rows]
        is_as_given = fit.table.y is fit.input_table.y and fit.table.schema is fit.input_table.schema
        if fit.graph is None and fit.folds is not None and is_as_given:
            context.group_folds = fit.folds.group_folds
        product = adapt_product(step(fit.output, context), step.method.gives, fit.table, context)
        if isinstance(product, NodeFeatures):
            known = product.table(fit.output.known)
            notes, facts = (*fit.notes, *context.notes), (*fit.facts, context.facts)
            fit = replace(fit, features=product, input_table=known, table=known, notes=notes, facts=facts)
            return replace(fit, kind="table", output=known)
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
    is_saved = [any((step.verb, step.name) == ("fit", "saved") for step in chain) for chain in chains]
    branches = list(enumerate(chains))
    if len(present_classes) == 1:
        model = Constant(int(present_classes[0]), len(start.table.schema.classes))
        note = "The training rows held a single class, so every row was given that class."
        constant = replace(start, kind="model", output=model, notes=(note,))
        if (graph := start.graph) is not None:
            certain = Labeling.of(graph, np.tile(graph.prior, (len(graph.unknown), 1)))
            constant = replace(constant, kind="labelling", output=certain)
        yield from ((position, constant) for position, _ in branches if not is_saved[position])
        branches = [branch for branch in branches if is_saved[branch[0]]]
    start = replace(start, folds=start.folds or InnerFolds.stratified(start.input_table.y))
    start = replace(start, refit=cache(start.without_fold))
    yield from _fit_prefix_tree(start, branches, (), seed, inspected)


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
    shared = TimedCache()
    shared_by_fold: dict[int, dict[Any, Any]] = {}
    for step, branch in branches.items():
        raise_if_cancelled()
        followers = tuple(dict.fromkeys(chain[depth + 1] for _, chain in branch if len(chain) > depth + 1))
        context = Context(
            (*seed, *_random_stream(step, prefix)), [], {}, inspected, followers, siblings, shared
        )
        start = fit_clock()
        child = _try_step(fit, step, context)
        seconds = fit.seconds + fit_clock() - start + shared.take_saved_seconds()
        if not child.error and step.method.gives != "decision":
            refit = partial(_refit_step, fit, context, shared_by_fold)
            child = replace(child, seconds=seconds, refit=cache(partial(refit, step)))
            if child.kind in TERMINAL_OUTPUTS:
                assert child.folds is not None
                is_honest = child.folds.rows_are_independent or context.out_of_bag_keeps_groups
                stand_in = cache(partial(refit, context.stand_in)) if context.stand_in else None
                child = child.with_calibrator(context.out_of_bag if is_honest else None, stand_in)
            if context.decision is not None:
                child = _decide_within_step(child, context.decision)
        yield from _fit_prefix_tree(child, branch, (*prefix, step), seed, inspected)


def _try_step(fit: FitState, step: Step, context: Context) -> FitState:
    """The state after one more step, or with the error that it raised."""
    try:
        return fit.fit_step(step, context)
    except (Exception, SystemExit) as error:
        explained = to_user_error(f"`{step.verb} {step.name}`", error)
        return replace(fit, error=explained, failed_step=len(fit.facts))


def _decide_within_step(fit: FitState, decision: Step) -> FitState:
    """Apply the decision that a model's own parameters ask for. Its facts join those of the model's step."""
    decided = _try_step(fit, decision, Context())
    if decided.error:
        return replace(decided, failed_step=len(fit.facts) - 1)
    return replace(decided, facts=(*fit.facts[:-1], fit.facts[-1] | decided.facts[-1]))


def _refit_step(
    parent: FitState, context: Context, shared_by_fold: dict[int, dict[Any, Any]], step: Step, fold: int
) -> FitState:
    """Fit a step again without an inner fold. Chains share these refits as they share the fits themselves."""
    assert parent.refit is not None
    if (before := parent.refit(fold)).error:
        return before
    raise_if_cancelled()
    # Seeds that differ only by trailing zeros give one stream, so folds count from 1.
    seed, shared = (*context.seed, fold + 1), shared_by_fold.setdefault(fold, {})
    return _try_step(before, step, Context(seed, [], {}, False, context.followers, context.siblings, shared))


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
