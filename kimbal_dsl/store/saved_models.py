"""Opens a model wherever it was saved, for `fit saved` and `kim.load`."""

from pathlib import Path

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.language.file_kinds import check_file_kind
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.store.folder import RunFolder, load_model


def open_model(path: Path, wanted: str | None = None) -> tuple[FittedPipeline, Path]:
    """The model of a model file, a card or a run folder, and the one file that holds it.

    Of a run's pipelines it is the `wanted` one, or else the best. A model of one graph's nodes is refused.
    """
    has_words = False
    if path.is_dir():
        folder = RunFolder(path)
        result = folder.choose(wanted)
        graph = folder.record.datasets[result.dataset].report.graph
        pipeline, has_words = folder.model(result), bool(graph and graph["words"])
        file = folder.model_file(result)
    elif not path.is_file():
        raise KimbalError(f"there is no `{path}`", "name a model file, a card or a run folder")
    elif wanted is not None:
        raise KimbalError(f"`{path.name}` holds one pipeline", "leave out `pipeline=`")
    else:
        check_file_kind(path, "a model file")
        pipeline, file = load_model(path), path
    if pipeline.model.is_transductive or has_words:
        raise KimbalError(
            f"`{path.name}` labels the nodes of its own graph, and cannot predict other rows",
            "add the new nodes to its data with empty labels, and run its spec again",
        )
    pipeline.require_plain_rows("be used by `fit saved` or `kim.load`, which give it rows alone")
    return pipeline, file
