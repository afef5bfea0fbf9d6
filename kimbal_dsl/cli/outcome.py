"""What is printed when a run has ended."""

from pathlib import Path

from kimbal_dsl.cli.output import show, show_json, tell
from kimbal_dsl.runs.folder import RunFolder
from kimbal_dsl.views.results import failures_of, notes_of
from kimbal_dsl.views.summary import summary, summary_json

_MOST_NOTES = 20


def print_outcome(path: Path, *, as_json: bool = False) -> int:
    """Print the results, and give the run's exit status."""
    folder = RunFolder(path)
    record = folder.record
    notes = notes_of(record)
    for note in notes[:_MOST_NOTES]:
        tell(f"note: {note}")
    if notes[_MOST_NOTES:]:
        tell(f"note: {len(notes) - _MOST_NOTES} more notes are in {folder.record_file}")
    if as_json:
        show_json(summary_json(folder))
    else:
        show(summary(folder))
    for failure in failures_of(record):
        tell(f"error: {failure}")
    resume = (
        f" (stopped early; the same command with `--out {path}` resumes)" if record.exit_status == 130 else ""
    )
    tell(f"Run folder: {path}{resume}")
    return record.exit_status
