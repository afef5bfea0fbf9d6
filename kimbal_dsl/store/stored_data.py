"""The copy of a data set that a run folder keeps, so that it opens without the source."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.graph.network import Network
from kimbal_dsl.table import SYNTHETIC, Table


@stored("data")
@dataclass(frozen=True, eq=False)
class StoredData:
    """An encoded data set. `row_numbers` gives each row's place among the source's data rows, from 1."""

    table: Table
    row_numbers: np.ndarray
    links: Network | None

    @classmethod
    def of(cls, dataset: Dataset) -> "StoredData":
        positions = np.arange(len(dataset.table)) if dataset.source_rows is None else dataset.source_rows
        return cls(dataset.table, positions.astype(np.int64) + 1, dataset.links)

    def removed_rows(self, resampled: Table) -> np.ndarray:
        """The positions of the labelled rows that resampling took out."""
        removed = self.table.y >= 0
        removed[resampled.origin[resampled.origin[:, 0] != SYNTHETIC, 1]] = False
        return np.flatnonzero(removed)

    def check(self) -> None:
        require(isinstance(self.table, Table), "table")
        require_array(self.row_numbers, np.int64, (len(self.table),), "row numbers")
        if self.links is not None:
            require(isinstance(self.links, Network) and len(self.links) == len(self.table), "links")
