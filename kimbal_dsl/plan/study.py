"""A plan joined with its data: everything that a run needs, checked and ready."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets import loading as sources
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.evaluation.metrics import DEFAULT_METRICS
from kimbal_dsl.evaluation.predictions import OperatingCondition
from kimbal_dsl.evaluation.splits import Splitter
from kimbal_dsl.evaluation.subgroups import Partition
from kimbal_dsl.expressions.tree import quote_name
from kimbal_dsl.graph.network import Network
from kimbal_dsl.io.checksums import file_hash
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.paths import locate_test, sample_names
from kimbal_dsl.language.diagnostics import DiagnosticCollector, SpecText
from kimbal_dsl.language.order import needs_links
from kimbal_dsl.language.parser import parse_with_recovery
from kimbal_dsl.language.syntax_tree import Word
from kimbal_dsl.methods.declare import Step
from kimbal_dsl.methods.graphs.links import shared_by
from kimbal_dsl.monitoring.feed import check_test_rows, describe_faults
from kimbal_dsl.plan.build import build_plan
from kimbal_dsl.plan.grouping import build_splitter
from kimbal_dsl.plan.model import EvalProtocol, Experiment, Pipeline, Plan, Source
from kimbal_dsl.plan.operating_conditions import operating_condition, shared_operating_condition
from kimbal_dsl.plan.overlap import rows_to_score
from kimbal_dsl.plan.overrides import DEFAULT_SAMPLE, apply_data_overrides, as_first_pinned, lacks_data
from kimbal_dsl.plan.saved import SavedModelData, open_saved, saved_choice
from kimbal_dsl.plan.shared_links import shared_folds_note
from kimbal_dsl.plan.subgroups import build_partitions
from kimbal_dsl.plan.weights import weight_faults
from kimbal_dsl.profiling.leakage import leak_notes
from kimbal_dsl.table import Schema, Table

MAX_FITS = 10_000_000
# The source name of data that came from memory. It is told from a file named `frame` by identity.
IN_MEMORY = Word("frame")
Reader = Callable[[DataOptions], Dataset]


@dataclass(frozen=True, eq=False)
class TrainingSetup:
    """A data set under one protocol: what all of its pipelines share, and all that a worker needs of it.

    Rows of a `test=` file follow the data set's own in `table`. The last two are for `TrainingSummary`.
    """

    table: Table
    links: Network | None
    splitter: Splitter
    metrics: tuple[str, ...]
    evaluated: bool
    filtered_by: tuple[str, ...] = ()
    filters: Schema | None = None

    @property
    def runs(self) -> int:
        """The repeats of cross-validation; 0 without `eval`."""
        return self.splitter.evaluation.runs if self.evaluated else 0

    @property
    def folds(self) -> int:
        """The number of folds over all runs."""
        return self.runs * self.splitter.n_folds


@dataclass(frozen=True, eq=False)
class Trial:
    """One pipeline on one data set: one result. `partitions` holds the subgroups of each column of `by=`.

    `is_held_out` is false where a saved model was trained on some of the rows that test it.
    """

    experiment: int
    source: Source
    dataset: Dataset
    protocol: EvalProtocol | None
    setting: TrainingSetup
    pipeline: Pipeline
    operating_condition: OperatingCondition
    partitions: tuple[Partition, ...]
    is_held_out: bool = True


@dataclass(frozen=True, eq=False)
class Study:
    """A plan with its data read, and a trial for each result."""

    plan: Plan
    trials: tuple[Trial, ...]
    notes: tuple[str, ...]

    @cached_property
    def fits(self) -> int:
        """The number of fits: each fold of each result, and its final fit."""
        return sum(trial.setting.folds + 1 for trial in self.trials)


def prepare_study(
    text: SpecText,
    data: str | Path | Reader | None = None,
    target: str | None = None,
    *,
    load: Callable[..., Dataset] = sources.load,
) -> Study:
    """Parse, check and read the data, or raise a SpecError with every fault.

    `data` replaces the spec's own: a path from the working folder, a bare name, or a function that reads it.
    `load` reads the sources that the spec names; an editor passes one that remembers them.
    """
    faults = DiagnosticCollector(text)
    spec = as_first_pinned(parse_with_recovery(faults), text.text)
    notes = []
    if data is None and lacks_data(spec):
        notes.append(f"The spec names no data, so it runs on the bundled `{DEFAULT_SAMPLE}` sample.")
    plan = build_plan(apply_data_overrides(spec, _source_name(data), target), faults)
    builder = _TrialBuilder(text.folder, data if callable(data) else None, load, faults)
    trials = [
        trial
        for number, experiment in enumerate(plan.experiments)
        for trial in builder.trials(number, experiment)
    ]
    faults.raise_if_any()
    study = Study(plan, tuple(trials), (*notes, *dict.fromkeys(builder.notes), *_leakage_notes(trials)))
    if study.fits > MAX_FITS:
        raise KimbalError(
            f"the plan has {study.fits:,} fits, and the limit is {MAX_FITS:,}", "lower `runs` or `cv`"
        )
    return study


def _leakage_notes(trials: list[Trial]) -> list[str]:
    """Notes on the features that may give the target away."""
    sources = {trial.source: trial.dataset for trial in trials}
    notes = [
        f"{source.label}: {note}"
        for source, dataset in sources.items()
        for note in leak_notes(dataset.leaky_columns, source.options.keep)
    ]
    return list(dict.fromkeys(notes))


def _source_name(data: str | Path | Reader | None) -> Word | None:
    """The word that stands for `data` in the spec: a sample's name, a quoted path or IN_MEMORY."""
    if data is None:
        return None
    if callable(data):
        return IN_MEMORY
    path = Path(data).expanduser()
    is_bare = isinstance(data, str) and data == path.name and (data in sample_names() or not path.exists())
    return Word(str(data)) if is_bare else Word(str(path.absolute()), quoted=True)


class _TrialBuilder:
    """Builds trials. It reads each source once, and reports its faults where the spec names it."""

    def __init__(
        self, folder: Path, reader: Reader | None, load: Callable[..., Dataset], faults: DiagnosticCollector
    ) -> None:
        self._folder, self._reader, self._load, self._faults = folder, reader, load, faults
        self._datasets: dict[tuple[Word, DataOptions], Dataset] = {}
        self.notes: list[str] = []

    def trials(self, number: int, experiment: Experiment) -> list[Trial]:
        """An experiment's trials, by source, then protocol, then pipeline."""
        trials = []
        for source in experiment.sources:
            try:
                dataset = self._read(source)
            except KimbalError as error:
                self._faults.add_error(source.call, error)
                continue
            self._check_pipelines(experiment.pipelines, dataset, source)
            if (note := _swept_positive_note(experiment.sources, source, dataset)) and note not in self.notes:
                self.notes.insert(0, note)
            readings = self._saved_readings(experiment.pipelines, dataset, source)
            for protocol in experiment.protocols or (None,):
                try:
                    setting = self._build_setting(source, dataset, protocol, experiment)
                    partitions = build_partitions(source, dataset, setting.splitter, self._folder, self.notes)
                    shared = shared_operating_condition(
                        experiment.pipelines, setting.table, setting.splitter.rows
                    )
                    for position, pipeline in enumerate(experiment.pipelines):
                        condition = operating_condition(pipeline, shared)
                        trial = Trial(
                            number, source, dataset, protocol, setting, pipeline, condition, partitions
                        )
                        trials.append(
                            self._as_saved(trial, readings[position]) if position in readings else trial
                        )
                except KimbalError as error:
                    self._faults.add(protocol.stage if protocol else None, error.cause, error.fix)
        return trials

    def _saved_readings(
        self, pipelines: tuple[Pipeline, ...], dataset: Dataset, source: Source
    ) -> dict[int, SavedModelData]:
        """The data as each `fit saved` reads it, by the pipeline's position."""
        readings = {}
        for position, pipeline in enumerate(pipelines):
            if choice := saved_choice(pipeline):
                try:
                    readings[position] = SavedModelData(open_saved(pipeline, self._folder), dataset, source)
                except KimbalError as error:
                    self._faults.add(choice.call, error.cause, error.fix)
        return readings

    def _as_saved(self, trial: Trial, reading: SavedModelData) -> Trial:
        """The trial with its model opened, on the same folds of the model's own reading of the rows."""
        setting, table = trial.setting, reading.table
        if test := setting.splitter.evaluation.test:
            table = _concatenate(table, reading.test_table(test, self._folder))
        splitter = setting.splitter if setting.evaluated else None
        seen_share = reading.seen_share(table, splitter) if splitter else 0.0
        # First, as only so many notes are shown.
        self.notes[:0] = reading.notes(table, splitter, seen_share)
        setting = replace(setting, table=table)
        return replace(trial, setting=setting, pipeline=reading.pipeline, is_held_out=not seen_share)

    def _read(self, source: Source) -> Dataset:
        name, options = source.call.name, source.options
        if (name, options) not in self._datasets:
            self._datasets[name, options] = (
                self._reader(options)
                if self._reader
                else self._load(name.text, options, self._folder, quoted=name.quoted)
            )
        return self._datasets[name, options]

    def _check_pipelines(self, pipelines: tuple[Pipeline, ...], dataset: Dataset, source: Source) -> None:
        """Report each stage that needs links, content or columns which the data lacks."""
        schema = dataset.table.schema
        if dataset.links is not None:
            schema = dataset.links.schema_with_words(schema)
        for pipeline in pipelines:
            if dataset.table.weight is not None:
                for choice, error in weight_faults(pipeline, is_linked=dataset.links is not None):
                    self._faults.add(choice.call, error.cause, error.fix)
            has_links = dataset.links is not None and not dataset.links.is_table
            has_links |= any(shared_by(choice.step) is not None for choice in pipeline.choices)
            for choice in pipeline.choices_on_input_columns:
                method = choice.step.method
                if needs_links(method) and not has_links and not choice.implied:
                    self._faults.add(
                        choice.call,
                        f"`{method.verb} {method.name}` needs links, and `{source.label}` is a plain table",
                        'name its links, as in `data "nodes.csv"(edges="links.csv")`, '
                        "or link its rows with `links shared(by=[device, phone])`",
                    )
                    break
                if not schema.columns and not choice.implied and any(map(_needs_content, choice.candidates)):
                    self._faults.add(
                        choice.call,
                        f"the nodes of `{source.label}` have no content, which `{choice}` learns from",
                        "add columns or text, or use links alone, as `fit wvrn` and `fit pool` can",
                    )
                    break
                try:
                    choice.verify(schema)
                except KimbalError as error:
                    self._faults.add(choice.call, error.cause, error.fix)

    def _build_setting(
        self, source: Source, dataset: Dataset, protocol: EvalProtocol | None, experiment: Experiment
    ) -> TrainingSetup:
        """Join a data set with its splitter and the rows of any test file."""
        requested, tuned = (
            protocol.evaluation if protocol else None,
            any(p.tuned for p in experiment.pipelines),
        )
        splitter, note = build_splitter(requested, dataset, tuned)
        table, evaluation, notes = dataset.table, splitter.evaluation, [note]
        if protocol and dataset.links is not None:
            notes.append(shared_folds_note(dataset.links, evaluation))
        if evaluation.test and dataset.links is not None:
            raise KimbalError(
                "`test=` does not apply to linked data, whose test nodes must lie in the same graph",
                "use `labelled=20%` or `cv=10`",
            )
        if evaluation.test:
            if evaluation.sha256:  # A sweep of files lists a hash for each, and any of them will do.
                path = locate_test(evaluation.test, self._folder)
                if file_hash(path) not in map(str.lower, evaluation.sha256):
                    sources.check_hashes((path,), evaluation.sha256[:1])
            test = sources.load_test(evaluation.test, source.options, self._folder, dataset, self.notes)
            scored, note = rows_to_score(test, dataset, requested or evaluation)
            notes.append(note)
            # A saved model judges the file by its own training rows.
            if not all(map(saved_choice, experiment.pipelines)) and (faults := check_test_rows(table, test)):
                cause = describe_faults(faults, f"`{evaluation.test}`")
                self.notes.insert(
                    0, f"{cause}. Mend the file or `drop=` the column before you trust the scores."
                )
            test_rows = len(table) + scored
            table = _concatenate(table, test)
            splitter = replace(splitter, y=table.y, test_rows=test_rows)
        self.notes += [f"{source.label}: {note}" for note in notes if note]
        if protocol:
            splitter.check()
            if splitter.n_folds < evaluation.cv and not (
                evaluation.holdout or evaluation.labelled or evaluation.test
            ):
                self.notes.append(
                    f"`{source.label}` can fill only {splitter.n_folds} of the {evaluation.cv} folds."
                )
        metrics = experiment.metrics or DEFAULT_METRICS
        filtered_by = dataset.preparation.filtering_columns(table.schema.target)
        filters = dataset.preparation.filters(table.schema)
        return TrainingSetup(table, dataset.links, splitter, metrics, bool(protocol), filtered_by, filters)


def _swept_positive_note(sources: Sequence[Source], source: Source, dataset: Dataset) -> str:
    """Whoever lists several positive classes most likely means them as one, and gets a sweep."""
    schema = dataset.table.schema
    swept = [other.options.positive for other in sources if other.call.name == source.call.name]
    positives = [name for name in dict.fromkeys(swept) if name is not None]
    if len(positives) < 2 or len(schema.classes) < 3:
        return ""
    listed = ", ".join(json.dumps(name, ensure_ascii=False) for name in positives)
    return (
        f"A list in `positive=` tries each class in turn, and every model still learns all "
        f"{len(schema.classes)} classes. To join them into one outcome, write `target=outcome` and then "
        f"`| derive outcome = {quote_name(schema.target)} in [{listed}]`."
    )


def _concatenate(first: Table, second: Table) -> Table:
    """The rows of two tables of one schema."""
    X, y = np.vstack([first.X, second.X]), np.concatenate([first.y, second.y])
    weights = [table.weight for table in (first, second) if table.weight is not None]
    return Table.of(X, y, first.schema, np.concatenate(weights) if weights else None)


def _needs_content(step: Step) -> bool:
    """Whether the step, or one nested in it, learns from the nodes' columns or words."""
    nested = (value for _, value in step.values if isinstance(value, Step))
    reads_rows = not needs_links(step.method) and step.method.gives != "decision"
    return reads_rows or any(map(_needs_content, nested))
