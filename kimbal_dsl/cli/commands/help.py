"""Explain a command, a verb, a method or a metric: its parameters, its defaults and an example."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress

from kimbal_dsl.core.errors import KimbalError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="*", metavar="NAME", help="such as `predict`, `mine`, `ksi` or `resample none`"
    )
    parser.add_argument("--markdown", action="store_true", help="print the whole reference as Markdown")


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.main import build_parser, command_names
    from kimbal_dsl.cli.output import print_blocks
    from kimbal_dsl.language.reference import find_topics
    from kimbal_dsl.views.help import overview, reference_page, topic_blocks

    name = " ".join(arguments.name)
    if arguments.markdown:
        print(reference_page(), end="")
    elif name in command_names():
        with suppress(SystemExit):
            build_parser().parse_args([name, "--help"])
        with suppress(KimbalError):  # `rules` is also a metric.
            topics = [topic for topic in find_topics(name) if topic.title.split()[-1] == name]
            if topics:
                print()
            print_blocks(block for topic in topics for block in topic_blocks(topic))
    elif name:
        print_blocks(block for topic in find_topics(name) for block in topic_blocks(topic))
    else:
        print_blocks(overview())
    return 0
