"""Co-training's progress as a chart."""

import numpy as np

from kimbal_dsl.render.chart import Axis, Chart, Series
from kimbal_dsl.store.record import Result
from kimbal_dsl.views.graphs import cotraining_rounds

_SERIES_NAMES = {"adopted": "right so far", "content": "content finishes", "links": "links finish"}


def rounds_chart(result: Result) -> Chart | None:
    """Accuracy on hidden labels by round or, without `eval`, the share of nodes labelled."""
    rounds = {key: np.array(values) for key, values in cotraining_rounds(result).items()}
    if not rounds:
        return None
    scored = "adopted" in rounds
    names = _SERIES_NAMES if scored else {"labelled": "labelled"}
    series = tuple(
        Series(names[key], rounds["round"], rounds[key], color_index=index) for index, key in enumerate(names)
    )
    x = Axis.from_values("round", [0, 5, *rounds["round"]])
    y = Axis.from_values(
        "accuracy" if scored else "labelled", np.concatenate([s.y for s in series]), percent=not scored
    )
    caption = "A learner's line is the result if it labelled all the nodes left at that round's start."
    return Chart("Co-training by round", x, y, series, caption if scored else "")
