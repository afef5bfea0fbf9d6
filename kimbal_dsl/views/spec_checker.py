"""Checks a spec as `kimbal check` does, but reads each data file only when it has changed."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets import loading
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.paths import PARQUET_ENDINGS, TEXT_ENDINGS, WORKBOOK_ENDINGS, locate, sample_names
from kimbal_dsl.language.completion import MAX_ANALYZED_LENGTH, CompletionScope, analyze_words, named_sources
from kimbal_dsl.language.diagnostics import Diagnostic, DiagnosticCollector, SpecError, SpecText
from kimbal_dsl.language.parser import parse_with_recovery
from kimbal_dsl.language.syntax_tree import Word
from kimbal_dsl.plan.overrides import DEFAULT_SAMPLE
from kimbal_dsl.plan.study import Study, prepare_study
from kimbal_dsl.reproduce.pinned_files import file_words, resolve_pinned_files

# The modification time and size of each of some files.
FileSignature = tuple[tuple[int, int], ...]
# Bounds the caches of headers, and of data sets while a spec has faults.
_MAX_CACHED = 32


@dataclass(frozen=True)
class CheckResult:
    """The result of checking `text`. `study` is set if `faults` is empty; `names` feed completion."""

    text: str
    faults: tuple[Diagnostic, ...]
    study: Study | None
    names: CompletionScope


def _file_signature(*paths: Path) -> FileSignature:
    """The files' signature, or () if one cannot be read."""
    with suppress(OSError):
        return tuple((stat.st_mtime_ns, stat.st_size) for stat in map(Path.stat, paths))
    return ()


@lru_cache(_MAX_CACHED)
def _read_header(path: Path, options: DataOptions, signature: FileSignature) -> tuple[str, ...]:
    """A file's column names. `signature` is only part of the cache key."""
    return tuple(loading.read(path, options).columns)


class SpecChecker:
    """A spec checker with a cache of data sets."""

    def __init__(self) -> None:
        self._cache: dict[tuple[Path, DataOptions], tuple[FileSignature, Dataset]] = {}
        self._loaded_this_check: dict[tuple[Path, DataOptions], tuple[FileSignature, Dataset]] = {}
        self._names_by_source: dict[str, CompletionScope] = {}  # Of each source, as it was last read.

    def check(self, spec: SpecText) -> CheckResult:
        """Prepare the spec, and collect its faults instead of raising them."""
        self._loaded_this_check = {}
        study, faults = None, []
        try:
            study = prepare_study(resolve_pinned_files(spec), load=self._load)
        except SpecError as error:
            rewritten = error.source.text != spec.text  # A pinned spec's paths were rewritten.
            faults = [replace(fault, span=None) if rewritten else fault for fault in error.diagnostics]
        except KimbalError as error:
            faults = [Diagnostic(None, error.cause, error.fix)]
        names = self._completion_names(spec)
        # A half-typed `data` stage reads nothing, or the default sample: what was read before is kept.
        self._cache = (
            self._loaded_this_check
            if study
            else dict(list((self._cache | self._loaded_this_check).items())[-_MAX_CACHED:])
        )
        return CheckResult(spec.text, tuple(faults), study, names)

    def _completion_names(self, spec: SpecText) -> CompletionScope:
        """The sources, columns and classes to offer as completions, even if the spec does not parse."""
        source_texts = named_sources(analyze_words(spec.text[:MAX_ANALYZED_LENGTH]))
        stage = parse_with_recovery(
            DiagnosticCollector(SpecText(f"data {', '.join(source_texts) or DEFAULT_SAMPLE}"))
        )
        known = []
        for word, _ in file_words(stage):
            if word.text not in self._names_by_source:
                with suppress(KimbalError):
                    self._load(word.text, DataOptions(), spec.folder, quoted=word.quoted)
            known.append(self._names_by_source.get(word.text, CompletionScope()))
        columns = dict.fromkeys(name for names in known for name in names.columns)
        classes = dict.fromkeys(name for names in known for name in names.classes)
        return CompletionScope(list_sources(spec.folder), tuple(columns), tuple(classes), source_texts)

    def _load(self, name: str, options: DataOptions, base: Path, *, quoted: bool) -> Dataset:
        """Load a data set, from the cache if its files are unchanged, and record its names."""
        path = locate(name, base, quoted=quoted)
        signature, dataset = self._cache.get((path, options), ((), None))
        if dataset is None or not signature or path.is_dir() or signature != _file_signature(*dataset.files):
            try:
                dataset = loading.load(name, options, base, quoted=quoted)
            except KimbalError:
                # Columns are wanted most while `target=` is still missing or half typed.
                with suppress(KimbalError):
                    format_options = DataOptions(sheet=options.sheet, encoding=options.encoding)
                    self._names_by_source[name] = CompletionScope(
                        columns=_read_header(path, format_options, _file_signature(path))
                    )
                raise
        self._loaded_this_check[path, options] = (_file_signature(*dataset.files), dataset)
        report = dataset.report
        columns = (*(column.name for column in report.columns), report.target)
        self._names_by_source[name] = CompletionScope(columns=columns, classes=tuple(report.classes))
        return dataset


def list_sources(folder: Path) -> tuple[Word, ...]:
    """The data files in a folder, then the bundled samples."""
    files: list[str] = []
    with suppress(OSError):
        endings = tuple(ending for ending in (*TEXT_ENDINGS, *WORKBOOK_ENDINGS, *PARQUET_ENDINGS) if ending)
        files = sorted(
            p.name for p in folder.iterdir() if p.name.lower().removesuffix(".gz").endswith(endings)
        )
    return (*(Word(name, quoted=True) for name in files), *map(Word, sample_names()))
