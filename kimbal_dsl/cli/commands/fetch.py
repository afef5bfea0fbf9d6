"""Download the data that a spec names. No other command reaches the network for data."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from kimbal_dsl.cli.arguments import read_spec
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import printable


def configure(parser: ArgumentParser) -> None:
    spec = parser.add_mutually_exclusive_group(required=True)
    spec.add_argument("spec", nargs="?", metavar="SPEC", help="a .kim file, or one set's name or address")
    spec.add_argument("-e", dest="text", metavar="TEXT", help="the spec itself")


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import print_message
    from kimbal_dsl.io import downloads
    from kimbal_dsl.io.checksums import file_hash

    required = _required_downloads(arguments)
    if not required:
        print_message("The spec names nothing that has to be downloaded.")
    status = 0
    for name, hashes in required:
        shown = downloads.public_url(name)
        try:
            print_message(f"Fetching {shown}")
            state = "downloaded" if downloads.download(name, hashes) else "already in the cache"
            path = downloads.downloaded_path(name)
            print(printable(f"{shown}: {state}\n  {path}\n  sha256 {file_hash(path)}"), flush=True)
            if not hashes:
                print_message(f"note: nothing vouches for `{shown}`; `sha256=` in the spec would.")
        except KimbalError as error:
            print_message(error.message())
            status = error.exit_status
    return status


def _required_downloads(arguments: Namespace) -> list[tuple[str, tuple[str, ...]]]:
    """Each address, and each named set that no folder of the user's holds, with the hashes beside it."""
    from kimbal_dsl.io import downloads
    from kimbal_dsl.io.paths import locate
    from kimbal_dsl.language.parser import parse
    from kimbal_dsl.language.syntax_tree import List, Word
    from kimbal_dsl.reproduce.pinned_files import file_words

    if (name := arguments.spec) is not None:
        if downloads.is_url(name) or (name in downloads.NAMED_DATASETS and not Path(name).is_file()):
            return [(name, ())]
        arguments.spec = Path(name)
    source = read_spec(arguments)
    required = []
    for word, options in file_words(parse(source)):
        needed = downloads.is_url(word.text) or (word.text in downloads.NAMED_DATASETS and not word.quoted)
        with suppress(KimbalError):
            needed &= locate(word.text, source.folder, quoted=word.quoted).is_relative_to(
                downloads.cache_folder()
            )
        values = [argument.value for argument in options if str(argument.key) == "sha256"]
        items = [item for value in values for item in (value.items if isinstance(value, List) else (value,))]
        if needed:
            required.append(
                (word.text, tuple(item.text if isinstance(item, Word) else str(item) for item in items))
            )
    return list(dict.fromkeys(required))
