"""Write a run as one HTML file to send, or print its tables as Markdown, LaTeX or CSV."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from kimbal_dsl.cli.arguments import add_force_flag, positive_int, report_selected_pipeline

_TOPICS = (
    "scores",
    "subgroups",
    "comparison",
    "classes",
    "confusion",
    "calibration",
    "gains",
    "decision-curve",
    "rules",
    "links",
    "resampling",
    "data",
    "columns",
    "versions",
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder")
    parser.add_argument(
        "--format", choices=("html", "md", "latex", "csv"), help="else that of --out's ending, or html"
    )
    parser.add_argument(
        "--out",
        metavar="PATH",
        help="a file, a folder or -; else HTML goes in the run folder, and tables are printed",
    )
    parser.add_argument(
        "--figures", type=Path, metavar="DIR", help="write each plot there as an SVG file, for a manuscript"
    )
    add_force_flag(parser)
    parser.add_argument("--table", choices=_TOPICS, metavar="NAME", help=f"only one of: {', '.join(_TOPICS)}")
    parser.add_argument("--pipeline", help="the result to show in detail, by number or name; else the best")
    parser.add_argument("--rules", type=positive_int, default=30, metavar="N", help="rules to show; else 30")


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.core.outputs import is_stream
    from kimbal_dsl.core.text import one_line
    from kimbal_dsl.report.saving import choose_format, destination, render, save, write_figures
    from kimbal_dsl.store.folder import RunFolder, find_results
    from kimbal_dsl.store.ranking import best_result

    folder = RunFolder(arguments.run)
    form = choose_format(arguments.format, arguments.out)
    text = None
    if arguments.figures is None or arguments.out or arguments.format or arguments.table:
        text = render(folder, form, table=arguments.table, pipeline=arguments.pipeline, rules=arguments.rules)
    if (
        arguments.pipeline is not None
        and (found := find_results(folder.record.results, arguments.pipeline))[1:]
    ):
        report_selected_pipeline(folder, best_result(found), found, arguments.pipeline)
    path = None if text is None else destination(folder, form, arguments.out)
    if arguments.figures is not None:
        figures = write_figures(folder, arguments.figures, pipeline=arguments.pipeline, force=arguments.force)
        prints_report = text is not None and (path is None or is_stream(path))
        for figure in figures:
            print(one_line(str(figure)), file=sys.stderr if prints_report else sys.stdout)
    if text is None:
        return 0
    if path:
        save(text, form, path, force=arguments.force)
        if not is_stream(path):
            print(one_line(str(path)))
    else:
        sys.stdout.write(text)
    return 0
