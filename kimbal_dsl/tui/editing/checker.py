"""Checks a spec as `kimbal check` does, but reads each data file only when it has changed."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets import loading as sources
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.paths import PARQUET_ENDINGS, TEXT_ENDINGS, WORKBOOK_ENDINGS, locate, sample_names
from kimbal_dsl.language.completion import Names, named_sources, places
from kimbal_dsl.language.diagnostics import Diagnostic, Faults, SpecError, SpecText
from kimbal_dsl.language.parser import parse_leniently
from kimbal_dsl.language.tree import Word
from kimbal_dsl.plan.overrides import DEFAULT_SAMPLE
from kimbal_dsl.plan.study import Study, prepare
from kimbal_dsl.reproduce.pinned_files import file_words, located
from kimbal_dsl.tui.widgets.highlight import MOST_COLOURED

Stamp = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Checked:
    """`study` is there if `faults` is empty."""

    text: str
    faults: tuple[Diagnostic, ...]
    study: Study | None
    names: Names


def _stamp(*paths: Path) -> Stamp:
    with suppress(OSError):
        return tuple((stat.st_mtime_ns, stat.st_size) for stat in map(Path.stat, paths))
    return ()


@lru_cache(32)
def _header(path: Path, options: DataOptions, stamp: Stamp) -> tuple[str, ...]:
    return tuple(sources.read(path, options).columns)


class Checker:
    def __init__(self) -> None:
        self._kept: dict[tuple[Path, DataOptions], tuple[Stamp, Dataset]] = {}
        self._used: dict[tuple[Path, DataOptions], tuple[Stamp, Dataset]] = {}
        self._names: dict[str, Names] = {}  # Of each source, as it was last read.

    def check(self, spec: SpecText) -> Checked:
        self._used = {}
        study, faults = None, []
        try:
            study = prepare(located(spec), load=self._load)
        except SpecError as error:
            moved = error.source.text != spec.text  # A pinned spec's paths were rewritten.
            faults = [replace(fault, span=None) if moved else fault for fault in error.diagnostics]
        except KimbalError as error:
            faults = [Diagnostic(None, error.cause, error.fix)]
        names = self._names_for(spec)
        # A half-typed `data` stage reads nothing, or the default sample: what was read before is kept.
        self._kept = self._used if study else dict(list((self._kept | self._used).items())[-32:])
        return Checked(spec.text, tuple(faults), study, names)

    def _names_for(self, spec: SpecText) -> Names:
        about = named_sources(places(spec.text[:MOST_COLOURED]))
        stage = parse_leniently(Faults(SpecText(f"data {', '.join(about) or DEFAULT_SAMPLE}")))
        known = []
        for word, _ in file_words(stage):
            if word.text not in self._names:
                with suppress(KimbalError):
                    self._load(word.text, DataOptions(), spec.folder, quoted=word.quoted)
            known.append(self._names.get(word.text, Names()))
        columns = dict.fromkeys(name for names in known for name in names.columns)
        classes = dict.fromkeys(name for names in known for name in names.classes)
        return Names(sources_near(spec.folder), tuple(columns), tuple(classes), about)

    def _load(self, name: str, options: DataOptions, base: Path, *, quoted: bool) -> Dataset:
        path = locate(name, base, quoted=quoted)
        stamp, dataset = self._kept.get((path, options), ((), None))
        if dataset is None or not stamp or path.is_dir() or stamp != _stamp(*dataset.files):
            try:
                dataset = sources.load(name, options, base, quoted=quoted)
            except KimbalError:
                # Columns are wanted most while `target=` is still missing or half typed.
                with suppress(KimbalError):
                    plain = DataOptions(sheet=options.sheet, encoding=options.encoding)
                    self._names[name] = Names(columns=_header(path, plain, _stamp(path)))
                raise
        self._used[path, options] = (_stamp(*dataset.files), dataset)
        report = dataset.report
        columns = (*(column.name for column in report.columns), report.target)
        self._names[name] = Names(columns=columns, classes=tuple(report.classes))
        return dataset


def sources_near(folder: Path) -> tuple[Word, ...]:
    """The data files in a folder, then the bundled samples."""
    files: list[str] = []
    with suppress(OSError):
        endings = tuple(ending for ending in (*TEXT_ENDINGS, *WORKBOOK_ENDINGS, *PARQUET_ENDINGS) if ending)
        files = sorted(
            p.name for p in folder.iterdir() if p.name.lower().removesuffix(".gz").endswith(endings)
        )
    return (*(Word(name, quoted=True) for name in files), *map(Word, sample_names()))
