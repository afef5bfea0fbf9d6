import csv

import pytest

from kimbal_dsl.cli.main import execute

NAMES = ["dose [mg]", "<b>", "=1+1", 'o\'clock "x"', "a|b_\\end{x}%$&#^~", "[l](http://x.test)\x1b[31m"]
CLASSES = ["<script>alert(1)</script>", "@sum *x*"]
SPECS = {
    "single": "data haberman | resample smote | mine car | eval gmean, auc cv=3",
    "sweep": "data haberman | resample none, smote | mine car(minsup=[5%, 20%]) | eval gmean cv=3",
    "many": "# Which sampler?\ndata haberman, iris, pima, ecoli3 | resample none, smote, undersample"
    " | fit tree | eval gmean cv=2 | compare",
    "resample": "data haberman | resample undersample",
    "failed": "data iris | mine car(limit=1), car | eval accuracy cv=2 | expect accuracy > 0.999",
    "boost": "data haberman | mine boost(rules=3) | eval auc cv=2",
    "graph": "data cora | fit wvrn, cotrain | eval accuracy labelled=50%",
    "names": 'data "t.csv" | resample oversample | mine car(maxlen=1) | eval gmean cv=2',
}


@pytest.fixture(scope="session")
def names():
    """The columns and classes of the `names` run that can be printed."""
    return [*NAMES[:-1], *CLASSES]


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """The folder of one of SPECS, run on first use."""
    home = tmp_path_factory.mktemp("runs")
    with (home / "t.csv").open("w", newline="") as file:
        rows = ([*["ab"[n % 3 == 0]] * len(NAMES), CLASSES[n % 3 == 0]] for n in range(30))
        csv.writer(file).writerows([[*NAMES, "y"], *rows])

    def folder(kind):
        if not (home / kind).exists():
            (home / f"{kind}.kim").write_text(SPECS[kind])
            status = execute(["run", str(home / f"{kind}.kim"), "--out", str(home / kind), "--jobs", "1"])
            assert status == (kind == "failed")
        return home / kind

    return folder


@pytest.fixture(params=SPECS)
def kind(request):
    return request.param
