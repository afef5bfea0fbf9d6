import json
import os
import re
import subprocess
import sys
from pathlib import Path

import kimbal_dsl as kim
from kimbal_dsl.methods.declare import DECLARED
from kimbal_dsl.plugin import Model, Prediction, method

MANUAL = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
SPEC = "data iris | resample jitter(scale=[0.1, 5]) | fit tree, prior | eval accuracy cv=3"


def finished(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out, err


def test_the_manuals_plugin_installs_and_runs_beside_broken_ones(start, tmp_path):
    package, site = tmp_path / "package", tmp_path / "site"
    package.mkdir()
    (package / "kimbal_jitter.py").write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL))
    )
    (package / "pyproject.toml").write_text(re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1])
    install = ["install", "-q", "--no-index", "--no-build-isolation", "--target", site, package]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    for name, code in {
        "crashes": "raise SystemExit('no licence')",
        "steals": "from kimbal_dsl.plugin import method\nmethod('fit', name='tree')(lambda *given: 0)",
    }.items():
        (site / f"{name}.py").write_text(code)
        (info := site / f"{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[kimbal.methods]\n{name} = {name}\n")
    env = {"PYTHONPATH": os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))}

    out, err = finished(start("run", "-e", SPEC, "--out", "run", "--json", env=env))
    slight, prior, drowned, _ = (r["metrics"]["accuracy"]["mean"] for r in json.loads(out)["results"])
    assert slight > 0.85 > drowned and prior < 0.4
    assert "`crashes` is left out (SystemExit: no licence)" in err and "`fit tree` is taken" in err
    pinned = (tmp_path / "run" / "pinned.kim").read_text()
    assert "# version kimbal-jitter 1.0" in pinned and "steals" not in pinned

    module = site / "kimbal_jitter.py"
    module.write_text(module.read_text().replace("scale * np", "2 * scale * np"))
    out, _ = start("verify", "run", env=env).communicate()
    assert "may be the cause:\n  kimbal-jitter: pinned 1.0" in out
    assert "Resuming" not in finished(start("run", "-e", SPEC, "--out", "run", env=env))[1]


def test_a_scripts_own_method_stays_in_its_process_and_a_model_must_be_stored():
    class Unsaved(Model):
        def predict(self, X):
            return Prediction(X[:, 0].astype("int32") * 0, X[:, :3] * 0 + 1 / 3)

    method("fit", name="unsaved")(lambda table, context: Unsaved())
    try:
        run = kim.run("data iris | fit unsaved, tree | eval accuracy cv=3", jobs=2)
    finally:
        del DECLARED["fit"]["unsaved"]
    assert run.results["status"].tolist() == ["failed", "done"]
    assert "`@stored`" in run.failures[0]
