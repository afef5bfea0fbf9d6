"""What the scores of `links shared` stand for."""

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.graph.network import Network
from kimbal_dsl.language.syntax_tree import Word


def shared_folds_note(network: Network, evaluation: EvaluationOptions) -> str | None:
    """Say that folds cut through the shared values, which the guards would otherwise have kept together."""
    if not network.shared or evaluation.group in network.shared:
        return None
    first = next(iter(network.shared))
    return (
        f"Rows are linked by {format_names(network.shared)}, so a tested row may have neighbours whose class "
        f"is known. For the scores on an unseen `{first}`, add `group={Word.of(first)}` on `eval`."
    )
