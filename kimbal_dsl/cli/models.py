"""Finds the model that `predict`, `export` and `rules` are given: a run's, or one in a file."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from kimbal_dsl.cli.arguments import add_pipeline_flag, report_selected_pipeline
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.outputs import file_starts_with

if TYPE_CHECKING:
    from kimbal_dsl.methods.pipeline import FittedPipeline
    from kimbal_dsl.store.folder import RunFolder
    from kimbal_dsl.store.record import Result

# How a stored file begins: a zip whose first member is kimbal.json.
_STORED_MARK = rb"PK\x03\x04.{26}kimbal\.json"
MODEL_MARK = _STORED_MARK + rb'\{"format": \d+, "value": \{"type": "pipeline"'
CandidateFilter = Callable[["RunFolder", list["Result"]], list["Result"]]


@dataclass(frozen=True)
class LoadedModel:
    """`run` is None for a model file."""

    pipeline: "FittedPipeline"
    run: "tuple[RunFolder, Result] | None" = None

    @property
    def is_transductive(self) -> bool:
        """Whether it rests on one graph's links or word counts, which other rows do not have."""
        graph = self.run[0].record.datasets[self.run[1].dataset].report.graph if self.run else None
        return self.pipeline.model.is_transductive or bool(graph and graph["words"])


def add_model_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder, a model file or a card")
    add_pipeline_flag(parser)


def is_model_file(path: Path) -> bool:
    """Whether it is a stored model or a card."""
    from kimbal_dsl.language.file_kinds import is_card_file

    is_stored = path.is_file() and (path.suffix == ".kimbal" or file_starts_with(path, _STORED_MARK))
    return is_stored or is_card_file(path)


def find_model(arguments: Namespace, keep: CandidateFilter | None = None) -> LoadedModel:
    """`keep` gives those of a run's candidates that suit the job; the best of them is taken."""
    from kimbal_dsl.language.file_kinds import check_file_kind
    from kimbal_dsl.store.folder import RunFolder, load_model
    from kimbal_dsl.store.ranking import best_result

    path = arguments.run
    if not path.is_dir() and not is_model_file(path):
        check_file_kind(path, "a run")
        raise KimbalError(
            f"`{path}` is not a run folder or a model file" if path.exists() else f"there is no `{path}`",
            "name a run folder, or a file from `kimbal export --to model` or `--to card`",
        )
    if path.is_dir():
        folder = RunFolder(path)
        candidates = folder.candidates(arguments.pipeline)
        candidates = keep(folder, candidates) if keep else candidates
        report_selected_pipeline(folder, result := best_result(candidates), candidates, arguments.pipeline)
        return LoadedModel(folder.model(result), (folder, result))
    if arguments.pipeline is not None:
        raise KimbalError("a model file holds one pipeline", "leave out `--pipeline`")
    return LoadedModel(load_model(path))
