"""`kimbal verify` on specs that were pinned elsewhere, or earlier."""

from pathlib import Path

import kimbal_dsl as kim

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1-1"


def test_a_missing_plugin_is_named(kimbal):
    text = kim.run("data iris | resample none | fit nb", out="run", jobs=1).pinned.read_text()
    text = text.replace("resample none", "resample jitter")
    Path("plain.kim").write_text(text)
    Path("pinned.kim").write_text("# version kimbal-jitter 1.0 0123456789ab\n" + text)
    done = kimbal("verify", "pinned.kim")
    assert done.status == 2 and "install version 1.0 of the package `kimbal-jitter`" in done.err
    assert "plugin" not in kimbal("verify", "plain.kim").err


def test_a_tree_that_format_1_pinned_still_verifies(kimbal):
    pinned = (FORMAT_1 / "run" / "pinned.kim").read_text()
    assert "# fit 1 seed 0, 40 rows\n" in pinned and "fit tree" in pinned.split("\ndata ")[1]
    Path("tree.kim").write_text(
        f'# fit 1 seed 0, 40 rows\ndata "{FORMAT_1.as_posix()}/clinic.csv" | fit tree'
    )
    assert kimbal("verify", "tree.kim").status == 0
