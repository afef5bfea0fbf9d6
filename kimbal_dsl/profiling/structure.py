"""What in a table would let random folds flatter a model: subjects, time, copies and leaked columns."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from kimbal_dsl.profiling.autocorrelation import find_time, is_date
from kimbal_dsl.profiling.duplicates import duplicate_ids, has_copies
from kimbal_dsl.profiling.leakage import varies_in_one_class
from kimbal_dsl.profiling.report import ColumnReport, Role, Structure
from kimbal_dsl.profiling.roles import REASONS
from kimbal_dsl.profiling.similarity import SAMPLE_ROWS
from kimbal_dsl.profiling.subjects import find_subjects, is_whole
from kimbal_dsl.schema.fields import Field

# Fewer rows than this show no structure beyond chance.
_MIN_ROWS = 30
# The sample of a very wide table has at most about this many cells.
_SAMPLE_CELLS = 2_000_000
_MIN_SAMPLE_ROWS = 400


def find_structure(
    fields: Sequence[Field],
    columns: Sequence[ColumnReport],
    y: np.ndarray,
    kept: Collection[str],
    *,
    linked: bool,
    is_benchmark: bool,
) -> Structure:
    """Judge a table by its cells alone. The columns in `kept` are never left out, and neither is the last.

    `y` is -1 for a row without a class. The nodes of `linked` data are meant to be alike, so only
    their columns are judged. A benchmark is a source that declares its inputs, and it keeps them all.
    """
    rows = _stratified_sample(y, min(SAMPLE_ROWS, max(_SAMPLE_CELLS // (len(fields) + 1), _MIN_SAMPLE_ROWS)))
    if len(rows) < _MIN_ROWS:
        return Structure()
    kept = {field.name for field in fields} if is_benchmark else kept
    features = [field for field, column in zip(fields, columns, strict=True) if column.used]
    leaks = [f.name for f in features if f.name not in kept and varies_in_one_class(f, y, rows)]
    leaks = leaks if len(leaks) < len(features) else []
    if linked:
        return Structure(leaks=tuple(leaks))
    features = [field for field in features if field.name not in leaks]
    copies = has_copies([field.cells for field in features], y, rows, is_benchmark)
    is_copy = None
    if copies:
        is_copy = duplicate_ids(np.column_stack([field.cells for field in features])) != np.arange(len(y))
    undated = [field for field in fields if field.name not in leaks and not is_date(field, rows)]
    subjects = find_subjects(undated, features, y, rows, is_copy)
    time = find_time(fields, features, y, rows, is_copy, subjects)
    structure = Structure(None, time.name if time else None, copies, tuple(leaks))
    if subjects is None:
        return structure
    # Fractions measure something of the subject, and are of use for a new one too.
    is_id = subjects in features and subjects.name not in kept and is_whole(subjects, rows)
    return replace(structure, group=subjects.name, drops_group=is_id and len(features) > 1)


def with_roles(columns: Sequence[ColumnReport], structure: Structure) -> list[ColumnReport]:
    """The columns' profiles, with those that the structure rules out marked as unused."""

    def leave_out(column: ColumnReport) -> ColumnReport:
        if column.name in structure.leaks:
            return replace(column, used=False, role=Role.LEAK, reason=REASONS[Role.LEAK])
        role = Role.IDENTIFIER
        return replace(column, kind="identifier", used=False, role=role, reason=REASONS[role])

    return [leave_out(column) if column.name in structure.left_out else column for column in columns]


def _stratified_sample(y: np.ndarray, size: int) -> np.ndarray:
    """The labelled rows in order; of more than `size`, a random sample in which rare classes stay whole."""
    if len(y) <= size:
        return np.flatnonzero(y >= 0)
    rng = np.random.default_rng(0)
    n_classes = int(y.max()) + 1
    per_class = max(size // n_classes, _MIN_ROWS)
    # One row from each stretch of the table, which needs no shuffle of them all.
    edges = np.linspace(0, len(y), min(len(y), 4 * size) + 1).round().astype(np.int64)
    pilot = rng.integers(edges[:-1], edges[1:])
    chosen = []
    for label in range(n_classes):
        rows = pilot[y[pilot] == label]
        rows = rows if len(rows) >= per_class else np.flatnonzero(y == label)
        chosen.append(rng.choice(rows, min(per_class, len(rows)), replace=False))
    return np.sort(np.concatenate(chosen))
