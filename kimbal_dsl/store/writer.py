"""Locks a run folder and writes its files. Every file appears whole or not at all."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from pathlib import Path

import msgspec
import numpy as np
from filelock import FileLock, Timeout

from kimbal_dsl.core import serialization
from kimbal_dsl.core.errors import KimbalError, RunFailure
from kimbal_dsl.core.files import FileLockedError, write_text
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.store import node_labels, tables
from kimbal_dsl.store.folder import RunFolder, is_run_folder
from kimbal_dsl.store.folds import FoldStore
from kimbal_dsl.store.layout import RunLayout
from kimbal_dsl.store.migration import migrate_final
from kimbal_dsl.store.record import FORMAT, FinalRecord, Result, RunRecord
from kimbal_dsl.store.stored_data import StoredData
from kimbal_dsl.table import Table

DEFAULT_HOME = Path("kimbal-runs")
_LOCK_FILE = ".kimbal-lock"


def create_run_folder(stem: str) -> Path:
    """Create a timestamped folder under DEFAULT_HOME, for a run that was given none."""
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
                raise _unwritable_error(path, error) from None
    return path


def _unwritable_error(path: Path, error: OSError) -> KimbalError:
    return KimbalError(f"cannot make the run folder `{path}`: {error.strerror}", "name another with `--out`")


def check_claimable(path: Path) -> None:
    """Raise a KimbalError unless the path is new, empty or an earlier run's folder."""
    fix = "give `--out` a new or empty folder, or that of an earlier run"
    if path.exists() and not path.is_dir():
        raise KimbalError(f"`{path}` is a file, not a run folder", fix)
    if not path.is_dir() or not any(path.iterdir()):
        return
    if not ((path / _LOCK_FILE).exists() or RunLayout(path).folds_file.exists() or is_run_folder(path)):
        raise KimbalError(f"`{path}` holds files that are not a kimbal run's, so it is left alone", fix)
    if link := next((entry for entry in path.rglob("*") if entry.is_symlink()), None):
        raise KimbalError(f"`{link}` is a link, and a run writes only inside its own folder", fix)


@contextmanager
def claim(path: Path) -> Iterator["RunWriter"]:
    """Lock the folder for this run alone, and yield its writer. Disk errors become messages."""
    lock = FileLock(path / _LOCK_FILE, timeout=0)
    try:
        check_claimable(path)
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise KimbalError(
            f"another run is using `{path}`", "wait for it to end, or name another `--out`"
        ) from None
    except OSError as error:
        raise _unwritable_error(path, error) from None
    try:
        for leftover in list(path.rglob(".*.partial")):
            if leftover.is_dir():
                shutil.rmtree(leftover)
            else:
                leftover.unlink()
        with closing(FoldStore(RunLayout(path).folds_file)) as folds:
            yield RunWriter(RunLayout(path), folds)
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or error
        fix = f"make room, then run again with `--out {path}`: finished folds are kept"
        raise RunFailure(f"cannot write to `{path}`: {cause}", fix) from error
    except sqlite3.DatabaseError as error:
        raise KimbalError(
            f"`{RunLayout(path).folds_file}` is damaged ({error})", "delete it to compute afresh"
        ) from None
    finally:
        lock.release()


@dataclass(frozen=True)
class _FitFile:
    """The contents of `fit.json`. Format 1 had neither field: its file was the bare summary."""

    kimbal_run_format: int = 1
    final: FinalRecord | None = None


def _read_final(path: Path) -> FinalRecord | None:
    """The summary in a `fit.json`, or None if that is missing, damaged or of a later format."""
    try:
        content = path.read_bytes()
        fit_file = msgspec.json.decode(content, type=_FitFile)
        if fit_file.kimbal_run_format < 2:
            return migrate_final(content)
    except (FileNotFoundError, ValueError, msgspec.DecodeError):
        return None
    return fit_file.final if fit_file.kimbal_run_format <= FORMAT else None


def _is_intact(path: Path) -> bool:
    """Whether a `.kimbal` file loads, which checks the CRC of each of its parts."""
    try:
        serialization.load(path, object)
    except KimbalError:
        return False
    return True


class RunWriter:
    """Writes the files of a run folder whose lock is held."""

    def __init__(self, layout: RunLayout, folds: FoldStore) -> None:
        self.layout = layout
        self.folds = folds
        self._locked_files: set[Path] = set()

    @contextmanager
    def _skip_if_locked(self, path: Path) -> Iterator[Path]:
        """Around writing a file that users open in a spreadsheet: a lock on it must not end the run."""
        try:
            yield path
            self._locked_files.discard(path)
        except FileLockedError:
            self._locked_files.add(path)

    def begin(self, spec: str, record: RunRecord, data: dict[str, StoredData]) -> None:
        """Write the spec, the data sets (by key) and the first record, before any fit."""
        spec = spec if spec.endswith("\n") else spec + "\n"
        self._archive_earlier_run(spec, record)
        self.layout.pinned_file.unlink(missing_ok=True)  # Its figures are another run's.
        write_text(self.layout.spec_file, spec)
        for key, dataset in data.items():
            if not _is_intact(path := self.layout.data_file(key)):
                path.parent.mkdir(exist_ok=True)
                serialization.save(dataset, path)
        self.write_record(record)

    def _archive_earlier_run(self, spec: str, record: RunRecord) -> None:
        """Copy the last run's summary to `earlier/N`, if this run would lose results or outdate a report."""
        layout = self.layout
        if not is_run_folder(layout.path):
            return
        new_keys = {result.scores_key for result in record.results}
        with suppress(KimbalError):  # What cannot be read is kept too.
            earlier = RunFolder(layout.path)
            done = {result.scores_key for result in earlier.record.results if result.status == "done"}
            same = done == new_keys and earlier.spec == spec
            if same or (done <= new_keys and not layout.report_file.exists()):
                return
        partial = layout.path / ".earlier.partial"
        partial.mkdir()
        for file in (layout.record_file, layout.results_file, layout.spec_file, layout.pinned_file):
            with suppress(FileNotFoundError, PermissionError):  # A spreadsheet may hold the CSV.
                shutil.copyfile(file, partial / file.name)
        archives = layout.path / "earlier"
        archives.mkdir(exist_ok=True)
        archive = partial.rename(
            next(archives / str(n) for n in count(1) if not (archives / str(n)).exists())
        )
        with suppress(FileNotFoundError):
            layout.report_file.rename(archive / layout.report_file.name)

    def write_record(self, record: RunRecord) -> RunRecord:
        """Write the CSV files and `run.json`. Returns the record, with a note on each locked file."""
        with self._skip_if_locked(self.layout.results_file) as path:
            tables.write_results(path, record)
        with self._skip_if_locked(self.layout.subgroups_file) as path:
            tables.write_subgroups(path, record)
        notes = [
            f"`{path.relative_to(self.layout.path).as_posix()}` in the run folder was not updated, as "
            "another program holds it. Close it, then run again with the same `--out`."
            for path in sorted(self._locked_files)
        ]
        record = replace(record, notes=(*record.notes, *notes))
        write_text(self.layout.record_file, msgspec.json.format(msgspec.json.encode(record)).decode() + "\n")
        return record

    def cached_final(self, result: Result) -> FinalRecord | None:
        """The summary of the final fit, if an earlier run finished it and its files are intact."""
        folder = self.layout.model_folder(result)
        if (final := _read_final(folder / "fit.json")) is None:
            return None
        has_model_file = final.has_model and not final.is_unstorable
        needed = {"model": has_model_file, "resampled": final.has_table, "nodes": final.labelled}
        needed["aggregated"] = final.has_aggregated
        intact = all(_is_intact(folder / f"{name}.kimbal") for name in needed if needed[name])
        return final if intact and (final.has_model or (folder / "resampled.csv").exists()) else None

    def write_final(
        self,
        result: Result,
        final: FinalRecord,
        model: FittedPipeline | None,
        table: Table,
        nodes: node_labels.NodeLabels | None,
        data: StoredData,
        aggregated: Table | None = None,
    ) -> None:
        """Write a final fit's folder. `fit.json` comes last, and so marks it as complete."""
        folder = self.layout.model_folder(result)
        folder.mkdir(parents=True, exist_ok=True)
        if nodes:
            self._write_node_labels(folder, nodes, data)
        if aggregated is not None:
            serialization.save(aggregated, folder / "aggregated.kimbal")
        if final.has_table:
            serialization.save(table, folder / "resampled.kimbal")
        if not final.has_model:
            self._write_resampled_csvs(folder, table, data)
        elif model is not None:
            serialization.save(model, self.layout.model_file(result))
            if (rules := model.model.rule_table()) is not None:
                with self._skip_if_locked(folder / "rules.csv") as path:
                    tables.write_rules(path, rules)
        if all(path.parent != folder for path in self._locked_files):
            write_text(folder / "fit.json", msgspec.json.encode(_FitFile(FORMAT, final)).decode())
        else:  # The next run then writes the skipped file.
            (folder / "fit.json").unlink(missing_ok=True)

    def _write_node_labels(self, folder: Path, nodes: node_labels.NodeLabels, data: StoredData) -> None:
        serialization.save(nodes, folder / node_labels.LABELS_FILE)
        columns = node_labels.label_columns(data, nodes)
        with self._skip_if_locked(folder / node_labels.NODES_FILE) as path:
            tables.write_csv(path, list(columns), zip(*columns.values(), strict=True))
        if node_labels.is_small_graph(data):
            with self._skip_if_locked(folder / node_labels.GRAPH_FILE) as path:
                node_labels.write_graphml(path, data, nodes)

    def _write_resampled_csvs(self, folder: Path, table: Table, data: StoredData) -> None:
        with self._skip_if_locked(folder / "resampled.csv") as path:
            tables.write_table(path, table)
        with self._skip_if_locked(folder / "origins.csv") as path:
            tables.write_origins(path, table, data.row_numbers)
        with self._skip_if_locked(folder / "removed.csv") as path:
            removed = data.row_numbers[data.removed_rows(table)]
            tables.write_csv(path, ["row"], removed[:, None].tolist())

    def write_scores(
        self,
        result: Result,
        fold_key: str,
        runs: int,
        by_fold: dict[str, np.ndarray],
        table: Table,
        data: StoredData,
        all_calibrated: bool,
    ) -> None:
        """Write a result's fold scores and out-of-fold predictions.

        `table` may go on with the rows of a test file, which are numbered from 1 again.
        """
        folder = self.layout.scores_folder(result)
        folder.mkdir(parents=True, exist_ok=True)
        row_numbers = np.concatenate([data.row_numbers, np.arange(len(table) - len(data.table)) + 1])
        with self._skip_if_locked(folder / "folds.csv") as path:
            tables.write_fold_scores(path, by_fold)
        tables.write_predictions(
            folder, self.folds.outcomes(fold_key, runs), table, row_numbers, len(data.table), all_calibrated
        )
