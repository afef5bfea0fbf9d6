import gzip
import socket
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets import loading
from kimbal_dsl.datasets.graphs.loading import from_networkx
from kimbal_dsl.io.checksums import file_hash
from kimbal_dsl.io.options import DataOptions

NODES = "id,class\na,x\nb,y\nc,\n"
LINKS = "source,target\na,b\nb,c\n"


@pytest.fixture
def load(tmp_path):
    """Writes the files, and reads the first unless `name` is given."""

    def call(files, name=None, **options):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(text if isinstance(text, bytes) else text.encode())
        options |= {"edges": "links.csv"} if "links.csv" in files else {}
        return loading.load(name or next(iter(files)), DataOptions(**options), tmp_path, quoted=True)

    return call


def links_of(dataset):
    ids, links = dataset.links.ids, dataset.links.links.matrix.todok()
    return {
        (ids[one], ids[other]): weight for (one, other), weight in links.items() if max(one, other) < len(ids)
    }


def words_of(dataset, name):
    network = dataset.links
    row = network.words.matrix[[network.ids.index(name)]]
    return {network.vocabulary[at]: count for at, count in zip(row.indices, row.data, strict=True)}


def test_nodes_with_text_columns_and_weighted_links(load):
    nodes = 'name,note,size,class\na,"Café, CAFÉ tea",1,x\nb,café solo,2,y\nc,tea,3,\n'
    links = "Source,Target,Weight\na,b,2\na,b,\nb,c,0.5\nc,c,1\nc,zz,1\nc,a,0\n"
    dataset = load({"nodes.csv": nodes, "links.csv": links}, text=("note",))
    assert dataset.table.y.tolist() == [0, 1, -1]
    assert [column.name for column in dataset.table.schema.columns] == ["size"]
    assert words_of(dataset, "a") == {"café": 2, "tea": 1}
    assert links_of(dataset) == {("a", "b"): 3, ("b", "c"): 0.5}
    assert dataset.report.notes == ("Skipped 1 link to a missing node and 1 self-link.",)


@pytest.mark.parametrize(
    "ids",
    [
        ("007", "7", "07"),
        ("NA", "na", "?"),
        ("1.10", "1.1", "2"),
        ("9007199254740993", "9007199254740992", "1"),
        ("2020-01-02", "2020-01-03", "2020-01-04"),
    ],
)
def test_ids_keep_their_spelling(load, ids):
    a, b, c = ids
    dataset = load(
        {"nodes.csv": f"id,class\n{a},x\n{b},y\n{c},\n", "links.csv": f"from,to\n{a},{b}\n{b},{c}\n"}
    )
    assert links_of(dataset) == {(a, b): 1, (b, c): 1}


@pytest.mark.parametrize(("above", "options"), [("z,1,hub", {"ignore": ("hub",)}), (",,", {})])
def test_a_fault_is_placed_on_its_line_below_rows_that_were_left_out(load, above, options):
    nodes = f"id,size,class\na,1,x\n{above}\nb,2,y\nc,inf,\n"
    with pytest.raises(KimbalError, match=r"infinite value \(inf\) in line 5"):
        load({"nodes.csv": nodes, "links.csv": LINKS}, **options)


@pytest.mark.parametrize(
    "links",
    ["source,target\n1.0,2.0\n2.0, 3\n", "1,2\n2,3\n", "1 2\n2 3\n", "source;target\r\n1;2\r\n2;3\r\n"],
)
def test_links_as_people_save_them(load, links):
    dataset = load({"nodes.csv": "id,class\n1,x\n2,y\n3,\n", "links.csv": links})
    assert links_of(dataset) == {("1", "2"): 1, ("2", "3"): 1}


def test_text_ids_without_a_header_lose_no_link(load):
    assert links_of(load({"nodes.csv": NODES, "links.csv": "a,b\nb,c\n"})) == {("a", "b"): 1, ("b", "c"): 1}


def test_a_spreadsheets_blank_rows_commas_and_capitals(load):
    files = {
        "nodes.csv": "Id;Class\na;x\nb;y\nc;\n;\n",
        "links.csv": "Source;Target;Weight\na;b;0,5\n;;\nb;c;2\n",
    }
    dataset = load(files, id="id", target="class")
    assert links_of(dataset) == {("a", "b"): 0.5, ("b", "c"): 2} and not dataset.report.notes


def test_prose_is_content_without_being_named(load):
    rows = "".join(
        f"n{at},page about {'cats' if at % 2 else 'dogs'} number {at},{at % 2}\n" for at in range(30)
    )
    dataset = load({"nodes.csv": f"id,body,class\n{rows}", "links.csv": "source,target\nn0,n2\n"})
    assert words_of(dataset, "n1") == {"about": 1, "cats": 1, "number": 1, "page": 1}
    assert not dataset.report.notes


def test_a_few_labels_among_many_nodes_are_classes(load):
    rows = "".join(f"n{at},{at if at < 7 else ''}\n" for at in range(30))
    assert (
        len(load({"nodes.csv": f"id,class\n{rows}", "links.csv": "source,target\nn0,n2\n"}).report.classes)
        == 7
    )


@pytest.mark.parametrize(
    ("nodes", "links", "options", "cause"),
    [
        (NODES + "a,y\n", LINKS, {}, "repeats 1 node id: `a`"),
        (NODES + ",y\n", LINKS, {}, "has no id"),
        (NODES, "source,target\n1,2\n", {}, "no link in `links.csv` matches two nodes"),
        (NODES, "x,y,z,w\na,b,c,d\n", {}, "no columns `source` and `target`"),
        (NODES, "source,target,weight\na,b,-1\n", {}, "the weight -1"),
        (NODES, "source,target,weight\na,b,heavy\n", {}, "`weight`"),
        ("id,class\na,\nb,\nc,\n", LINKS, {}, "is empty"),
        ("id\na\nb\nc\n", LINKS, {}, "an id and a label"),
        (NODES, LINKS, {"id": "ident"}, "no column `ident`"),
        (NODES, LINKS, {"text": ("body",)}, "no column `body`"),
        (NODES, LINKS, {"text": ("class",)}, "both the target"),
        (NODES, LINKS, {"ignore": ("z",)}, "no class"),
        (NODES, LINKS, {"ignore": ("x",)}, "fewer than two"),
        (NODES, LINKS, {"site": "x"}, "does not apply"),
    ],
)
def test_bad_tables_name_the_cause(load, nodes, links, options, cause):
    with pytest.raises(KimbalError, match=cause):
        load({"nodes.csv": nodes, "links.csv": links}, **options)


@pytest.mark.parametrize("gap", ["\t", " "])
def test_linqs_links_run_from_the_second_id(load, gap):
    content = "a 1 0 x\r\nb 0 12 y\r\nc 1 1 \r\n\r\n".replace(" ", gap)
    dataset = load({"g.content": content, "g.cites": f"a{gap}b\n"})
    assert links_of(dataset) == {("b", "a"): 1}
    assert dataset.table.y.tolist() == [0, 1, -1] and words_of(dataset, "b") == {"word_2": 12}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"g.content": "a\t1\tx\n"}, "no `g.cites` beside it"),
        ({"g.content": "a\t1\t0\t1\tx\nb\t1\ty\n", "g.cites": ""}, "line 2 of `g.content`"),
        ({"g.content": "a\t1\tx\nb\t1\ty\n", "g.cites": "a\n"}, "line 1 of `g.cites`"),
        ({"g.content": "", "g.cites": ""}, "no nodes"),
        ({"g.content.gz": "plain", "g.cites.gz": ""}, "is damaged"),
        ({"g.graphml": "<graphml"}, "is not GraphML"),
    ],
)
def test_bad_files_name_the_cause(load, files, cause):
    with pytest.raises(KimbalError, match=cause):
        load(files)


def test_pages_named_by_their_addresses(load, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    page = "Server: gopher\nContent-Type: text/html\n\n<title>shared</title><script>hidden</script>"
    files = {
        "web/course/u/http_^^u.example^a^": f'{page}<a href="../b.html#top">go</a><a href="http://[bad">',
        "web/staff/u/http_^^u.example^b.html": f"{page}<b><i>go <a href='HTTP://U.example:80/a/index.html'>x<p",
        "web/other/u/http_^^u.example^list": '<base href="/a/"><a href=".">1</a><a href="../b.html">2</a>',
        "web/staff/v/http_^^v.example^": b"\xff\x00<a href=",
    }
    dataset = load(files, "web", site="u", ignore=("other",))
    a, b = dataset.links.ids
    assert (a, b) == ("http://u.example/a/", "http://u.example/b.html")
    assert links_of(dataset) == {(a, b): 1, (b, a): 1}
    assert words_of(dataset, b) == {"shared": 1, "go": 1}
    assert dataset.report.graph["kinds"]["cocite"]["isolated"] == 0
    assert load({}, "web").report.graph["nodes"] == 4
    with pytest.raises(KimbalError, match="no site `w`"):
        load({}, "web", site="w")


def test_pages_sorted_into_class_folders_keep_their_links(load):
    files = {
        "web/cats/tom cat.html": '<meta charset="windows-1251">кот <a href="rex.html">'.encode("cp1251"),
        "web/dogs/rex.html": 'кот <a href="../cats/tom%20cat.html"></a><a href="new.htm">',
        "web/unlabelled/new.htm": "",
        "web/cats/photo.png": b"\x89PNG",
    }
    dataset = load(files, "web")
    tom, rex, new = dataset.links.ids
    assert links_of(dataset) == {(tom, rex): 1, (rex, tom): 1, (rex, new): 1}
    assert dataset.table.y.tolist() == [0, 1, -1] and words_of(dataset, tom) == {"кот": 1}
    pinned = file_hash(dataset.files[0])
    assert load({}, "web", sha256=(pinned,)).links.ids == dataset.links.ids
    with pytest.raises(KimbalError, match="sha256"):
        load({"web/dogs/rex.html": "changed"}, "web", sha256=(pinned,))


def test_networkx_attributes_become_columns():
    graph = nx.MultiGraph([(1, 2), (1, 2), (2, (3, 4))])
    nx.set_node_attributes(graph, {1: {"x": np.array([0.5, 2]), "kind": 0}, 2: {"x": [1.5, 3], "kind": 1}})
    dataset = from_networkx(graph, DataOptions(target="kind"))
    assert [column.name for column in dataset.table.schema.columns] == ["x_1", "x_2"]
    assert dataset.table.schema.classes == ("0", "1") and dataset.table.y.tolist() == [0, 1, -1]
    assert links_of(dataset) == {("1", "2"): 2, ("2", "1"): 2, ("2", "(3, 4)"): 1, ("(3, 4)", "2"): 1}
    for bad, cause in ((nx.path_graph(3), "attribute"), (nx.Graph([(1, "1")]), "repeats")):
        with pytest.raises(KimbalError, match=cause):
            from_networkx(bad, DataOptions())


def test_the_bundled_cora():
    graph = loading.load("cora", DataOptions(), Path(), quoted=False).report.graph
    assert (graph["nodes"], graph["links"], graph["words"], graph["components"]) == (2708, 5429, 1433, 78)
    assert graph["kinds"]["direct"]["agreement"] == pytest.approx(0.81, abs=0.005)


def test_citeseers_loose_links_are_skipped_and_counted(archives):
    report = loading.load("citeseer", DataOptions(), archives, quoted=True).report
    assert report.notes == ("Skipped 17 links to missing nodes and 124 self-links.",)


@pytest.mark.parametrize(
    ("ids", "ends"),
    [
        (("001", "002", "010"), ("1", "2", "10")),
        (("1", "2", "10"), ("001", "002", "010")),
        (("Huế", "Vinh", "Hà Nội"), ("Hue\u0302\u0301", "VINH\u00a0", "Hà  Nội")),
    ],
)
def test_links_find_ids_that_are_saved_otherwise(load, ids, ends):
    nodes, links = (
        "id,class\n{},x\n{},y\n{},\n".format(*ids),
        "source,target\n{0},{1}\n{1},{2}\n".format(*ends),
    )
    assert links_of(load({"nodes.csv": nodes, "links.csv": links})) == {ids[:2]: 1, ids[1:]: 1}


def test_row_numbers_are_not_taken_for_ids(load):
    nodes = ",paper_id,class\n0,1,x\n1,2,y\n2,3,\n"
    dataset = load({"nodes.csv": nodes, "links.csv": ",source,target\n0,1,2\n"})
    assert dataset.links.ids == ("1", "2", "3") and links_of(dataset) == {("1", "2"): 1}


def test_links_that_gephi_calls_undirected_are(load):
    dataset = load({"nodes.csv": NODES, "links.csv": "Source,Target,Type,Id,Weight\na,b,Undirected,0,2\n"})
    assert links_of(dataset) == {("a", "b"): 2, ("b", "a"): 2} and not dataset.report.notes


def test_links_that_may_be_misread_are_named(load):
    def notes(links):
        return " ".join(load({"nodes.csv": NODES, "links.csv": links}).report.notes)

    assert "`fare`, so every link weighs 1" in notes("source,target,fare\na,b,2\n")
    assert "`n_c` is no id" in notes("source,target\na,b\nb,n_c\n")
    with pytest.raises(KimbalError, match="decimal="):
        notes("source;target;weight\na;b;1.500\n")


@pytest.mark.parametrize(("gap", "end"), [("\t", "\r"), ("   ", "\n"), (",", "\r\n")])
def test_linqs_as_editors_save_it(load, gap, end):
    content, cites = (
        text.replace(" ", gap).replace("\n", end) for text in ("\ufeffa 1 0 x\nb 0 2 y\n", "\ufeffa b\n")
    )
    dataset = load({"g.content": content, "g.cites": cites})
    assert links_of(dataset) == {("b", "a"): 1} and words_of(dataset, "b") == {"word_2": 2}


def test_graphml_defaults_apply(load):
    graph = nx.DiGraph(
        [("a", "b"), ("b", "c", {"weight": 5})], node_default={"kind": "x"}, edge_default={"weight": 2}
    )
    graph.nodes["b"]["kind"] = "y"
    dataset = load({"g.graphml": "\n".join(nx.generate_graphml(graph))})
    assert dataset.table.y.tolist() == [0, 1, 0] and links_of(dataset) == {("a", "b"): 2, ("b", "c"): 5}


def test_pages_that_a_browser_saved(load):
    saved = "<!-- saved from url=(0021)https://a.example/{} -->"
    files = {
        "web/cats/Tom.html": saved.format("tom") + '<a href="https://a.example/rex">',
        "web/cats/Tom_files/advert.html": "buy",
        "web/dogs/Rex.html": saved.format("rex") + '<a href="..\\cats\\café.html">',
        "web/cats/cafe\u0301.html": "",
    }
    dataset = load(files, "web")
    tom, cafe, rex = dataset.links.ids
    assert links_of(dataset) == {(tom, rex): 1, (rex, cafe): 1}


NUMBERED = "id,class\n1,x\n2,y\n3,\n"


@pytest.mark.parametrize(
    ("links", "weights", "said"),
    [
        ("source,target,Weights\n1,2,3\n2,3,1\n", (3, 1), ""),
        ("source,target,count\n1,2,3\n2,3,1\n", (3, 1), "weights are `count`"),
        ("source,target,count,weight\n1,2,9,3\n2,3,9,1\n", (3, 1), "`count`. If one"),
        ("from,to,timestamp,strength\n1,2,1700000000,3\n2,3,1700000009,1\n", (3, 1), "`timestamp`. If one"),
        ("source,target,strength\n1,2,firm\n2,3,weak\n", (1, 1), "`strength`, so every"),
        ("source,target,value\n1,2,1700000000\n2,3,1700000009\n", (1, 1), "`value`, so every"),
        *(
            (f"1,2,{moment}1\n2,3,{moment}2\n", (1, 1), "`column_3`, so every")
            for moment in ("170000000", "170000000000", "2024030", "201", "2024-03-0")
        ),
        ("% asym\n1 2 3 1700000000\n2 3 1 1700000009\n", (3, 1), "`column_4`. If one"),
        ("# Directed graph\n# Nodes: 3, Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n", (1, 1), ""),
        ("#FromNodeId ToNodeId Step\r\n1 2 5\r\n2 3 7\r\n", (1, 1), "`Step`, so every"),
        ("# target,source,weight\n2,1,3\n3,2,1\n", (3, 1), ""),
        ("# Who wrote to whom\nsource,target\n1,2\n2,3\n", (1, 1), ""),
        ("1 2 {}\n2 3 {}\n", (1, 1), ""),
        ("1 2 {'weight': 3}\n2 3 {}\n", (3, 1), ""),
        ("1,2,{}\n2,3,{'hue': 'a, b', 'weight': np.float64(0.5)}\n", (1, 0.5), "`hue`. If one"),
    ],
)
def test_edge_lists_and_their_weights(load, links, weights, said):
    dataset = load({"nodes.csv": NUMBERED, "links.csv": links})
    assert links_of(dataset) == dict(zip([("1", "2"), ("2", "3")], weights, strict=True))
    notes = " ".join(dataset.report.notes)
    assert said in notes if said else not notes


def test_a_third_column_that_only_rises_is_time(load):
    links = "".join(f"1 2 {7 * step}\n" for step in range(30))
    assert links_of(load({"nodes.csv": NUMBERED, "links.csv": links})) == {("1", "2"): 30}


def test_a_comment_may_call_the_links_undirected_and_a_hashtag_is_no_comment(load):
    dataset = load({"nodes.csv": "id,class\n#a,x\n#b,y\n", "links.csv": "# Undirected graph\n#a\t#b\n"})
    assert links_of(dataset) == {("#a", "#b"): 1, ("#b", "#a"): 1}


def test_a_broken_edge_list_names_its_line(load):
    with pytest.raises(KimbalError, match="line 2 of `links"):
        load({"nodes.csv": NUMBERED, "links.csv": "1 2 {}\nNew York 3 {}\n"})


def test_a_networkx_graphs_weights_have_the_same_names():
    graph = nx.DiGraph([(1, 2, {"count": 3, "when": 1700000000}), (2, 3)])
    nx.set_node_attributes(graph, {1: "x", 2: "y"}, "kind")
    dataset = from_networkx(graph, DataOptions())
    assert links_of(dataset) == {("1", "2"): 3, ("2", "3"): 1} and "`when`" in dataset.report.notes[1]


@pytest.mark.parametrize(
    "links",
    ["source,target\n", "source,target,count", "from\tto\n\n", "src dst\n", "# FromNodeId\tToNodeId\n"],
)
def test_a_header_alone_is_a_graph_without_links(load, links):
    assert load({"nodes.csv": NODES, "links.csv": links}).report.notes[-1] == "No link joins two nodes."


@pytest.mark.parametrize("links", ["source,target\n{},b\n", "{}\tb\n", "{} b {{}}\n"])
@pytest.mark.parametrize("forms", [("H\u00e0", "Ha\u0300"), ("Ha\u0300", "H\u00e0")])
def test_ids_match_in_either_unicode_form(load, forms, links):
    dataset = load({"nodes.csv": f"id,class\n{forms[0]},x\nb,y\n", "links.csv": links.format(forms[1])})
    assert links_of(dataset) == {("H\u00e0", "b"): 1}


def test_a_last_row_is_a_total_only_if_no_link_names_it(load):
    nodes = "id,size,class\n1,1,x\n2,2,y\n3,3,\nTotal,6,\n"
    dataset = load({"nodes.csv": nodes, "links.csv": "source,target\n1,2\n2,3\n3,1\nTotal,3\n"})
    assert links_of(dataset)["Total", "3"] == 1 and not dataset.report.notes
    assert load({"links.csv": "source,target\n1,2\n"}, "nodes.csv").links.ids == ("1", "2", "3")


def test_pages_that_do_not_decode_are_counted(load):
    files = {"web/cat/a.html": b"<p>caf\xe9 cr\xe8me</p>", "web/dog/b.html": b"caf\xe9", "web/c.html": "tea"}
    note = load(files, "web").report.notes[0]
    assert "2 pages" in note and "encoding=" in note
    dataset = load({}, "web", encoding="cp1252")
    assert words_of(dataset, "cat/a.html") == {"café": 1} and "decode" not in str(dataset.report.notes)


def test_what_is_a_page_and_what_is_counted_as_none(load):
    pages = ["cat/a.html", "cat/contact", "cat/x.php", "log_files/b.html"]
    others = ["cat/a_files/ad.html", "cat/a-Dateien/ad.html", "cat/moved_files/ad.html", "cat/app.js"]
    files = {f"web/{name}": "<p>miaow" for name in (*pages, *others)} | {"web/README": "By <a@b.example>"}
    dataset = load(files, "web")
    assert list(dataset.links.ids) == pages and "Skipped 5 files or folders" in dataset.report.notes[0]


def test_a_link_from_the_root_stays_in_its_site(load):
    files = {f"web/home/{site}/index.html": '<a href="/deep/p.html">' for site in "uv"}
    files |= {"web/topic/u/deep/p.html": '<a href="/index.html">', "web/topic/v/deep/p.html": '<a href="/">'}
    pairs = {(f"home/{site}/index.html", f"topic/{site}/deep/p.html") for site in "uv"}
    found = links_of(load(files | {"web/index.html": ""}, "web"))
    assert set(found) == pairs | {pair[::-1] for pair in pairs}


def graphml(keys, body, edgedefault="directed", namespace=' xmlns="http://graphml.graphdrawing.org/xmlns"'):
    return f'<graphml{namespace}>{keys}<graph edgedefault="{edgedefault}">{body}</graph></graphml>'


KIND_KEY = '<key id="k" for="node" attr.name="kind" attr.type="string"/>'
XML_NODES = (
    '<node id="a"><data key="k">x</data></node><node id="b"><data key="k">y</data></node><node id="c"/>'
)
XML_EDGE = '<edge source="a" target="b"/>'


@pytest.mark.parametrize("kind", ["string", "double", "int", "boolean"])
@pytest.mark.parametrize("default", ["<default/>", "<default> </default>"])
def test_an_empty_graphml_default_is_no_value(load, kind, default):
    keys = f'<key id="k" for="node" attr.name="kind" attr.type="{kind}">{default}</key>'
    dataset = load({"g.graphml": graphml(keys, XML_NODES.replace(">x<", ">0<").replace(">y<", ">1<"))})
    assert dataset.table.y.tolist() == [0, 1, -1]


@pytest.mark.parametrize("domain", ['for="all"', ""])
def test_graphml_defaults_for_all_apply_to_nodes_and_links(load, domain):
    keys = (
        f'<key id="k" {domain} attr.name="kind" attr.type="string"><default>x</default></key>'
        f'<key id="w" {domain} attr.name="weight" attr.type="double"><default>2</default></key>'
    )
    edges = XML_EDGE + '<edge source="b" target="c"><data key="w">5</data></edge>'
    dataset = load({"g.graphml": graphml(keys, XML_NODES + edges)})
    assert dataset.table.y.tolist() == [0, 1, 0] and links_of(dataset) == {("a", "b"): 2, ("b", "c"): 5}
    assert not dataset.report.notes


@pytest.mark.parametrize(
    ("edgedefault", "first", "second"),
    [
        ("directed", "", 'directed="false"'),
        ("undirected", 'directed="true"', ""),
        ("directed", "", 'directed="0"'),
    ],
)
def test_graphml_may_mix_directions(load, edgedefault, first, second):
    edges = f'<edge source="a" target="b" {first}/><edge id="e" source="b" target="c" {second}/>'
    dataset = load({"g.graphml": graphml(KIND_KEY, XML_NODES + edges, edgedefault)})
    assert links_of(dataset) == {("a", "b"): 1, ("b", "c"): 1, ("c", "b"): 1}
    assert "1 undirected link" in dataset.report.notes[0]


def test_nested_graphml_is_one_graph_with_or_without_a_namespace(load):
    body = f'<node id="g"><graph edgedefault="directed">{XML_NODES}{XML_EDGE}</graph></node>'
    dataset = load({"g.graphml.gz": gzip.compress(graphml(KIND_KEY, body, namespace="").encode())})
    assert dataset.links.ids == ("g", "a", "b", "c") and links_of(dataset) == {("a", "b"): 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (graphml(KIND_KEY, XML_NODES + "<hyperedge/>"), "hyperedges"),
        (graphml(KIND_KEY.replace("string", "int"), XML_NODES), "declared `int`, but has the value `x`"),
        (graphml(KIND_KEY, XML_NODES + '<edge source="a"/>'), "without its `target`"),
        ("<html><p/></html>", "is not GraphML"),
    ],
)
def test_bad_graphml_names_the_cause(load, text, cause):
    with pytest.raises(KimbalError, match=cause):
        load({"g.graphml": text})


def labelled_nodes(labels):
    rows = "".join(f"{node},{label}\n" for node, label in enumerate(labels))
    return {"nodes.csv": f"id,label\n{rows}", "links.csv": "source,target\n0,1\n"}


@pytest.mark.parametrize(("classes", "word"), [(["ok", "fraud"], "unknown"), (["0", "1"], "-1")])
def test_a_word_for_no_label_is_not_learnt_in_silence(load, classes, word):
    advice = f'missing=["label: {word}"]'
    assert advice in load(labelled_nodes(classes * 8 + [word] * 4)).report.notes[-1]
    files = labelled_nodes(classes * 4 + [word] * 12)
    with pytest.raises(KimbalError) as refusal:
        load(files)
    assert advice in refusal.value.fix
    assert load(files, categorical=("label",)).report.classes[word] == 12
    assert load(files, missing=(word,)).report.classes == dict.fromkeys(classes, 4)


def test_minus_one_is_a_class_beside_one_other(load):
    assert not load(labelled_nodes(["-1"] * 12 + ["1"] * 4)).report.notes


YED = (
    '<node id="{0}"><data key="g"><y:ShapeNode xmlns:y="http://www.yworks.com/xml/graphml">'
    '<y:Geometry x="{0}.5" y="2"/><y:NodeLabel>{1}</y:NodeLabel><y:Shape type="ellipse"/>'
    "</y:ShapeNode></data></node>"
)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph, "yEd"])
def test_graphml_reads_as_networkx_reads_it(load, kind):
    if kind == "yEd":
        nodes = "".join(YED.format(node, "xy"[node % 2]) for node in range(6))
        text = graphml(
            '<key id="g" for="node" yfiles.type="nodegraphics"/>', nodes + '<edge source="0" target="1"/>'
        )
    else:
        rng, graph = np.random.default_rng(0), kind()
        for node in range(30):
            values = {
                "n": node % 7,
                "size": node / 4,
                "flag": node % 3 == 0,
                "hue": "rgb"[node % 3],
                "k": node % 2,
            }
            graph.add_node(
                node, **{name: value for name, value in values.items() if not node or rng.random() < 0.8}
            )
        graph.add_weighted_edges_from(rng.integers(1, 12, (60, 3)).tolist())
        text = "\n".join(nx.generate_graphml(graph))
    found, expected = load({"g.graphml": text}), from_networkx(nx.parse_graphml(text), DataOptions())
    assert found.report == expected.report and links_of(found) == links_of(expected)
    np.testing.assert_array_equal(found.table.X, expected.table.X)
