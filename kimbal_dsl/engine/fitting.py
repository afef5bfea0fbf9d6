"""Fits chains of steps on training rows. Chains that begin alike share that work."""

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
from kimbal_dsl.methods.graphs.graph import Graph, Labelling, Transductive, joined
from kimbal_dsl.methods.model import Prediction, Transform
from kimbal_dsl.methods.pipeline import Constant, FittedPipeline
from kimbal_dsl.methods.registry import is_built_in
from kimbal_dsl.table import ORIGINAL, Table

Chain = tuple[Step, ...]
_CALIBRATION_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Fit:
    """A chain part-way or wholly fitted: `product` is what its last step gave, and `kind` names that.

    `given` holds the rows that the chain started from, and `table` those that its last step saw or made.
    `facts` has an entry for each step. A chain that failed has an `error`, raised by the step at
    position `failed_step`. On linked data, `graph` is what the chain started from, in which only the
    labels of `given` are known.
    """

    kind: str
    product: Any
    given: Table
    table: Table
    transforms: tuple[Transform, ...] = ()
    notes: tuple[str, ...] = ()
    facts: tuple[dict[str, Any], ...] = ()
    error: KimbalError | None = None
    failed_step: int | None = None
    graph: Graph | None = None
    resampled: bool = False

    @classmethod
    def start(cls, table: Table) -> "Fit":
        return cls("table", table, table, table)

    @classmethod
    def on_graph(cls, graph: Graph) -> "Fit":
        known = graph.nodes.take(graph.known)
        return cls("graph", graph, known, known, graph=graph)

    def as_table(self) -> "Fit":
        """The same, with bins turned into categorical columns, or a graph into its known nodes' content."""
        if self.kind == "graph":
            known = self.product.as_table().take(self.product.known)
            return replace(self, kind="table", product=known, given=known, table=known)
        return self._transformed(self.product.as_transform()) if self.kind == "items" else self

    def pipeline(self) -> FittedPipeline:
        return self._pipeline

    @cached_property
    def _pipeline(self) -> FittedPipeline:
        if self.kind == "labelling":
            return FittedPipeline(self.given.schema, (), Transductive())
        plain = FittedPipeline(self.given.schema, self.transforms, self.product)
        if self.table.y is self.given.y:
            return plain
        lost_rows = self.resampled and (self.table.origin[:, 0] == ORIGINAL).sum() < len(self.given)
        if lost_rows and not self.product.calibrates_itself:
            rows = self._calibration_rows()
            return replace(plain, calibration=Calibration.fit(plain.predict(rows.X).proba, rows.y))
        real, seen = self.given.class_counts, self.table.class_counts
        if np.array_equal(real * seen.sum(), seen * real.sum()):
            return plain
        return replace(plain, reweighting=np.where(seen > 0, real / np.maximum(seen, 1), 1.0))

    def _calibration_rows(self) -> Table:
        """The real training rows; of a large table, an even sample with the same class mix."""
        stride = len(self.given) // _CALIBRATION_ROWS
        return (
            self.given.take(np.argsort(self.given.y, kind="stable")[::stride]) if stride > 1 else self.given
        )

    def predict_nodes(self, rows: np.ndarray) -> Prediction:
        """The classes of some of its graph's unknown nodes."""
        if self.kind == "labelling":
            return self.product.at(rows)
        assert self.graph is not None
        pipeline, X = self.pipeline(), self.graph.as_table().X
        return joined(pipeline.predict(X.take(part, 0)) for part in self.graph.blocks(rows))

    def _unsampled(self) -> Table:
        table = self.given
        for transform in self.transforms:
            table = replace(table, X=transform.apply(table.X), schema=transform.schema)
        return table

    def _transformed(self, transform: Transform) -> "Fit":
        table = replace(self.table, X=transform.apply(self.table.X), schema=transform.schema)
        return replace(
            self, kind="table", product=table, table=table, transforms=(*self.transforms, transform)
        )

    def after(self, step: Step, context: Context) -> "Fit":
        fit = self if self.kind in step.method.takes else self.as_table()
        context.unsampled = fit._unsampled if fit.resampled else None
        product = step(fit.product, context)
        kind = "labelling" if isinstance(product, Labelling) else step.method.gives
        if kind == "table" and not is_built_in(step.method):
            product = restore_origins(product, fit.table)
        table = product if kind == "table" else fit.table
        notes, facts = (*fit.notes, *context.notes), (*fit.facts, context.facts)
        resampled = fit.resampled or step.verb == "resample"
        fit = replace(
            fit, kind=kind, product=product, table=table, notes=notes, facts=facts, resampled=resampled
        )
        return fit._transformed(product) if kind == "transform" else fit


def fit_chains(
    start: Fit, chains: Sequence[Chain], seed: tuple[int, ...], inspected: bool
) -> Iterator[tuple[int, Fit]]:
    """Each chain's position and its fit, depth first, so that few fits are in memory at once."""
    present = np.flatnonzero(start.table.class_counts)
    if len(present) == 1:
        model = Constant(int(present[0]), len(start.table.schema.classes))
        note = "The training rows held a single class, so every row was given that class."
        constant = replace(start, kind="model", product=model, notes=(note,))
        if (graph := start.graph) is not None:
            certain = Labelling.of(graph, np.tile(graph.prior, (len(graph.unknown), 1)))
            constant = replace(constant, kind="labelling", product=certain)
        return ((position, constant) for position in range(len(chains)))
    return _descend(start, list(enumerate(chains)), (), seed, inspected)


def _descend(
    fit: Fit, chains: list[tuple[int, Chain]], done: Chain, seed: tuple[int, ...], inspected: bool
) -> Iterator[tuple[int, Fit]]:
    depth = len(done)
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
        context = Context((*seed, *_stream(step, done)), [], {}, inspected, followers, siblings, shared)
        try:
            child = fit.after(step, context)
        except (Exception, SystemExit) as error:
            child = replace(fit, error=named_failure(f"`{step.verb} {step.name}`", error), failed_step=depth)
        yield from _descend(child, branch, (*done, step), seed, inspected)


def _stream(step: Step, done: Chain) -> tuple[int, int]:
    """A method's own random stream: other stages, other alternatives and its parameters leave it alone."""
    repeats = sum(earlier.method is step.method for earlier in done)
    return zlib.crc32(f"{step.verb} {step.name}".encode()), repeats


def named_failure(stage: str, error: BaseException) -> KimbalError:
    """The error as users see it, with the stage that raised it."""
    if isinstance(error, KimbalError):
        return KimbalError(f"{stage}: {error.cause}", error.fix)
    if isinstance(error, MemoryError):
        return KimbalError(f"{stage} ran out of memory", "use fewer rows, columns or `--jobs`")
    if os.environ.get("KIMBAL_DEBUG"):
        raise error
    cause = f"{stage} failed unexpectedly ({type(error).__name__}: {error})"
    return KimbalError(cause, "please report it, with the traceback that KIMBAL_DEBUG=1 shows")
