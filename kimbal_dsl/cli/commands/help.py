"""Explain a verb, a method or a metric: its parameters, its defaults and an example."""

from argparse import ArgumentParser, Namespace


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="*", metavar="NAME", help="such as `mine`, `ksi` or `resample none`")
    parser.add_argument("--markdown", action="store_true", help="print the whole reference as Markdown")


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import show
    from kimbal_dsl.language.reference import look_up
    from kimbal_dsl.views.help import overview, reference_page, topic_blocks

    if arguments.markdown:
        print(reference_page(), end="")
    elif arguments.name:
        show(block for topic in look_up(" ".join(arguments.name)) for block in topic_blocks(topic))
    else:
        show(overview())
    return 0
