"""Trains pipelines on some rows of a setting, choosing tuned values from those rows alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from kimbal_dsl.engine.fitting import Chain, Fit, fit_chains
from kimbal_dsl.evaluation.metrics import METRICS, Scored
from kimbal_dsl.evaluation.tally import Tally
from kimbal_dsl.methods.graphs.graph import Graph
from kimbal_dsl.methods.model import Prediction
from kimbal_dsl.plan.model import Pipeline
from kimbal_dsl.plan.study import Setting


def train(
    setting: Setting, pipelines: Sequence[Pipeline], rows: np.ndarray, seed: tuple[int, ...], inspected: bool
) -> Iterator[tuple[int, Fit]]:
    """Each pipeline's position and its fit."""
    picks = [_tuned(setting, p, rows, seed) if p.tuned else (0,) * len(p.choices) for p in pipelines]
    chains = [_chain(pipeline, pick) for pipeline, pick in zip(pipelines, picks, strict=True)]
    for position, fit in fit_chains(_start(setting, rows), chains, seed, inspected):
        chosen = [
            f"`tune` chose `{choice.candidate_texts[pick]}`."
            for choice, pick in zip(pipelines[position].choices, picks[position], strict=True)
            if len(choice.candidates) > 1
        ]
        yield position, replace(fit, notes=(*chosen, *fit.notes)) if chosen else fit


def _start(setting: Setting, rows: np.ndarray) -> Fit:
    """All that a pipeline is shown: the training rows or, of a graph, every node but only their labels."""
    if setting.links is not None:
        return Fit.on_graph(Graph(setting.table, setting.links).knowing(rows))
    return Fit.start(setting.table if len(rows) == len(setting.table) else setting.table.take(rows))


def predict(setting: Setting, fit: Fit, rows: np.ndarray) -> Prediction:
    if fit.graph is not None:
        return fit.predict_nodes(rows)
    return fit.pipeline().predict(setting.table.X.take(rows, 0))


def scored(setting: Setting, fit: Fit, rows: np.ndarray, prediction: Prediction) -> Scored:
    return Scored(
        setting.table.y[rows],
        prediction.labels,
        prediction.proba,
        setting.table.schema.positive,
        None if prediction.rule is None else prediction.rule >= 0,
        fit.product.rule_count() if "rules" in setting.metrics and fit.kind == "model" else None,
    )


def _chain(pipeline: Pipeline, picks: tuple[int, ...]) -> Chain:
    return tuple(choice.candidates[pick] for choice, pick in zip(pipeline.choices, picks, strict=True))


def _tuned(setting: Setting, pipeline: Pipeline, rows: np.ndarray, seed: tuple[int, ...]) -> tuple[int, ...]:
    """The best combination of candidates on the first metric; the first written wins a tie."""
    combinations = list(product(*(range(len(choice.candidates)) for choice in pipeline.choices)))
    splitter, metric = setting.splitter.inside(rows), METRICS[setting.metrics[0]]
    if not splitter.folds:
        return combinations[0]
    setting = replace(setting, metrics=(metric.name,))
    chains = [_chain(pipeline, combination) for combination in combinations]
    classes = len(setting.table.schema.classes)
    tallies = {
        at: Tally(setting.metrics, setting.table.y, classes, splitter.folds) for at in range(len(chains))
    }
    for fold in range(splitter.folds):
        training, test = splitter.split(0, fold)
        for at, fit in fit_chains(_start(setting, training), chains, (*seed, fold), metric.name == "rules"):
            try:
                if fit.error:
                    raise fit.error
                if at in tallies:
                    tallies[at].add(0, fold, test, scored(setting, fit, test, predict(setting, fit, test)))
            except Exception:  # If no candidate works, the first is chosen, and its fit names the fault.
                tallies.pop(at, None)
    means = {at: tally.estimates(with_intervals=False)[metric.name].mean for at, tally in tallies.items()}
    sign = 1 if metric.higher_is_better else -1
    merits = {at: sign * mean for at, mean in means.items() if mean is not None}
    return combinations[max(merits, key=merits.__getitem__, default=0)]
