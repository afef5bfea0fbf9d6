"""Running a spec from Python."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.data.frames import decode, from_frame
from kimbal_dsl.engine.events import Listener
from kimbal_dsl.engine.run import run_study
from kimbal_dsl.engine.schedule import Workers
from kimbal_dsl.language import parser
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.tree import Spec
from kimbal_dsl.plan.study import Reader, prepare
from kimbal_dsl.runs.folder import RunFolder
from kimbal_dsl.runs.record import Result
from kimbal_dsl.views.results import failures_of, notes_of

SpecLike = str | Spec | os.PathLike[str]


def parse(text: str) -> Spec:
    """The spec that a text says; `str(spec)` writes it again. Names are checked when it runs."""
    return parser.parse(SpecText(text))


def spec_text(spec: SpecLike) -> SpecText:
    is_file = isinstance(spec, os.PathLike) or (
        isinstance(spec, str) and spec.endswith(".kim") and "|" not in spec
    )
    return SpecText.read(Path(str(spec))) if is_file else SpecText(str(spec))


def run(
    spec: SpecLike,
    data: Any = None,
    target: str | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    on_event: Listener | None = None,
) -> "Run":
    """Run a spec, given as text, as a Spec or as the path of a .kim file.

    `data` is a DataFrame, a path or a sample's name; it and `target` replace the spec's own. Without `out`,
    the run folder is a temporary one that lasts as long as the Run. A fault raises KimbalError; a pipeline
    or an `expect` that fails is listed in `Run.failures`.
    """
    if jobs is not None and jobs < 1:
        raise KimbalError(f"`jobs` cannot be {jobs}", "give 1 or more, or leave it out")
    study = prepare(spec_text(spec), _source(data), None if target is None else str(target))
    result = Run(Path(out or tempfile.mkdtemp(prefix="kimbal-")).absolute())
    if out is None:
        weakref.finalize(result, shutil.rmtree, result.folder, ignore_errors=True)
    if run_study(study, result.folder, on_event or (lambda event: None), Workers(jobs)).status == "cancelled":
        raise KeyboardInterrupt
    return result


def _source(data: Any) -> str | Path | Reader | None:
    if data is None or isinstance(data, str | Path):
        return data
    if isinstance(data, pd.DataFrame):
        return partial(from_frame, data)
    raise KimbalError(
        f"`data` cannot be a {type(data).__name__}", "pass a DataFrame, a path or a sample's name"
    )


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

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row for each data set and pipeline: each metric's mean, `_std`, `_low` and `_high`."""
        return pd.DataFrame(
            {"data": result.data, "pipeline": result.pipeline}
            | {
                name if part == "mean" else f"{name}_{part}": float("nan") if value is None else value
                for name, estimate in result.metrics.items()
                for part, value in asdict(estimate).items()
            }
            | {"status": result.status}
            for result in self._files.record.results
        )

    @cached_property
    def folds(self) -> pd.DataFrame:
        """Each fold's scores."""
        return self._stacked(self._files.folds, self._scored())

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Each held-out row's class, prediction and probabilities."""
        return self._stacked(self._files.predictions, self._scored())

    @cached_property
    def rules(self) -> pd.DataFrame:
        """The rules of each pipeline's final fit on all rows."""

        def frame(result: Result) -> pd.DataFrame:
            rules = self._files.model(result).model.rule_table()
            assert rules is not None
            return rules.to_frame()

        return self._stacked(
            frame, [r for r in self._files.record.results if r.final and r.final.rules is not None]
        )

    @cached_property
    def resampled(self) -> pd.DataFrame:
        """The rows that resampling gave each final fit, in your own columns."""
        tables = {
            r.model_key: table for r in self._files.record.results if (table := self._files.resampled(r))
        }
        results = [result for result in self._files.record.results if result.model_key in tables]
        return self._stacked(lambda result: decode(tables[result.model_key]), results)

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

    @property
    def notes(self) -> list[str]:
        return notes_of(self._files.record)

    @property
    def failures(self) -> list[str]:
        return failures_of(self._files.record)

    def _scored(self) -> list[Result]:
        return [
            result for result in self._files.record.results if result.folds_done and result.status != "failed"
        ]

    def _stacked(self, read: Callable[[Result], pd.DataFrame], results: list[Result]) -> pd.DataFrame:
        """The results' frames one under another, named where the run has several."""
        frames = [read(result) for result in results]
        for frame, result in zip(frames, results, strict=True):
            for name in ("pipeline", "data") if self._files.record.results[1:] else ():
                frame.insert(0, name, getattr(result, name), allow_duplicates=True)
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    def __repr__(self) -> str:
        return "\n".join([self.results.to_string(), *self.failures])
