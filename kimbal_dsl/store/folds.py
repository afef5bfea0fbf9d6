"""The checkpoint store: folds are saved as they end, so that a run can resume."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from kimbal_dsl.rules.held_out import FoldRules
from kimbal_dsl.store.record import GraphDiagnostics


@dataclass(frozen=True, eq=False)
class FoldOutcome:
    """A pipeline's out-of-fold predictions: `labels` (n,) and `proba` (n, classes) for the test `rows`.

    `matched` marks the rows that a rule matched, `rules` counts the model's rules, and `fired` holds the
    leading ones. Each is None where it does not apply.

    Where calibration can change no metric, only the first run fits one. The others are not `is_calibrated`:
    their probabilities are only corrected for the classes' shares, and must never be shown as risks.
    """

    run: int
    fold: int
    rows: np.ndarray
    labels: np.ndarray
    proba: np.ndarray
    matched: np.ndarray | None
    rules: int | None
    fired: FoldRules | None
    notes: tuple[str, ...]
    diagnostics: GraphDiagnostics | None = None
    is_calibrated: bool = True
    seconds: float | None = None  # What fitting took.


# Earlier formats stored folds undeflated, and no MessagePack map begins with this byte.
_ZLIB_HEADER = b"\x78"
_ENCODER = msgspec.msgpack.Encoder(enc_hook=lambda array: (array.dtype.str, array.shape, array.tobytes()))


def _decode_array(_: type, parts: Any) -> np.ndarray:
    dtype, shape, buffer = parts
    return np.frombuffer(buffer, dtype).reshape(shape)


_DECODER = msgspec.msgpack.Decoder(FoldOutcome, dec_hook=_decode_array)


class FoldStore:
    """An SQLite file, whose transactions make each fold either whole or absent."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path)
        # Exclusive locking lets the write-ahead log work on network disks, which lack shared memory.
        # Large pages spare system calls, which are a third of the cost of storing small folds.
        self._database.executescript(
            """
            PRAGMA trusted_schema = OFF;
            PRAGMA page_size = 16384;
            PRAGMA locking_mode = EXCLUSIVE;
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS folds (
                key TEXT, run INTEGER, fold INTEGER, crc INTEGER, outcome BLOB, PRIMARY KEY (key, run, fold)
            );
            """
        )

    def add(self, outcomes: Iterable[tuple[str, FoldOutcome]]) -> None:
        """Store (cache key, outcome) pairs in one transaction, each deflated and with its CRC."""
        encoded = ((key, outcome, zlib.compress(_ENCODER.encode(outcome), 1)) for key, outcome in outcomes)
        with self._database:
            self._database.executemany(
                "INSERT OR REPLACE INTO folds VALUES (?, ?, ?, ?, ?)",
                ((key, outcome.run, outcome.fold, zlib.crc32(blob), blob) for key, outcome, blob in encoded),
            )

    def outcomes(self, key: str, runs: int) -> Iterator[FoldOutcome]:
        """The folds of the first `runs` runs, in order. One that fails its CRC is skipped, to be redone."""
        query = "SELECT crc, outcome FROM folds WHERE key = ? AND run < ? ORDER BY run, fold"
        for crc, blob in self._database.execute(query, (key, runs)):
            if zlib.crc32(blob) == crc:
                yield _DECODER.decode(zlib.decompress(blob) if blob.startswith(_ZLIB_HEADER) else blob)

    def close(self) -> None:
        self._database.close()
