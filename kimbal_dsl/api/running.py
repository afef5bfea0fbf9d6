"""Running a spec from Python."""

import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from kimbal_dsl.api.html import blocks_to_html
from kimbal_dsl.api.labels import original_labels, restore_labels
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import printable
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.datasets.frames import decode, from_frame
from kimbal_dsl.datasets.frames.containers import Frame, as_frame
from kimbal_dsl.datasets.frames.reading import read_frame
from kimbal_dsl.engine import verify as verification
from kimbal_dsl.engine.events import Listener
from kimbal_dsl.engine.executors.cluster import resolve_executor_options
from kimbal_dsl.engine.run import run_study
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.syntax_tree import SpecNode
from kimbal_dsl.plan.study import Reader, prepare_study
from kimbal_dsl.reproduce.pinned_files import resolve_pinned_files
from kimbal_dsl.store.class_summaries import read_class_summary
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.node_labels import label_columns, read_labels, to_networkx
from kimbal_dsl.store.record import Result
from kimbal_dsl.store.tables import subgroup_records
from kimbal_dsl.views.class_summary import class_summary_records
from kimbal_dsl.views.graphs import cotraining_rounds, stacking_weights
from kimbal_dsl.views.results import failure_messages, note_messages
from kimbal_dsl.views.risks import risk_records
from kimbal_dsl.views.summary import summary
from kimbal_dsl.views.verdicts import selections, verdict_sentences

SpecLike = str | SpecNode | os.PathLike[str]
_MAX_NOTES_SHOWN = 10


def _read_spec(spec: SpecLike) -> SpecText:
    """A one-line string that ends in .kim is a path; any other is the spec itself."""
    is_file = isinstance(spec, os.PathLike) or (
        isinstance(spec, str) and spec.endswith(".kim") and not {"|", "\n"} & set(spec)
    )
    if not isinstance(spec, str | SpecNode | os.PathLike):
        raise KimbalError(f"a spec cannot be a {type(spec).__name__}", "give its text, its path or a Spec")
    return SpecText.read(Path(str(spec))) if is_file else SpecText(str(spec))


def run(
    spec: SpecLike,
    data: Any = None,
    target: str | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    on_event: Listener | None = None,
) -> "Run":
    """Run a spec, given as text, as a Spec or as the path of a .kim file.

    `data` is a pandas, polars or Arrow table, a NetworkX graph, a path or a sample's name; it and `target`
    replace the spec's own. Without `out`, the run folder is a temporary one that lasts as long as the Run.
    A fault raises KimbalError; a pipeline or an `expect` that fails is listed in `Run.failures`.
    `scheduler` is a Dask scheduler's address, or a Dask cluster or client.
    """
    frame = as_frame(data)
    data = data if frame is None else frame  # A lazy frame is collected only once.
    study = prepare_study(
        resolve_pinned_files(_read_spec(spec)), _data_source(data), None if target is None else str(target)
    )
    workers = resolve_executor_options(jobs, scheduler)
    result = Run(Path(out or tempfile.mkdtemp(prefix="kimbal-")).absolute())
    if _is_graph(data):
        result._node_objects = {printable(str(node)): node for node in data}
    if out is None:
        weakref.finalize(result, shutil.rmtree, result.folder, ignore_errors=True)
    raw = None if frame is None else read_frame(frame)
    record = run_study(study, result.folder, on_event or (lambda event: None), workers, frame=raw)
    if record.status == "cancelled":
        raise KeyboardInterrupt
    if frame is not None or _is_graph(data):
        result._labels = original_labels(record, data)
    return result


def verify(
    spec: SpecLike, data: Any = None, *, within: float = 0.0, jobs: int | None = None, scheduler: Any = None
) -> verification.Verification:
    """Rerun a pinned spec. The answer is true if its figures are reproduced, and prints what differs.

    `data` is the data file or its folder, or the graph that the run was given; if it is not what was pinned,
    that raises KimbalError. A frame is read in place of the saved one, and judged by the figures alone.
    """
    source = Path(data) if isinstance(data, str | os.PathLike) else _data_source(data)
    assert not isinstance(source, str)
    return verification.verify(
        _read_spec(spec), source, within=within, workers=resolve_executor_options(jobs, scheduler)
    )


def _data_source(data: Any) -> str | Path | Reader | None:
    """A name or path as it is; for data in memory, the function that reads it."""
    if data is None or isinstance(data, str | Path):
        return data
    if (frame := as_frame(data)) is not None:
        return partial(_load_frame, frame)
    if _is_graph(data):
        from kimbal_dsl.datasets.graphs.loading import from_networkx

        return partial(from_networkx, data)
    raise KimbalError(
        f"`data` cannot be a {type(data).__name__}",
        "pass a pandas, polars or Arrow table, a NetworkX graph, a path or a sample's name",
    )


def _is_graph(data: Any) -> bool:
    networkx = sys.modules.get("networkx")
    return networkx is not None and isinstance(data, networkx.Graph)


def _load_frame(frame: Frame, options: DataOptions) -> Dataset:
    if options.edges is None and not options.shared_by:
        return from_frame(frame, options)
    from kimbal_dsl.datasets.graphs.loading import from_nodes

    return from_nodes(read_frame(frame), options, Path())


def open_run(folder: str | os.PathLike[str]) -> "Run":
    """A run that was written earlier."""
    opened = Run(Path(folder).absolute())
    _ = opened.results
    return opened


class Run:
    """A run's results as DataFrames, read from its `folder` on first use."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files = RunFolder(folder)
        self._node_objects: dict[str, Any] = {}
        self._labels: dict[str, Any] = {}

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row for each data set and pipeline: each metric's mean, `_std`, `_low` and `_high`; the time."""
        return pd.DataFrame(
            {"data": result.data, "pipeline": result.pipeline}
            | {
                name if part == "mean" else f"{name}_{part}": float("nan") if value is None else value
                for name, estimate in result.metrics.items()
                for part, value in asdict(estimate).items()
            }
            | {"fit_seconds": float("nan") if result.fit_seconds is None else result.fit_seconds}
            | {"status": result.status}
            for result in self._files.record.results
        )

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """With `by=`, a row for each `column` and `value`: its `rows`, its `positives` and each metric."""

        def frame(result: Result) -> pd.DataFrame:
            scores = pd.DataFrame(subgroup_records(result))
            return scores.astype(
                dict.fromkeys(scores.columns.drop(["column", "value", "rows", "positives"]), float)
            )

        return self._concat_frames(
            frame, [result for result in self._files.record.results if result.subgroups]
        )

    @cached_property
    def folds(self) -> pd.DataFrame:
        """Each fold's scores."""
        return self._concat_frames(self._files.folds, self._scored_results())

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Each held-out row's class, prediction and probabilities."""
        return self._concat_frames(self._files.predictions, self._scored_results(), "actual", "prediction")

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """The `predicted` and `observed` risk in each `bin` of held-out rows; the `slope` and `intercept`."""
        return self._risk_frames("calibration")

    @cached_property
    def gains(self) -> pd.DataFrame:
        """The `positives`, `lift` and cumulative `gain` of each `decile` of held-out risk, highest first."""
        return self._risk_frames("gains")

    @cached_property
    def decision_curve(self) -> pd.DataFrame:
        """The `net_benefit` at each `threshold` probability, beside that of `treat_all` and `treat_none`."""
        return self._risk_frames("decision_curve")

    @cached_property
    def columns_by_class(self) -> pd.DataFrame:
        """Table 1: each column's quartiles or shares by `class`, which is missing for all rows together."""
        results = {result.dataset: result for result in self._files.record.results}.values()
        frame = pd.DataFrame(
            ({"data": result.data} if len(results) > 1 else {}) | row
            for result in results
            for row in class_summary_records(read_class_summary(self._files, result))
        )
        if "class" in frame:
            frame["class"] = pd.Series(
                [self._labels.get(name, name) for name in frame["class"]], dtype=object
            )
        return frame

    @cached_property
    def rules(self) -> pd.DataFrame:
        """The rules of each pipeline's final fit on all rows."""

        def frame(result: Result) -> pd.DataFrame:
            rules = self._files.model(result).model.rule_table()
            assert rules is not None
            return rules.to_frame()

        with_rules = [r for r in self._files.record.results if r.final and r.final.rules is not None]
        return self._concat_frames(frame, with_rules, "class")

    @cached_property
    def resampled(self) -> pd.DataFrame:
        """The rows that resampling gave each final fit, in your own columns."""

        def frame(result: Result) -> pd.DataFrame:
            table = self._files.final_table(result) or self._files.data(result).table
            return restore_labels(decode(table), [table.schema.target], self._labels)

        results = [
            r
            for r in self._files.record.results
            if r.final and (not r.final.has_model or any(step.verb == "resample" for step in r.steps))
        ]
        return self._concat_frames(frame, results)

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """Each unlabelled node of a graph: its `id`, `prediction`, a `p_` column for each class and `why`."""

        def frame(result: Result) -> pd.DataFrame:
            data = self._files.stored_data(result)
            columns = label_columns(data, read_labels(self._files, result, data))
            return pd.DataFrame(columns | {"id": [self._node_objects.get(id_, id_) for id_ in columns["id"]]})

        results = [r for r in self._files.record.results if r.final and r.final.labelled]
        return self._concat_frames(frame, results, "prediction")

    def graph(self, pipeline: str | None = None) -> Any:
        """A NetworkX graph in which every node has a `class`; of several pipelines, the best labels it."""
        from networkx import relabel_nodes

        result = self._files.choose(pipeline)
        data = self._files.stored_data(result)
        graph = to_networkx(data, read_labels(self._files, result, data))
        for values in graph.nodes.values():
            values["class"] = self._labels.get(values["class"], values["class"])
        return relabel_nodes(graph, self._node_objects)

    @cached_property
    def rounds(self) -> pd.DataFrame:
        """Co-training round by round: the share labelled and, with `eval`, accuracy on hidden labels."""
        results = [result for result in self._files.record.results if cotraining_rounds(result)]
        return self._concat_frames(
            lambda result: pd.DataFrame(cotraining_rounds(result)).astype({"round": int}), results
        )

    @cached_property
    def weights(self) -> pd.DataFrame:
        """How far `pool` trusts each of its experts."""
        results = [result for result in self._files.record.results if stacking_weights(result)]
        return self._concat_frames(
            lambda r: pd.DataFrame(stacking_weights(r).items(), columns=["expert", "weight"]), results
        )

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Each pipeline's standing in `compare`, with the verdict."""
        return pd.DataFrame(
            {
                "metric": compared.metric,
                "setting": compared.setting,
                **asdict(standing),
                "verdict": compared.verdict.sentence,
            }
            for compared in self._files.record.comparisons
            for standing in compared.verdict.standings
        )

    @cached_property
    def guessing(self) -> pd.DataFrame:
        """Whether each pipeline `beats` guessing, with the `p` of its risks and of its predicted classes."""
        return pd.DataFrame(
            {"data": result.data, "pipeline": result.pipeline, "beats": test.beats, **asdict(test)}
            for result in self._files.record.results
            if (test := result.guessing)
        )

    @cached_property
    def best(self) -> pd.DataFrame:
        """The best of each experiment's pipelines on each data set, scored with the choosing allowed for."""
        return pd.DataFrame(
            {"data": best.result.data, "pipeline": best.result.pipeline}
            | {"metric": best.metric, "among": best.among, **asdict(best.corrected)}
            for best in selections(self._files.record.results)
            if best.corrected
        )

    @property
    def verdicts(self) -> list[str]:
        """What does not beat guessing, what the best is worth, and which models earned the scores."""
        return verdict_sentences(self._files.record)

    @property
    def pinned(self) -> Path:
        """The spec with its defaults, hashes, versions and figures, for `verify`."""
        return self._files.pinned_file

    @property
    def notes(self) -> list[str]:
        return note_messages(self._files.record)

    @property
    def failures(self) -> list[str]:
        return failure_messages(self._files.record)

    def _scored_results(self) -> list[Result]:
        return [
            result for result in self._files.record.results if result.folds_done and result.status != "failed"
        ]

    def _risk_frames(self, table: str) -> pd.DataFrame:
        return self._concat_frames(
            lambda result: pd.DataFrame(risk_records(self._files, result, table)), self._scored_results()
        )

    def _concat_frames(
        self, read: Callable[[Result], pd.DataFrame], results: list[Result], *classes: str
    ) -> pd.DataFrame:
        """The results' frames one under another, named where the run has several. `classes` are columns."""
        frames = [restore_labels(read(result), classes, self._labels) for result in results]
        for frame, result in zip(frames, results, strict=True):
            for name in ("pipeline", "data") if self._files.record.results[1:] else ():
                frame.insert(0, name, getattr(result, name), allow_duplicates=True)
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    def __repr__(self) -> str:
        table = self.results
        if any(result.names for result in self._files.record.results):  # The verdicts go by these names.
            table = table.assign(pipeline=[result.label for result in self._files.record.results])
        return "\n".join([table.to_string(), *self.verdicts, *self.failures])

    def _repr_html_(self) -> str:
        notes = [f"Note: {note}" for note in self.notes[:_MAX_NOTES_SHOWN]]
        failures = [f"Error: {failure}" for failure in self.failures]
        return blocks_to_html([*summary(self._files), *notes, *failures])
