"""Write a commented starter spec that fits a data file."""

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from kimbal_dsl.cli.arguments import add_force_flag
from kimbal_dsl.cli.reading import add_source_flags, is_path, load_dataset, reading_options
from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.core.outputs import is_stream, write_output
from kimbal_dsl.core.shell import shell_quote


def configure(parser: ArgumentParser) -> None:
    add_source_flags(parser)
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="where to write it, or - for standard output; else DATA's name with .kim in the working folder, "
        "or standard output where that is redirected",
    )
    add_force_flag(parser)


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import print_message
    from kimbal_dsl.datasets.target_guess import load_or_guess
    from kimbal_dsl.io.downloads import is_url
    from kimbal_dsl.language.syntax_tree import Word
    from kimbal_dsl.profiling.target import other_binary_targets
    from kimbal_dsl.views.starter import starter_spec

    options = reading_options(arguments)
    dataset, guess = load_or_guess(partial(load_dataset, arguments.data), options)
    if guess and not guess.is_clear:
        raise KimbalError(
            f"the target is unclear: {guess.reason}",
            f"name the column to predict with `--target`; likeliest first: {guess.shortlist}",
        )
    if guess:
        print_message(
            f"note: The target is `{dataset.report.target}`, as {guess.reason}. `--target` sets it."
        )
    elif not options.target and not dataset.links and (others := other_binary_targets(dataset.table)):
        print_message(
            f"note: The target is `{dataset.report.target}`. "
            f"To predict another column, such as {format_names(others)}, name it with `--target`."
        )
    path = _output_path(arguments)
    folder = path.parent if path and not is_stream(path) else Path()

    def relative_to_spec(text: str) -> str:
        return (
            text
            if is_url(text) or text.startswith("~") or os.path.isabs(text)
            else Path(os.path.relpath(text, folder)).as_posix()
        )

    source = (
        Word(relative_to_spec(arguments.data), quoted=True)
        if is_path(arguments.data)
        else Word(arguments.data)
    )
    options = replace(options, edges=options.edges and relative_to_spec(options.edges))
    text = starter_spec(source, options, dataset, guess)
    if path is None:
        print(text, end="")
        return 0
    # A starter spec is there to be edited, so only the very same text counts as an earlier one.
    content = text.encode()
    write_output(path, content, "this starter spec", re.escape(content) + rb"\Z", force=arguments.force)
    if not is_stream(path):
        print(text, end="")
        print_message(f"Wrote {path}. Next: kimbal run {shell_quote(path)}")
    return 0


def _output_path(arguments: Namespace) -> Path | None:
    """Where to write the spec; None for standard output. A default name never replaces a file."""
    if arguments.out:
        return None if arguments.out == "-" else Path(arguments.out)
    if not sys.stdout.isatty():
        return None
    stem = Path(Path(arguments.data).name.removesuffix(".gz")).stem or "data"
    names = (Path(f"{stem}-{number}.kim" if number > 1 else f"{stem}.kim") for number in count(1))
    return next(path for path in names if not os.path.lexists(path))
