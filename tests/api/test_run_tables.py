import networkx as nx
import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim


@pytest.mark.parametrize("pair", [(0, 1), (False, True), (-1.0, 2.0), ("0", "1")])
def test_classes_come_back_as_they_went_in(pair):
    frame = pd.DataFrame({"x": np.arange(40) / 2, "Y ": [pair[0]] * 30 + [pair[1]] * 10})
    y = frame["Y "]
    run = kim.run("resample smote | mine car | eval gmean", frame)
    assert run.predictions.actual.tolist() == y[run.predictions.row - 1].tolist()
    assert (run.predictions.prediction == run.predictions.actual).mean() > 0.9
    assert run.resampled.Y.value_counts().to_dict() == dict.fromkeys(pair, 30)
    model = kim.estimator("resample smote | mine car", random_state=0).fit(frame[["x"]], y)
    for rules in (run.rules, model.rules_.to_frame()):
        assert set(rules["class"]) == set(pair) and rules["class"].dtype == y.dtype


def test_nodes_get_their_graphs_own_labels():
    graph = nx.path_graph(6)
    graph.nodes[0]["kind"], graph.nodes[5]["kind"] = 7, 8
    run = kim.run("fit harmonic", graph)
    assert run.nodes.prediction.tolist() == [7, 7, 8, 8]
    assert dict(run.graph().nodes(data="class")) == dict(enumerate([7, 7, 7, 8, 8, 8]))


@pytest.mark.parametrize(
    ("stages", "shape"),
    [("resample smote", (150, 5)), ("resample none | fit nb", (150, 5)), ("reduce pca(k=2)", (150, 3))],
)
def test_a_table_that_kept_its_rows_is_given_too(stages, shape):
    assert kim.run(f"data iris | {stages}").resampled.shape == shape


def test_a_class_is_named_in_any_letter_case():
    frame = pd.DataFrame({"x": np.arange(40) / 2, "y": np.arange(40) > 29})
    assert set(kim.run("mine car(class=true)", frame).rules["class"]) == {True}
