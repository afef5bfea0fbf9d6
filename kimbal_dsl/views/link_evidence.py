"""What a graph's statistics say of its links: what they are, and whether they tell the positive class."""

from typing import Any

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.core.text import pluralize

# An AUC shows something if it is this far from a half, and so many standard errors.
_MIN_AUC_GAP = 0.03
_MIN_AUC_Z = 3.5


def links_text(graph: dict[str, Any]) -> str:
    """As in `5,429 links`, or `links by shared device`."""
    parts = [f"links by shared {' or '.join(graph['shared'])}"] if graph.get("shared") else []
    if "direct" in graph["kinds"]:
        parts.insert(0, pluralize(graph["links"], "link" if graph["directed"] else "undirected link"))
    return ", ".join(parts)


def link_verdict(graph: dict[str, Any]) -> str:
    """Whether links alone find the positive class, by the best AUC of any kind."""
    aucs = {
        (kind, sign): figures[sign]
        for kind, figures in graph["kinds"].items()
        for sign in ("label_auc", "degree_auc")
    }
    kind, sign = max(aucs, key=lambda key: abs(aucs[key] - 0.5))
    auc, positive = aucs[kind, sign], format_names([graph["positive"]])
    if abs(auc - 0.5) < max(_MIN_AUC_GAP, _MIN_AUC_Z * graph["auc_error"]):
        return (
            f"Neither its neighbours' labels nor their number clearly tells whether a node is {positive}. "
            "Their columns still may: `aggregate neighbours` and `fit pool` learn from those."
        )
    finding = {
        ("label_auc", True): f"a {positive} node's neighbours are more often {positive}",
        ("label_auc", False): f"a {positive} node's neighbours are less often {positive}",
        ("degree_auc", True): f"a {positive} node has more neighbours",
        ("degree_auc", False): f"a {positive} node has fewer neighbours",
    }[sign, auc > 0.5]
    return (
        f"The links help to find {positive}: by `{kind}` links, {finding}, which alone gives an AUC of "
        f"{max(auc, 1 - auc):.2f}. `aggregate neighbours` and `fit pool` learn from that."
    )
