import re
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


def texts(path):
    return [element.text for element in ElementTree.parse(path).iter(f"{SVG}text")]


def test_each_plot_is_a_file_that_needs_nothing_else(kimbal, run, kind, tmp_path):
    assert kimbal("report", run(kind), "--figures", tmp_path / "figures").status == 0
    assert kimbal("report", run(kind), "--out", tmp_path / "page.html").status == 0
    files = list((tmp_path / "figures").iterdir())
    assert len(files) == len(re.findall('role="img" aria-label="[^"]', (tmp_path / "page.html").read_text()))
    for path in files:
        assert re.fullmatch(r"[a-z0-9-]+\.svg", path.name)
        elements = list(ElementTree.parse(path).iter())
        assert {e.tag.removeprefix(SVG) for e in elements} <= {
            "svg",
            "title",
            "desc",
            "rect",
            "g",
            "path",
            "text",
        }
        assert all("fill" in e.attrib for e in elements if e.tag in (f"{SVG}path", f"{SVG}text"))


def test_figures_have_axis_titles_legends_and_names_as_text(kimbal, run, names, tmp_path):
    kimbal("report", run("names"), "--figures", tmp_path)
    assert {"threshold probability", "net benefit", "treat all", "treat none"} <= set(
        texts(tmp_path / "decision-curve.svg")
    )
    assert f"{names[-2]}, kept" in texts(tmp_path / "rows-after-resampling.svg")


def test_lines_differ_without_colour(kimbal, run, tmp_path):
    kimbal("report", run("sweep"), "--figures", tmp_path)
    paths = ElementTree.parse(tmp_path / "decision-curve.svg").iter(f"{SVG}path")
    assert len({path.get("stroke-dasharray") for path in paths if path.get("stroke-width") == "1.8"}) == 4


def test_only_untouched_figures_are_replaced_unless_forced(kimbal, run, tmp_path):
    words = ("report", run("single"), "--figures", tmp_path)
    assert kimbal(*words).status == kimbal(*words).status == 0
    figure = tmp_path / "decision-curve.svg"
    figure.write_text(edited := figure.read_text().replace("treat all", "biopsy all"))
    (tmp_path / "roc-curve.svg").unlink()
    refused = kimbal(*words)
    assert refused.status and "--force" in refused.err
    assert figure.read_text() == edited and not (tmp_path / "roc-curve.svg").exists()
    assert kimbal(*words, "--force").status == 0
    assert "treat all" in texts(figure)
    assert "is a file" in kimbal("report", run("single"), "--figures", figure).err


def test_an_image_as_the_report_points_to_figures(kimbal, run, tmp_path):
    refused = kimbal("report", run("single"), "--out", tmp_path / "plot.svg")
    assert refused.status and "--figures" in refused.err
    assert not list(tmp_path.iterdir())


def test_the_tables_of_risks_are_exported(kimbal, run):
    for table, column in [("calibration", "observed_low"), ("gains", "lift"), ("decision-curve", "treat_all"),
                          ("columns", "smd")]:  # fmt: skip
        assert (
            column in kimbal("report", run("single"), "--format", "csv", "--table", table).out.splitlines()[0]
        )
