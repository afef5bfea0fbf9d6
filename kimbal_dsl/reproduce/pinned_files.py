"""The files of a pinned spec: names that say nothing of this machine, and finding them again on another."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePath
from typing import Any

import msgspec

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.files import atomic_write, write_text
from kimbal_dsl.io.checksums import file_hash
from kimbal_dsl.io.downloads import is_url, public_url
from kimbal_dsl.io.paths import locate, locate_test
from kimbal_dsl.io.raw import RawTable, match_columns
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.parser import parse
from kimbal_dsl.language.syntax_tree import Argument, Call, List, SpecNode, Stage, Statement, Value, Word
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.plan.overrides import PINNED_MARK
from kimbal_dsl.plan.saved import saved_file
from kimbal_dsl.plan.study import IN_MEMORY, Study, Trial
from kimbal_dsl.profiling.report import Role
from kimbal_dsl.reproduce.explicit import with_defaults
from kimbal_dsl.store.layout import RunLayout
from kimbal_dsl.store.record import RunRecord


class PinnedFiles:
    """Gives a study's files portable names and hashes.

    `unsaved` holds the keys of data sets that came from memory and have no file.
    """

    def __init__(self, study: Study, record: RunRecord, layout: RunLayout, frame: RawTable | None) -> None:
        self._study, self._layout, self._folder = study, layout, study.plan.source.folder
        self._paths: dict[str, Path] = {}
        self._hash = cache(file_hash)
        keys = [dataset.key for dataset in record.datasets]
        self._frame = None if frame is None else _save_frame(frame, study, layout.path, keys[0])
        self.unsaved = keys if frame is None and _is_in_memory(study.trials[0]) else []

    def data_calls(self, experiment: int) -> Iterator[Call]:
        """The pinned `data` call of each source of an experiment."""
        trials = {t.source.label: t for t in self._study.trials if t.experiment == experiment}
        return map(self._data_call, trials.values())

    def _data_call(self, trial: Trial) -> Call:
        """The source with its portable name, target, positive class, hashes and defaults."""
        name, options, files = trial.source.call.name, trial.source.options, trial.dataset.files
        schema = trial.dataset.table.schema
        values = {str(argument.key): argument.value for argument in trial.source.call.arguments}
        for key, text in (("target", schema.target), ("positive", schema.classes[schema.positive])):
            if len(text.splitlines()) == 1:
                values.setdefault(key, Word.of(text))
        if (structure := trial.dataset.report.structure) and structure.leaks:
            values["drop"] = List(tuple(map(Word.of, (*options.drop, *structure.leaks))))
        edges = () if options.edges is None else (locate(options.edges, self._folder, quoted=True),)
        if options.edges is not None:
            values["edges"] = self._portable_name(Word(options.edges, quoted=True), *edges)
        if not _is_in_memory(trial):
            name = self._portable_name(name, locate(name.text, self._folder, quoted=name.quoted))
        elif self._frame:
            name, files = Word(self._frame.name, quoted=True), (self._frame, *edges)
        if files:
            values["sha256"] = self._sha256_value(files)
        parameters = VERBS["data"].parameters
        arguments = [Argument(Word(key), value) for key, value in values.items()]
        return Call(name, with_defaults(arguments, parameters, {n: p.default for n, p in parameters.items()}))

    def eval_options(self, options: Sequence[Argument]) -> list[Argument]:
        """The options of `eval`, with portable names and hashes for any `test=` files."""
        paths: list[Path] = []

        def pin(value: Value) -> Value:
            if isinstance(value, List):
                return List(tuple(map(pin, value.items)))
            word = value if isinstance(value, Word) else Word(str(value))
            paths.append(locate_test(word.text, self._folder))
            return self._portable_name(replace(word, quoted=bool(Path(word.text).suffix)), paths[-1])

        kept = [
            replace(option, value=pin(option.value)) if str(option.key) == "test" else option
            for option in options
        ]
        kept = [option for option in kept if str(option.key) != "sha256"]
        return [*kept, Argument(Word("sha256"), self._sha256_value(paths))] if paths else kept

    def with_models(self, statement: Statement) -> Statement:
        """The statement with a portable name and a hash for each model of `fit saved`."""
        stages = (
            replace(
                stage, items=tuple(self._saved_call(c) if _is_saved(stage, c) else c for c in stage.items)
            )
            for stage in statement.stages
        )
        return replace(statement, stages=tuple(stages))

    def _saved_call(self, call: Any) -> Call:
        opened = [file for trial in self._study.trials if (file := saved_file(trial.pipeline))]
        hashes: dict[Word, None] = {}

        def pin(value: Value) -> Value:
            if isinstance(value, List):
                return List(tuple(map(pin, value.items)))
            name = value.text if isinstance(value, Word) else str(value)
            files = [file for file in opened if file.name == name]
            hashes.update((Word(file.sha256, quoted=True), None) for file in files)
            return self._portable_name(Word(name, quoted=True), files[0].path)

        kept = [
            replace(argument, value=pin(argument.value)) if _names_model(argument) else argument
            for argument in call.arguments
            if str(argument.key) != "sha256"
        ]
        sha256 = List(tuple(hashes)) if len(hashes) > 1 else next(iter(hashes))
        return replace(call, arguments=(*kept, Argument(Word("sha256"), sha256)))

    def _sha256_value(self, files: Sequence[Path]) -> Value:
        hashes = tuple(Word(self._hash(file), quoted=True) for file in files)
        return List(hashes) if hashes[1:] else hashes[0]

    def _portable_name(self, written: Word, path: Path) -> Word:
        """A name that says nothing of this machine.

        A path that stays under the spec's folder is kept; any other shrinks to its shortest unique ending.
        """
        if is_url(written.text):
            return Word(public_url(written.text), quoted=True)
        if not written.quoted and path != self._folder / written.text:
            return Word.of(written.text)
        path, relative = Path(os.path.abspath(path)), PurePath(os.path.expanduser(written.text))
        stays_under = relative.parts and not relative.anchor and ".." not in relative.parts
        endings = ("/".join(path.parts[-length:]) for length in range(1, len(path.parts)))
        names = [relative.as_posix(), *endings] if stays_under else list(endings)
        name = next((name for name in names if self._paths.get(name, path) == path), names[-1])
        self._paths[name] = path
        return Word(name, quoted=True)

    def write_sources(self) -> None:
        """Write each file's path from the run folder, so that the pinned spec also runs where it lies."""
        relative_paths = {}
        for name, path in self._paths.items():
            with suppress(ValueError):  # There is none to another drive.
                relative_paths[name] = Path(
                    os.path.relpath(path.resolve(), self._layout.path.resolve())
                ).as_posix()
        if relative_paths:
            write_text(self._layout.sources_file, json.dumps(relative_paths, indent=2) + "\n")
        else:
            self._layout.sources_file.unlink(missing_ok=True)


def _is_saved(stage: Stage, item: object) -> bool:
    return stage.verb.text == "fit" and isinstance(item, Call) and item.name.text == "saved"


def _names_model(argument: Argument) -> bool:
    return argument.key is None or argument.key.text == "file"


def _is_in_memory(trial: Trial) -> bool:
    return trial.source.call.name is IN_MEMORY


def _save_frame(frame: RawTable, study: Study, folder: Path, key: str) -> Path:
    """Save in-memory data as Parquet. Unused columns are saved empty: they may be those that name people."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    needed: set[str | None] = set()
    for dataset, setting in {(trial.dataset, trial.setting) for trial in study.trials}:
        evaluation = setting.splitter.evaluation
        needed |= {dataset.report.target, evaluation.group, evaluation.time}
        needed |= {column.name for column in dataset.preparation.inputs}
        needed |= {column.name for column in dataset.report.columns if column.role is Role.WEIGHT}
        if structure := dataset.report.structure:  # A rerun must find the same.
            needed |= {structure.group, structure.time}
        needed |= set(frame.columns) if dataset.links else {c.name for c in dataset.report.columns if c.used}
    for model in filter(None, (saved_file(trial.pipeline) for trial in study.trials)):
        tested = model.pipeline.schema.source_columns(model.pipeline.input_columns())
        needed |= set(match_columns((column.name for column in tested), frame.columns, frame.title).values())
    needed |= {partition.column for trial in study.trials for partition in trial.partitions}
    columns = {
        name: cells if name in needed else pa.nulls(frame.rows, pa.string())
        for name, cells in frame.columns.items()
    }
    path = folder / f"frame-{key[:8]}.parquet"
    with atomic_write(path) as partial:
        pq.write_table(pa.table(columns), partial)
    return path


def file_words(spec: SpecNode) -> Iterator[tuple[Word, tuple[Argument, ...]]]:
    """Each name of a source, an `edges=` file or a `test=` file, with the arguments that stand beside it."""

    def words_for(key: str, arguments: tuple[Argument, ...]) -> Iterator[tuple[Word, tuple[Argument, ...]]]:
        for value in (argument.value for argument in arguments if str(argument.key) == key):
            words = value.items if isinstance(value, List) else (value,)
            yield from ((word, arguments) for word in words if isinstance(word, Word))

    for stage in (stage for statement in spec.statements for stage in statement.stages):
        if stage.verb.text == "eval":
            yield from words_for("test", stage.options)
        for call in stage.items if stage.verb.text == "data" else ():
            if isinstance(call, Call):
                yield call.name, call.arguments + stage.options
                yield from words_for("edges", call.arguments + stage.options)


def _model_words(spec: SpecNode) -> Iterator[Word]:
    """Each name of a model in `fit saved`."""
    for stage in (stage for statement in spec.statements for stage in statement.stages):
        for call in (item for item in stage.items if isinstance(item, Call) and _is_saved(stage, item)):
            for value in (argument.value for argument in call.arguments if _names_model(argument)):
                items = value.items if isinstance(value, List) else (value,)
                yield from (word for word in items if isinstance(word, Word))


def resolve_pinned_files(source: SpecText, place: Path | None = None) -> SpecText:
    """Resolve a pinned spec's files: write in the path of each that has moved. Other specs are unchanged.

    `place`, a folder or one of the files, is looked in first.
    """
    if place is None and PINNED_MARK not in source.text:
        return source
    try:
        spec = parse(source)
    except KimbalError:
        return source
    layout, relative_paths = RunLayout(source.folder), {}
    with suppress(OSError, msgspec.DecodeError):
        relative_paths = msgspec.json.decode(layout.sources_file.read_bytes(), type=dict[str, str])
    run_files = [layout.results_file, layout.data_file("").parent] if relative_paths else []
    words = {word.span: word for word, _ in file_words(spec) if word.quoted and not is_url(word.text)}
    models = {word.span: word for word in _model_words(spec)}
    text = source.text
    for span in sorted(filter(None, words | models), reverse=True):
        name = (words | models)[span].text
        names = (name, PurePath(name).name)
        candidates = [source.folder / n for n in names if source.folder / n not in run_files]
        candidates += [source.folder / relative_paths[name]] if name in relative_paths else []
        candidates += map(Path, names)
        if place is not None:
            is_the_file = place.name == names[1] or (
                place.is_file() and span in words and len({w.text for w in words.values()}) == 1
            )
            if is_the_file:
                candidates.insert(0, place)
            candidates = [*(place / n for n in names), *candidates]
        found = next((path for path in candidates if os.path.exists(path)), None)
        if found is not None and found != source.folder / name:
            text = f"{text[: span.start]}{Word(str(found.resolve()), quoted=True)}{text[span.end :]}"
    return replace(source, text=text)
