"""Writes the test fixtures of today's file formats: a run folder and model files, from made-up data.

Run it when a stored class is added, or a format number rises. The folders of earlier formats stay.
"""

import json
import shutil
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import kimbal_dsl as kim
from kimbal_dsl.cli.main import execute
from kimbal_dsl.core import serialization
from kimbal_dsl.datasets.frames import encode_like
from kimbal_dsl.methods.pipeline import Constant, FittedPipeline
from kimbal_dsl.methods.registry import is_built_in, registry
from kimbal_dsl.store import record
from kimbal_dsl.store.folder import RunFolder, load_model

HOME = (
    Path(__file__).resolve().parents[1]
    / "tests"
    / "fixtures"
    / f"format-{record.FORMAT}-{serialization.FORMAT}"
)
ROWS = 40


def write_data() -> None:
    """Write a small made-up table and graph into the working folder."""
    rng = np.random.default_rng(0)
    dose, ward = rng.normal(size=ROWS).round(1), rng.choice(["east", "west"], ROWS)
    ill = np.where(dose + (ward == "east") + rng.normal(0, 0.4, ROWS) > 0.8, "yes", "no")
    age = np.where(rng.random(ROWS) < 0.1, np.nan, rng.integers(20, 30, ROWS))
    pd.DataFrame({"dose": dose, "ward": ward, "age": age, "ill": ill}).to_csv("clinic.csv", index=False)
    topics = ["art", "law"] * 10
    pages = {"id": range(20), "body": [f"page about {t}" for t in topics], "topic": [*topics[:16], *[""] * 4]}
    pd.DataFrame(pages).to_csv("pages.csv", index=False)
    pd.DataFrame({"source": range(18), "target": range(2, 20)}).to_csv("links.csv", index=False)


def fixture_spec() -> str:
    """A pipeline for each method that can leave something of its own in a model."""
    templates = {"reduce": "{} | fit tree", "mine": "{}", "vote": "mine car(maxlen=1) | {}", "fit": "{}"}
    pipelines = [
        template.format(f"{verb} {name}{'(trees=2)' * ('trees' in method.parameters)}")
        for verb, template in templates.items()
        for name, method in sorted(registry()[verb].items())
        if is_built_in(method) and method.takes != ("graph",) and name != "saved"
    ]
    return "\n".join(
        [
            *(f'data "clinic.csv" | {pipeline}' for pipeline in pipelines),
            'data "clinic.csv" | discretize quantile | fit nb',
            'data "clinic.csv" | resample smote',
            'data "clinic.csv" | derive per_year = dose / age | fit logistic',
            'data "clinic.csv" | where dose > -9 | fit nb',
            'data "clinic.csv" | resample undersample | fit tree',
            'data "clinic.csv" | fit tree | decide cost(3)',
            'data "clinic.csv" | resample none, smote | mine car(maxlen=1)',
            "| eval gmean, auc cv=2 | compare | expect auc > 0.5",
            'data "pages.csv"(edges="links.csv", text=body) | fit cotrain | eval accuracy cv=2',
        ]
    )


def write_linked_model() -> None:
    """Write a model that reads each row's neighbours, and what it predicts."""
    spec = 'data "clinic.csv" | links shared(by=[age]) | aggregate neighbours | fit logistic'
    with TemporaryDirectory() as out:
        kim.run(spec, out=out, jobs=1)
        assert execute(["export", out, "--to", "model", "--out", "linked.kimbal"]) == 0
    with open("linked.csv", "w", encoding="utf-8") as file, redirect_stdout(file):
        assert execute(["predict", "linked.kimbal", "clinic.csv"]) == 0


def main() -> None:
    shutil.rmtree(HOME, ignore_errors=True)
    HOME.mkdir(parents=True)
    with chdir(HOME):
        write_data()
        failures = kim.run(fixture_spec(), out="run", jobs=1).failures
        assert not failures, failures
        Path("run/.kimbal-lock").unlink(missing_ok=True)
        folder = RunFolder(Path("run"))
        results = [r for r in folder.record.results if r.dataset == 0 and r.final and r.final.has_model]
        schema = folder.model(results[0]).schema
        serialization.save(FittedPipeline(schema, (), Constant(1, 2)), Path("constant.kimbal"))
        X = encode_like(pd.read_csv("clinic.csv"), schema)
        files = [Path("constant.kimbal"), *(folder.model_folder(r) / "model.kimbal" for r in results)]
        predictions = {file.as_posix(): load_model(file).predict(X) for file in files}
        values = {
            name: [p.labels.tolist(), p.proba[:, 1].round(6).tolist()] for name, p in predictions.items()
        }
        lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in values.items()]
        Path("predictions.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        write_linked_model()


if __name__ == "__main__":
    main()
