"""Reads a run folder. Nothing in it can run code, and damage is reported as a KimbalError."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from kimbal_dsl.core import serialization
from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.language.file_kinds import check_file_kind, is_card_file
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.rules.held_out import CrossValidatedRules
from kimbal_dsl.store.layout import RunLayout
from kimbal_dsl.store.ranking import best_result
from kimbal_dsl.store.record import FORMAT, Result, RunRecord
from kimbal_dsl.store.stored_data import StoredData
from kimbal_dsl.table import Table

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


class _Header(msgspec.Struct):
    """The one field that `run.json` has in every format."""

    kimbal_run_format: int


def is_run_folder(path: Path) -> bool:
    """Whether it has a `run.json` that names a format."""
    try:
        msgspec.json.decode(RunLayout(path).record_file.read_bytes(), type=_Header)
    except (OSError, msgspec.DecodeError):
        return False
    return True


def load_model(path: Path) -> FittedPipeline:
    """Load a fitted pipeline from a model file, or from a card's text."""
    if is_card_file(path):
        from kimbal_dsl.language.cards.reader import read_card, read_card_source

        return read_card(read_card_source(path))
    registry()  # Importing the methods is what makes their classes known.
    return serialization.load(path, FittedPipeline)


@contextmanager
def _report_damage(path: Path) -> Iterator[Path]:
    """Turn any error in reading `path` into a KimbalError that names it."""
    try:
        yield path
    except KimbalError:
        raise
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise KimbalError(f"`{path}` is missing or damaged ({error})", "run the spec again") from error


def _decode_record(path: Path) -> RunRecord:
    """A `run.json` of any format up to today's."""
    content = path.read_bytes()
    version = msgspec.json.decode(content, type=_Header).kimbal_run_format
    serialization.require_known_format(version, FORMAT, path)
    if version < 2:  # Later formats only add fields that have defaults.
        from kimbal_dsl.store.migration import migrate_record  # It loads the parser.

        return migrate_record(content)
    return msgspec.json.decode(content, type=RunRecord)


class RunFolder(RunLayout):
    """Reader of a run folder. `record` is read once; in a live run, pass the results that events bring."""

    @cached_property
    def record(self) -> RunRecord:
        """`run.json`, migrated to today's format and validated."""
        if not self.record_file.is_file():
            check_file_kind(self.path, "a run")
            raise KimbalError(f"`{self.path}` is not a run folder", "name a folder that `kimbal run` wrote")
        with _report_damage(self.record_file) as path:
            record = _decode_record(path)
            for result in record.results:
                size = len(result.classes)
                serialization.require(0 <= result.dataset < len(record.datasets), "data set")
                serialization.require(result.metrics.keys() <= METRICS.keys(), "metric")
                serialization.require(
                    [len(row) for row in result.confusion] in ([], [size] * size), "confusion matrix"
                )
            serialization.require(
                all(0 <= e.result < len(record.results) for e in record.expectations), "expectation"
            )
        return record

    @property
    def spec(self) -> str:
        """The spec's text, as it was given."""
        with _report_damage(self.spec_file) as path:
            return path.read_text(encoding="utf-8")

    def data(self, result: Result) -> StoredData:
        """The data as the result saw it: a table method on a graph gets a column for each word.

        After `aggregate` it has the new columns, where the final fit has rules or resampled its rows.
        """
        data = self.stored_data(result)
        if result.final is not None and result.final.has_aggregated:
            table = serialization.load(self.model_folder(result) / "aggregated.kimbal", Table)
            if len(table) != len(data.table):
                raise KimbalError(f"the data in `{self.path}` is not its model's", "run the spec again")
            return replace(data, table=table)
        if data.links is None or all("graph" in step.takes for step in result.steps):
            return data
        return replace(data, table=data.links.table_with_words(data.table))

    def stored_data(self, result: Result) -> StoredData:
        """The result's data set, as it was read."""
        registry()
        key = result.own_data_key or self.record.datasets[result.dataset].key
        return serialization.load(self.data_file(key), StoredData)

    def model(self, result: Result) -> FittedPipeline:
        """Load the pipeline that was refitted on all rows."""
        if result.final is None or not result.final.has_model:
            cause = (
                "ends without a model"
                if result.final
                else f"has no model, as its status is `{result.status}`"
            )
            raise KimbalError(
                f"`{result.pipeline}` {cause}", "run a spec with a `mine` or `fit` stage to its end"
            )
        if result.final.is_unstorable:
            raise KimbalError(
                f"the model of `{result.pipeline}` cannot be exported or used again, as storing it would "
                "take a pickle",
                "use a built-in model such as `fit gbm`, or fit this one in Python with `kim.estimator`",
            )
        return load_model(self.model_file(result))

    def resampled(self, result: Result) -> Table | None:
        """The rows that the final fit was given, if resampling changed them."""
        return self.final_table(result) if result.final and result.final.resampled else None

    def final_table(self, result: Result) -> Table | None:
        """The final fit's resampled rows, or the output table of a pipeline without a model."""
        if result.final is None or not result.final.has_table:
            return None
        return serialization.load(self.model_folder(result) / "resampled.kimbal", Table)

    def folds(self, result: Result) -> "pd.DataFrame":
        """Each fold's scores: columns `run`, `fold`, `rows` and one for each metric."""
        import pandas as pd

        with _report_damage(self.scores_folder(result) / "folds.csv") as path:
            return pd.read_csv(path, engine="pyarrow")

    def predictions(self, result: Result) -> "pd.DataFrame":
        """Out-of-fold predictions: `run`, `fold`, `row`, `actual`, `prediction` and each class's `p_`."""
        with _report_damage(self.predictions_file(result)):
            return self.prediction_table(result).to_pandas(ignore_metadata=True)

    def prediction_table(self, result: Result) -> "pa.Table":
        """As `predictions`, without importing pandas."""
        import pyarrow.parquet as pq

        with _report_damage(self.predictions_file(result)) as path:
            return pq.ParquetFile(path).read()

    def fold_rules(self, result: Result) -> CrossValidatedRules | None:
        """The leading rules of each fold, once an evaluation of rules has ended."""
        path = self.scores_folder(result) / "fold-rules.kimbal"
        return serialization.load(path, CrossValidatedRules) if path.is_file() else None

    def choose(self, wanted: str | None = None) -> Result:
        """The result with this number (from 1), name or text; of several, the best on the first metric."""
        return best_result(self.candidates(wanted))

    def candidates(self, wanted: str | None = None) -> list[Result]:
        """The results that `wanted` may mean and that have a model, if possible a stored one."""
        results = self.record.results
        matches = list(results) if wanted is None else find_results(results, wanted)
        usable = [r for r in matches if r.final and r.final.has_model and r.status != "failed"]
        if not usable:
            cause = "no pipeline of this run has a model" if wanted is None else f"`{wanted}` has no model"
            raise KimbalError(cause, "use a pipeline with a `mine` or `fit` stage that ran to its end")
        return [r for r in usable if r.final and not r.final.is_unstorable] or usable


def find_results(results: tuple[Result, ...], wanted: str) -> list[Result]:
    """The results that a number (from 1), name or text picks; exact matches win over partial ones."""
    if wanted.isdecimal() and 1 <= int(wanted) <= len(results):
        return [results[int(wanted) - 1]]
    compact = "".join(wanted.split())
    exact = [
        r for r in results if compact in ("".join(text.split()) for text in (r.pipeline, r.label, *r.names))
    ]
    matches = exact or [r for r in results if compact in "".join(f"{r.data}|{r.pipeline}".split())]
    if not matches:
        labels = format_names(dict.fromkeys(result.label for result in results))
        raise KimbalError(
            f"the run has no pipeline `{wanted}`",
            f"give a number from 1 to {len(results)}, or one of {labels}",
        )
    return matches
