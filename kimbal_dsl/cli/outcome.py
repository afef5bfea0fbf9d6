"""What is printed when a run has ended."""

from pathlib import Path

from kimbal_dsl.cli.output import print_blocks, print_json, print_message
from kimbal_dsl.core.shell import shell_quote
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.views.results import failure_messages, note_messages
from kimbal_dsl.views.run_json import run_json
from kimbal_dsl.views.summary import summary

_MAX_NOTES = 10


def print_outcome(path: Path, *, as_json: bool = False) -> int:
    """Print the results, then what qualifies them, and give the run's exit status."""
    folder = RunFolder(path)
    record, quoted = folder.record, shell_quote(path)
    if as_json:
        print_json(run_json(folder))
    else:
        print_blocks(summary(folder))
        print_message("")
    notes = note_messages(record)
    for note in notes[:_MAX_NOTES]:
        print_message(f"note: {note}")
    if more := len(notes[_MAX_NOTES:]):
        print_message(f"note: `kimbal report {quoted}` has {pluralize(more, 'more note')}.")
    for failure in failure_messages(record):
        print_message(f"error: {failure}")
    if record.exit_status == 130:
        print_message(f"The run stopped early; the same command with `--out {quoted}` resumes it.")
    print_message(f"Run folder: {path}")
    return record.exit_status
