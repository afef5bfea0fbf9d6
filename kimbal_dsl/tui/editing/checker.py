"""Checks a spec as `kimbal check` does, but reads each data file only when it has changed."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.data import source as sources
from kimbal_dsl.data.dataset import Dataset
from kimbal_dsl.data.names import PARQUET_ENDINGS, TEXT_ENDINGS, WORKBOOK_ENDINGS, locate, sample_names
from kimbal_dsl.data.options import DataOptions
from kimbal_dsl.language.completion import Names
from kimbal_dsl.language.diagnostics import Diagnostic, SpecError, SpecText
from kimbal_dsl.language.tree import Word
from kimbal_dsl.plan.study import Study, prepare
from kimbal_dsl.runs.pinned_files import located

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
        self._columns: dict[str, None] = {}
        self._names = Names()

    def check(self, spec: SpecText) -> Checked:
        self._used, self._columns = {}, {}
        study, faults = None, []
        try:
            study = prepare(located(spec), load=self._load)
        except SpecError as error:
            moved = error.source.text != spec.text  # A pinned spec's paths were rewritten.
            faults = [replace(fault, span=None) if moved else fault for fault in error.diagnostics]
        except KimbalError as error:
            faults = [Diagnostic(None, error.cause, error.fix)]
        # A half-typed `data` stage reads nothing, or the default sample: what was known before still serves.
        self._kept = self._used if study else dict(list((self._kept | self._used).items())[-32:])
        classes = (name for _, dataset in self._used.values() for name in dataset.report.classes)
        names = Names(sources_near(spec.folder), tuple(self._columns), tuple(dict.fromkeys(classes)))
        self._names = replace(
            names, columns=names.columns or self._names.columns, classes=names.classes or self._names.classes
        )
        return Checked(spec.text, tuple(faults), study, self._names)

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
                    self._columns |= dict.fromkeys(_header(path, plain, _stamp(path)))
                raise
        self._used[path, options] = (_stamp(*dataset.files), dataset)
        report = dataset.report
        self._columns |= dict.fromkeys([*(column.name for column in report.columns), report.target])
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
