"""What is printed when a run has ended."""

from pathlib import Path

from kimbal_dsl.cli.output import show, show_json, tell
from kimbal_dsl.core.shell import shell_quote
from kimbal_dsl.core.text import counted
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.views.results import failures_of, notes_of
from kimbal_dsl.views.run_json import run_json
from kimbal_dsl.views.summary import summary

_MAX_NOTES = 10


def print_outcome(path: Path, *, as_json: bool = False) -> int:
    """Print the results, then what qualifies them, and give the run's exit status."""
    folder = RunFolder(path)
    record, quoted = folder.record, shell_quote(path)
    if as_json:
        show_json(run_json(folder))
    else:
        show(summary(folder))
        tell("")
    notes = notes_of(record)
    for note in notes[:_MAX_NOTES]:
        tell(f"note: {note}")
    if more := len(notes[_MAX_NOTES:]):
        tell(f"note: `kimbal report {quoted}` has {counted(more, 'more note')}.")
    for failure in failures_of(record):
        tell(f"error: {failure}")
    if record.exit_status == 130:
        tell(f"The run stopped early; the same command with `--out {quoted}` resumes it.")
    tell(f"Run folder: {path}")
    return record.exit_status
