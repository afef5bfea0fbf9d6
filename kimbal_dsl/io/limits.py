"""How large a source may be."""

from kimbal_dsl.core.errors import KimbalError

# Columns in any table.
MAX_COLUMNS = 100_000
# Cells in a table to learn from, which take 8 GB as floats.
MAX_CELLS = 1_000_000_000
# Cells in the rectangle that an xlsx sheet spans, all of which its reader allocates.
MAX_SHEET_CELLS = 100_000_000
# Bytes that a compressed file may unpack to.
MAX_UNPACKED_BYTES = 4 * 10**9
# Characters in a line, which is held in memory whole.
MAX_LINE_LENGTH = 16_000_000


def check_shape(title: str, rows: int, columns: int) -> None:
    """Refuse a table with too many columns or cells."""
    if columns > MAX_COLUMNS:
        raise KimbalError(
            f"{title} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}",
            "keep fewer columns, and check that each row has a line of its own",
        )
    if rows * columns > MAX_CELLS:
        raise KimbalError(
            f"{title} has more cells than the limit of {MAX_CELLS:,}", "use a sample of its rows"
        )


def check_unpacked(title: str, size: int) -> None:
    """Refuse a compressed file that unpacks to `size` bytes, if that is too many."""
    if size > MAX_UNPACKED_BYTES:
        raise KimbalError(
            f"{title} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB",
            "unpack it yourself as CSV, or use a sample of its rows",
        )
