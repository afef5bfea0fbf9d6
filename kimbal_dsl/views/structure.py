"""What `inspect` and the dashboard say of a data set's subjects, time and copies."""

from kimbal_dsl.profiling.report import DataReport


def structure_notes(report: DataReport) -> list[str]:
    """A sentence on each finding that shapes the folds, with what undoes it."""
    found, notes = report.structure, []
    if found and found.group:
        notes.append(
            f"`{found.group}` repeats, and rows that share it are alike, so they stay in one fold. "
            "`group=none` on `eval` splits row by row."
        )
    if found and found.copies:
        notes.append(
            "Some rows are copies of others, so each stays in one fold with its copies. "
            "`group=none` on `eval` splits row by row."
        )
    if found and found.time:
        notes.append(
            f"Rows close in `{found.time}` are alike, so each fold tests on later rows. "
            "`time=none` on `eval` gives random folds."
        )
    return notes
