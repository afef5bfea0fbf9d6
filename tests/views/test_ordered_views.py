"""What the views of a run show of an ordered category: its names, never its positions."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.node_labels import read_labels, to_networkx
from kimbal_dsl.views.held_out import estimate_held_out
from kimbal_dsl.views.rule_browser import RuleBrowser
from kimbal_dsl.views.scatter import scatter_chart

# As text, these sort in another order.
BANDS = [f"{low}-{low + 4}" for low in range(80, 130, 5)]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    position = rng.integers(len(BANDS), size=300)
    columns = {"band": np.array(BANDS)[position], "noise": rng.normal(size=300).round(2)}
    return pd.DataFrame(columns | {"y": np.where(position > 6, "bad", "good")})


def run(spec, path):
    assert kim.run(spec, out=path / "run", jobs=1).failures == []
    folder = RunFolder(path / "run")
    return folder, folder.record.results[0]


def test_rules_rows_and_axes_name_the_bands(frame, tmp_path):
    frame.to_csv(source := tmp_path / "bands.csv", index=False)
    folder, result = run(f'data "{source.as_posix()}" | resample smote | mine car | eval auc cv=3', tmp_path)
    browser = RuleBrowser(folder, result)
    rule = browser.rules.filter(search="band > 110-114 → bad")[0]
    assert browser.rules.text(rule) == "band > 110-114 → bad"
    assert estimate_held_out(folder, result).found[rule] == 1
    rows = browser.covered_rows(rule)
    assert [rows.cells(i)[2] for i in range(len(rows))] == frame["band"][frame["y"] == "bad"].tolist()
    chart = scatter_chart(folder, result)
    assert [text for _, text in chart.x.ticks] == BANDS[::2]
    drawn = {BANDS[int(x)] for series in chart.series if series.name.startswith("bad") for x in series.x}
    assert drawn == set(BANDS[7:])


@pytest.mark.parametrize("n_bands", [3, 10])
def test_node_reasons_and_attributes_name_the_bands(frame, n_bands, tmp_path):
    bands = frame["band"].map({band: BANDS[i * n_bands // 10] for i, band in enumerate(BANDS)})
    graph = nx.path_graph(len(frame))
    nx.set_node_attributes(graph, bands.to_dict(), "band")
    nx.set_node_attributes(graph, frame["y"][:250].to_dict(), "y")
    nx.write_graphml(graph, source := tmp_path / "bands.graphml")
    folder, result = run(f'data "{source.as_posix()}"(target=y) | fit nb | eval auc cv=3', tmp_path)
    data = folder.data(result)
    assert data.table.schema.columns[0].order
    labels = read_labels(folder, result, data)
    named = {word for reason in labels.reasons for word in reason.split() if word[0].isdigit()}
    assert named and named <= set(bands)
    assert [band for _, band in to_networkx(data, labels).nodes("band")] == bands.tolist()
