"""A pipeline's scorecard in figures, for tests."""

from typing import Any

from kimbal_dsl.methods.display import risk_text as risk_text


def scorecard(pipeline: Any) -> Any:
    return pipeline.model.card(pipeline.calibrate)
