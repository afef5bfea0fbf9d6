"""Rewrite specs and cards in the canonical layout, keeping their comments."""

import shutil
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.files import atomic_write
from kimbal_dsl.core.text import printable


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "specs", nargs="*", type=Path, metavar="SPEC", help=".kim or .card files, changed in place"
    )
    parser.add_argument("-e", dest="text", metavar="TEXT", help="a spec to print in that layout")
    parser.add_argument(
        "--check", action="store_true", help="change nothing; exit with 1 if any would change"
    )


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.language.diagnostics import SpecText
    from kimbal_dsl.language.file_kinds import is_card_file
    from kimbal_dsl.language.formatter import format_source

    if bool(arguments.specs) == (arguments.text is not None):
        raise KimbalError(
            "`fmt` takes either files or `-e TEXT`", "write, for example, `kimbal fmt study.kim`"
        )
    if arguments.text is not None:
        text = format_source(SpecText(arguments.text))
        if arguments.check:
            return int(text.rstrip("\n") != arguments.text.rstrip("\n"))
        print(printable(text), end="")
        return 0
    status = 0
    for path in arguments.specs:
        try:
            if is_card_file(path):
                from kimbal_dsl.language.cards.formatter import format_card
                from kimbal_dsl.language.cards.reader import read_card_source

                text = format_card(source := read_card_source(path))
            else:
                text = format_source(source := SpecText.read(path))
        except KimbalError as error:
            print(printable(error.message()), file=sys.stderr)
            status = error.exit_status
            continue
        if text == source.text:
            continue
        if arguments.check:
            status = max(status, 1)
        else:
            with atomic_write(path.resolve()) as partial:
                partial.write_text(text, encoding="utf-8", newline="\n")
                shutil.copymode(path, partial)
        print(printable(f"{'Would reformat' if arguments.check else 'Reformatted'} {path}"), file=sys.stderr)
    return status
