"""Reading and encoding a file, beside a peer that only reads it."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from scipy.io import arff

from benchmarks.harness import Case, report
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.datasets.loading import load
from kimbal_dsl.io.options import DataOptions

# Columns of decimals, columns of whole numbers, the bound on those, and the share of empty cells.
_KINDS = {
    "decimals": (19, 0, 0, 0.0),
    "mixed": (7, 6, 1000, 0.0),
    "small integers": (0, 19, 10, 0.0),
    "categories": (0, 0, 0, 0.0),
    "mixed with gaps": (7, 6, 1000, 0.1),
}
_WORDS = np.array(["north", "south", "east", "west", "centre", "abroad"])
_PEAK = """
import pathlib, sys
{imports}
{work}
print([line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")][0])
"""


def write_csv(folder: Path, kind: str, rows: int) -> Path:
    """Twenty columns: decimals, whole numbers, words and the class."""
    rng, (decimals, whole, bound, gaps) = np.random.default_rng(0), _KINDS[kind]
    columns = [rng.normal(size=rows).round(4) for _ in range(decimals)]
    columns += [rng.integers(bound, size=rows) for _ in range(whole)]
    columns += [pa.array(_WORDS).take(rng.integers(6, size=rows)) for _ in range(19 - len(columns))]
    columns = [
        pa.array(cells).take(pa.array(np.arange(rows), mask=rng.random(rows) < gaps)) for cells in columns
    ]
    columns.append(pa.array(["no", "yes"]).take((rng.random(rows) < 0.05).astype(int)))
    path = folder / f"{kind}-{rows}.csv"
    table = pa.table(columns, [*(f"x{at}" for at in range(19)), "class"])
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    return path


def peak_megabytes(imports: str, work: str, path: Path) -> float:
    """The peak resident memory of a fresh process that does `work` on `path`. Linux only."""
    script = _PEAK.format(imports=imports, work=work)
    return int(subprocess.check_output([sys.executable, "-c", script, path])) / 1024


def csv_case(path: Path, name: str) -> Case:
    def agree(ours: Dataset, theirs: pd.DataFrame) -> str:
        for cells, (_, column) in zip(ours.table.X.T, theirs.items(), strict=False):
            is_text = column.dtype.kind == "O"
            codes = pd.factorize(column, sort=True)[0] if is_text else None
            np.testing.assert_allclose(cells, column if codes is None else np.where(codes < 0, np.nan, codes))
        if sys.platform != "linux":
            return "same cells"
        mine = peak_megabytes(
            "from kimbal_dsl.datasets.loading import *",
            "load(sys.argv[1], DataOptions(), Path(), quoted=True)",
            path,
        )
        peer = peak_megabytes("import pandas", "pandas.read_csv(sys.argv[1])", path)
        return f"same cells; peak {mine:.0f} MB against {peer:.0f} MB"

    def ours() -> Dataset:
        return load(path.name, DataOptions(), path.parent, quoted=True)

    return Case("Reading a CSV file", name, ours, "pandas.read_csv", lambda: pd.read_csv(path), agree)


def other_forms(folder: Path) -> Iterator[Case]:
    """One table in other dialects and formats, and a wide one."""
    frame = pd.read_csv(write_csv(folder, "mixed", 100_000))
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 20_000)).round(3)).add_prefix("x")
    european = {"sep": ";", "decimal": ","}
    kinds = (
        "numeric" if cells.dtype.kind in "if" else f"{{{','.join(cells.unique())}}}"
        for _, cells in frame.items()
    )
    top = "".join(f"@attribute {name} {kind}\n" for name, kind in zip(frame, kinds, strict=True))
    (folder / "a.arff").write_text(f"@relation a\n{top}@data\n{frame.to_csv(index=False, header=False)}")
    frame.to_csv(folder / "a.csv.gz", index=False)
    frame.to_csv(folder / "semicolons.csv", index=False, **european)
    frame.to_parquet(folder / "a.parquet")
    frame[:10_000].to_excel(folder / "a.xlsx", index=False)
    wide.assign(y=["a", "b"] * 50).to_csv(folder / "wide.csv", index=False)
    for file, name, peer_name, peer in (
        ("a.csv.gz", "100,000 × 20, gzip", "pandas.read_csv", pd.read_csv),
        (
            "semicolons.csv",
            "100,000 × 20, decimal commas",
            "pandas.read_csv",
            partial(pd.read_csv, **european),
        ),
        ("wide.csv", "100 × 20,000, CSV", "pandas.read_csv", pd.read_csv),
        ("a.arff", "100,000 × 20, ARFF", "scipy.io.arff", arff.loadarff),
        ("a.parquet", "100,000 × 20, Parquet", "pandas.read_parquet", pd.read_parquet),
        ("a.xlsx", "10,000 × 20, xlsx", "pandas.read_excel", partial(pd.read_excel, engine="calamine")),
    ):
        ours = partial(load, file, DataOptions(), folder, quoted=True)
        yield Case("Reading other files", name, ours, peer_name, partial(peer, folder / file))


def cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        for kind in _KINDS:
            for rows in (100_000, 1_000_000):
                yield csv_case(write_csv(Path(folder), kind, rows), f"{rows:,} × 20, {kind}")
        yield from other_forms(Path(folder))


if __name__ == "__main__":
    report(cases())
