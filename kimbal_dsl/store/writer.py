"""Claims a run folder and fills it. Every file appears whole or not at all."""

import shutil
import sqlite3
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import msgspec
import numpy as np
from filelock import FileLock, Timeout

from kimbal_dsl.core import serialization
from kimbal_dsl.core.errors import KimbalError, RunFailure
from kimbal_dsl.core.files import write_text
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.store import tables
from kimbal_dsl.store.folder import RunFolder, is_run_folder
from kimbal_dsl.store.folds import FoldStore
from kimbal_dsl.store.layout import Layout
from kimbal_dsl.store.record import Final, Result, RunRecord
from kimbal_dsl.store.stored_data import StoredData
from kimbal_dsl.table import Table

DEFAULT_HOME = Path("kimbal-runs")
_LOCK = ".kimbal-lock"


def fresh_folder(stem: str) -> Path:
    """A new, empty folder for a run that was given none."""
    name = f"{stem}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        path = DEFAULT_HOME / (name if attempt == 1 else f"{name}-{attempt}")
        try:
            DEFAULT_HOME.mkdir(exist_ok=True)
            if not path.exists():
                path.mkdir()
                break
        except OSError as error:
            if not path.exists():
                raise _unwritable(path, error) from None
    return path


def _unwritable(path: Path, error: OSError) -> KimbalError:
    return KimbalError(f"cannot make the run folder `{path}`: {error.strerror}", "name another with `--out`")


def check_claimable(path: Path) -> None:
    """Refuse a place that holds anything but a kimbal run."""
    fix = "give `--out` a new or empty folder, or that of an earlier run"
    if path.exists() and not path.is_dir():
        raise KimbalError(f"`{path}` is a file, not a run folder", fix)
    if not path.is_dir() or not any(path.iterdir()):
        return
    if not ((path / _LOCK).exists() or Layout(path).folds_file.exists() or is_run_folder(path)):
        raise KimbalError(f"`{path}` holds files that are not a kimbal run's, so it is left alone", fix)
    if link := next((entry for entry in path.rglob("*") if entry.is_symlink()), None):
        raise KimbalError(f"`{link}` is a link, and a run writes only inside its own folder", fix)


@contextmanager
def claim(path: Path) -> Iterator["RunWriter"]:
    """The folder, for this run alone."""
    lock = FileLock(path / _LOCK, timeout=0)
    try:
        check_claimable(path)
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise KimbalError(
            f"another run is using `{path}`", "wait for it to end, or name another `--out`"
        ) from None
    except OSError as error:
        raise _unwritable(path, error) from None
    try:
        for leftover in list(path.rglob(".*.partial")):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        with closing(FoldStore(Layout(path).folds_file)) as folds:
            yield RunWriter(Layout(path), folds)
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or error
        fix = f"make room, then run again with `--out {path}`: finished folds are kept"
        raise RunFailure(f"cannot write to `{path}`: {cause}", fix) from error
    except sqlite3.DatabaseError as error:
        raise KimbalError(
            f"`{Layout(path).folds_file}` is damaged ({error})", "delete it to compute afresh"
        ) from None
    finally:
        lock.release()


class RunWriter:
    def __init__(self, layout: Layout, folds: FoldStore) -> None:
        self.layout = layout
        self.folds = folds

    def begin(self, spec: str, record: RunRecord, data: dict[str, StoredData]) -> None:
        spec = spec if spec.endswith("\n") else spec + "\n"
        self._keep_earlier(spec, record)
        self.layout.pinned_file.unlink(missing_ok=True)  # Its figures are another run's.
        write_text(self.layout.spec_file, spec)
        for key, kept in data.items():
            if not zipfile.is_zipfile(path := self.layout.data_file(key)):
                path.parent.mkdir(exist_ok=True)
                serialization.save(kept, path)
        self.write_record(record)

    def _keep_earlier(self, spec: str, record: RunRecord) -> None:
        """Set aside a run's summary, if this one does not repeat its results or would outdate its report."""
        layout = self.layout
        if not is_run_folder(layout.path):
            return
        coming = {result.scores_key for result in record.results}
        with suppress(KimbalError):  # What cannot be read is kept too.
            earlier = RunFolder(layout.path)
            done = {result.scores_key for result in earlier.record.results if result.status == "done"}
            same = done == coming and earlier.spec == spec
            if same or (done <= coming and not layout.report_file.exists()):
                return
        partial = layout.path / ".earlier.partial"
        partial.mkdir()
        for file in (layout.record_file, layout.results_file, layout.spec_file, layout.pinned_file):
            if file.exists():
                shutil.copyfile(file, partial / file.name)
        shelves = layout.path / "earlier"
        shelves.mkdir(exist_ok=True)
        shelf = partial.rename(next(shelves / str(n) for n in count(1) if not (shelves / str(n)).exists()))
        with suppress(FileNotFoundError):
            layout.report_file.rename(shelf / layout.report_file.name)

    def write_record(self, record: RunRecord) -> None:
        write_text(self.layout.record_file, msgspec.json.format(msgspec.json.encode(record)).decode() + "\n")
        tables.write_results(self.layout.results_file, record)

    def stored_final(self, result: Result) -> Final | None:
        """The final fit, if an earlier run finished it."""
        folder = self.layout.model_folder(result)
        try:
            final = msgspec.json.decode((folder / "fit.json").read_bytes(), type=Final)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
        # A power cut can leave a file cut short although it was renamed into place.
        needed = {"model": final.has_model, "resampled": final.has_table, "nodes": final.labelled}
        whole = all(zipfile.is_zipfile(folder / f"{name}.kimbal") for name in needed if needed[name])
        return final if whole and (final.has_model or (folder / "resampled.csv").exists()) else None

    def write_final(
        self, result: Result, final: Final, model: FittedPipeline | None, table: Table, data: StoredData
    ) -> None:
        folder = self.layout.model_folder(result)
        folder.mkdir(parents=True, exist_ok=True)
        if final.has_table:
            serialization.save(table, folder / "resampled.kimbal")
        if model is None:
            tables.write_table(folder / "resampled.csv", table)
            tables.write_origins(folder / "origins.csv", table, data.row_numbers)
            removed = data.row_numbers[data.removed_in(table)]
            tables.write_csv(folder / "removed.csv", ["row"], removed[:, None].tolist())
        else:
            serialization.save(model, folder / "model.kimbal")
            if (rules := model.model.rule_table()) is not None:
                tables.write_rules(folder / "rules.csv", rules)
        write_text(folder / "fit.json", msgspec.json.encode(final).decode())

    def write_scores(
        self,
        result: Result,
        fold_key: str,
        runs: int,
        by_fold: dict[str, np.ndarray],
        table: Table,
        data: StoredData,
    ) -> None:
        """`table` may go on with the rows of a test file, which are numbered from 1 again."""
        folder = self.layout.scores_folder(result)
        folder.mkdir(parents=True, exist_ok=True)
        row_numbers = np.concatenate([data.row_numbers, np.arange(len(table) - len(data.table)) + 1])
        tables.write_fold_scores(folder / "folds.csv", by_fold)
        tables.write_predictions(
            folder, self.folds.outcomes(fold_key, runs), table, row_numbers, len(data.table)
        )
