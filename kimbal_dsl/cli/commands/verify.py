"""Rerun a pinned spec, and check its data and figures."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from kimbal_dsl.cli.workers import add_executor_arguments, executor_options_from
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import printable


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "spec", type=Path, metavar="FILE.kim", help="a pinned spec, or the run folder that holds one"
    )
    parser.add_argument("--data", type=Path, metavar="PATH", help="the data file, or the folder of the files")
    parser.add_argument("--within", type=float, default=0.0, metavar="X", help="how far a figure may be off")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="a folder to keep the rerun in, and to resume"
    )
    add_executor_arguments(parser)


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.plain import PlainProgress
    from kimbal_dsl.engine.verify import verify
    from kimbal_dsl.language.diagnostics import SpecText
    from kimbal_dsl.store.layout import RunLayout

    if not 0 <= arguments.within < float("inf"):
        raise KimbalError(f"`--within` cannot be {arguments.within}", "give a number such as 0.01")
    source = SpecText.read(
        RunLayout(arguments.spec).pinned_file if arguments.spec.is_dir() else arguments.spec
    )
    with PlainProgress() as progress:
        verification = verify(
            source,
            arguments.data,
            within=arguments.within,
            out=arguments.out,
            listener=progress,
            workers=executor_options_from(arguments),
        )
    print(printable(str(verification)))
    return 0 if verification else 1
