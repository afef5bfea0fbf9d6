"""Finds the model that `predict`, `export` and `rules` are given: a run's, or one in a file."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from kimbal_dsl.cli.arguments import add_pipeline, chosen
from kimbal_dsl.core.errors import KimbalError

if TYPE_CHECKING:
    from kimbal_dsl.methods.pipeline import FittedPipeline
    from kimbal_dsl.runs.folder import RunFolder
    from kimbal_dsl.runs.record import Result


@dataclass(frozen=True)
class Found:
    """`run` is None for a model file."""

    pipeline: "FittedPipeline"
    run: "tuple[RunFolder, Result] | None" = None

    @property
    def labels_nodes(self) -> bool:
        """Whether it gave classes to one graph's nodes, rather than making a model for other rows."""
        from kimbal_dsl.methods.graphs.graph import Transductive

        return isinstance(self.pipeline.model, Transductive)


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder, or a model file")
    add_pipeline(parser)


def found_model(arguments: Namespace, *, with_rules: bool = False) -> Found:
    from kimbal_dsl.runs.folder import RunFolder, load_model

    path = arguments.run
    if not path.exists():
        raise KimbalError(
            f"there is no `{path}`", "name a run folder, or a file from `kimbal export --to model`"
        )
    if path.is_dir():
        folder = RunFolder(path)
        result = chosen(folder, arguments.pipeline, with_rules=with_rules)
        return Found(folder.model(result), (folder, result))
    if arguments.pipeline is not None:
        raise KimbalError("a model file holds one pipeline", "leave out `--pipeline`")
    return Found(load_model(path))
