"""Joins `fit saved` with its data: opens the model, and reads the rows again by the model's own records."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.datasets.loading import load_test
from kimbal_dsl.evaluation.splits import Splitter
from kimbal_dsl.io.checksums import file_hash
from kimbal_dsl.io.raw import RawTable, match_columns
from kimbal_dsl.language.syntax_tree import Word
from kimbal_dsl.methods.imputer import Imputer
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.methods.row_sketch import RowSketch
from kimbal_dsl.methods.saved import SavedFile
from kimbal_dsl.monitoring.feed import check_rows, describe_faults
from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.plan.model import Pipeline, Source, StageChoice
from kimbal_dsl.schema.conform import encode_rows
from kimbal_dsl.store.saved_models import open_model
from kimbal_dsl.table import Table


def saved_choice(pipeline: Pipeline) -> StageChoice | None:
    """The pipeline's `fit saved` stage, if it has one."""
    return next((c for c in pipeline.choices if (c.step.verb, c.step.name) == ("fit", "saved")), None)


def saved_file(pipeline: Pipeline) -> SavedFile | None:
    """The model of a pipeline that `open_saved` gave."""
    return choice.step.keywords["file"] if (choice := saved_choice(pipeline)) else None


def open_saved(pipeline: Pipeline, folder: Path) -> Pipeline:
    """The pipeline with its `fit saved` file opened, so that workers need no access to it."""
    choice, *later = pipeline.choices
    if choice is not saved_choice(pipeline):
        raise KimbalError(
            f"`fit saved` is a whole pipeline, so `{choice}` cannot come before it",
            "to run both, name each with `let` and list them in `try`",
        )
    if choice.candidates[1:]:
        raise KimbalError("`fit saved` cannot be tuned", "list the files, and `compare` them")
    values = choice.step.keywords
    if (name := values["file"]) is None:
        raise KimbalError("`fit saved` names no model", 'write `fit saved("approved.card")`')
    path = folder / Path(name).expanduser()
    model, file = open_model(path, values["pipeline"])
    # A sweep of files lists a hash for each, and any of them will do.
    if (sha256 := file_hash(file)) not in map(str.lower, values["sha256"] or (sha256,)):
        raise KimbalError(
            f"the model differs: `{path.name}` is not the one that `sha256=` pins",
            f'restore that model or, to accept this one, write `sha256="{sha256}"`',
        )
    # With an imputer of its own, even an empty one, it is not given one from the new rows.
    model = replace(model, imputer=model.imputer or Imputer.none(model.schema))
    opened = {"file": SavedFile(sha256, name, path, model), "pipeline": None, "sha256": ()}
    step = replace(choice.step, values=tuple(opened.items()))
    return replace(pipeline, choices=(replace(choice, candidates=(step,)), *later))


class SavedModelData:
    """A data set as the opened `pipeline` reads it: `table` is in the saved model's schema and classes."""

    def __init__(self, pipeline: Pipeline, dataset: Dataset, source: Source) -> None:
        self.pipeline, saved = pipeline, saved_file(pipeline)
        assert saved is not None
        if dataset.links is not None or dataset.reread is None:
            raise KimbalError(
                f"`fit saved` scores a table, and `{source.label}` is linked data", "use a table"
            )
        self._model, self._dataset, self._source = saved.pipeline, dataset, source
        self._name = f"`{saved.path.name}`"
        raw, own = dataset.reread(), dataset.table
        self._require_same_target(raw)
        y = self._class_codes().take(own.y)
        X, notes = self._encode(raw)
        X = X if dataset.source_rows is None else X[dataset.source_rows]
        schema = replace(self._model.schema, prevalence=own.schema.prevalence)
        self.table = replace(own, X=X, y=y, schema=schema)
        faults, gap_notes = check_rows(self._model, X)
        self._notes = [f"For {self._name}: {note}" for note in (*notes, *gap_notes)]
        if not self._model.model.has_probabilities:
            self._notes.append(
                f"{self._name} gives no risks, so metrics of risk such as `brier` mean nothing."
            )
        if faults:
            self._notes.insert(0, f"For {self._name}, {describe_faults(faults, f'`{source.label}`')}.")

    def _require_same_target(self, raw: RawTable) -> None:
        """Refuse a target that was taken by default, where the file also has the model's own."""
        trained, target = self._model.schema.target, self._dataset.table.schema.target
        found = match_columns([trained], raw.columns, raw.title).get(trained, target)
        if found != target and self._source.options.target is None:
            raise KimbalError(
                f"{self._name} predicts `{trained}`, but the target of `{self._source.label}` is `{target}`",
                f"name it on `data`, as in `target={Word.of(found)}`",
            )

    def _class_codes(self) -> np.ndarray:
        """The model's position for each class of the data."""
        trained, own = self._model.schema, self._dataset.table.schema
        codes = np.array(match_categories(own.classes, trained.classes), np.int32)
        if unknown := [name for name, code in zip(own.classes, codes, strict=True) if code < 0]:
            raise KimbalError(
                f"{self._name} predicts {format_names(trained.classes)}, but `{own.target}` in "
                f"`{self._source.label}` has {format_names(unknown)}",
                "name the column of those classes with `target=`, or give the classes the same names",
            )
        if codes[own.positive] != trained.positive and trained.positive in codes:
            positive = trained.classes[trained.positive]
            raise KimbalError(
                f"the positive class of {self._name} is `{positive}`, but that of `{self._source.label}` is "
                f"`{own.classes[own.positive]}`",
                f"add `positive={Word.of(positive)}` to `data`",
            )
        return codes

    def _encode(self, raw: RawTable) -> tuple[np.ndarray, list[str]]:
        """The tested columns; also the others if they can be read, as they help to know a row again."""
        schema, tested, missing = (
            self._model.schema,
            self._model.input_columns(),
            self._source.options.missing,
        )
        X = np.full((raw.rows, len(schema.columns)), np.nan)
        X[:, tested], notes = encode_rows(raw, schema.select(tested), missing)
        others = sorted(set(range(len(schema.columns))) - set(tested))
        with suppress(KimbalError):
            X[:, others], _ = encode_rows(raw, schema.select(others), missing)
        return X, notes

    def test_table(self, name: str, folder: Path) -> Table:
        """The labelled rows of a `test=` file, read likewise."""
        schema, target = self.table.schema, self._dataset.table.schema.target

        def read(columns: list[int]) -> Table:
            part = replace(schema.select(columns), target=target)
            like = replace(self._dataset, table=replace(self.table, X=self.table.X[:, columns], schema=part))
            test = load_test(name, self._source.options, folder, like)
            X = np.full((len(test), len(schema.columns)), np.nan)
            X[:, columns] = test.X
            return replace(test, X=X, schema=schema)

        with suppress(KimbalError):
            return read(list(range(len(schema.columns))))
        return read(self._model.input_columns())

    def seen_share(self, table: Table, splitter: Splitter) -> float:
        """The share of the tested rows of `table` that the model knows it was trained on."""
        if splitter.test_rows is None and _is_training_data(self._model, self.table):
            return 1.0
        tested = table.take(_tested_rows(splitter))
        return max((sketch.shared_fraction(tested) for sketch in self._sketches), default=0.0)

    def notes(self, table: Table, splitter: Splitter | None, seen_share: float) -> list[str]:
        """What the user should know of the score on `table`. Without `eval`, there is no `splitter`."""
        if splitter is None:
            return self._notes
        notes, test = list(self._notes), splitter.evaluation.test
        if test and (faults := check_rows(self._model, table.X[_tested_rows(splitter)])[0]):
            notes.insert(0, f"For {self._name}, {describe_faults(faults, f'`{test}`')}.")
        if seen_share:
            how_many = "" if seen_share > 0.99 else f"about {max(seen_share, 0.01):.0%} of "
            note = (
                f"The score of {self._name} on `{self._source.label}` is not held out, and so is too good: "
                f"it was trained on {how_many}these rows. Score it on later rows."
            )
            return [note, *notes]
        if not self._sketches:
            note = f"{self._name} keeps no trace of its training rows, so make sure that these are others."
            return [*notes, note]
        return notes

    @property
    def _sketches(self) -> tuple[RowSketch, ...]:
        return self._model.summary.sketches if self._model.summary else ()


def _tested_rows(splitter: Splitter) -> np.ndarray:
    return np.concatenate([splitter.split(0, fold)[1] for fold in range(splitter.n_folds)])


def _is_training_data(model: FittedPipeline, table: Table) -> bool:
    """Whether these are just the training rows: by their checksum or, on a card, by the rows of every bin."""
    if (summary := model.summary) is None:
        return False
    if summary.sketches:
        return any(sketch.is_of(table) for sketch in summary.sketches)
    return bool(summary.columns) and all(
        np.array_equal(column.histogram(table.X[:, column.column]), column.counts)
        for column in summary.columns
    )
