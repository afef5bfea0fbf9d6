"""How large a source may be."""

from kimbal_dsl.core.errors import KimbalError

MOST_COLUMNS = 100_000
MOST_CELLS = 1_000_000_000
MOST_SHEET_CELLS = 100_000_000
MOST_UNPACKED_BYTES = 4 * 10**9
LONGEST_LINE = 16_000_000


def check_shape(title: str, rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise KimbalError(
            f"{title} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}",
            "keep fewer columns, and check that each row has a line of its own",
        )
    if rows * columns > MOST_CELLS:
        raise KimbalError(
            f"{title} has more cells than the limit of {MOST_CELLS:,}", "use a sample of its rows"
        )


def check_unpacked(title: str, size: int) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise KimbalError(
            f"{title} unpacks to more than the limit of {MOST_UNPACKED_BYTES / 1e9:g} GB",
            "unpack it yourself as CSV, or use a sample of its rows",
        )
