import hashlib
import io
import shutil
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from kimbal_dsl.io import downloads
from kimbal_dsl.io.paths import SAMPLES

CSV = (SAMPLES / "haberman.csv").read_bytes()
REST = "| fit tree | eval auc cv=2"


def sha(content):
    return hashlib.sha256(content).hexdigest()


def make_tar(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def make_zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def web(tmp_path, monkeypatch):
    """A server on loopback, which also stands in for the named sets' addresses."""
    site = SimpleNamespace(files={}, requests=[], cache=tmp_path / "cache" / "downloads")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests.append(self.path)
            content = site.files.get(self.path[1:])
            self.send_response(404 if content is None else 200)
            self.send_header("Content-Length", str(len(content or b"") + 99 * ("cut" in self.path)))
            self.end_headers()
            self.wfile.write(content or b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        site.url = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "KIMBAL_CACHE": site.cache.parent,
            "KIMBAL_MIRROR": site.url,
            "no_proxy": "*",
        }.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.delenv("KIMBAL_DATA", raising=False)
        yield site
        server.shutdown()


def test_only_fetch_downloads_and_only_once(kimbal, web, tmp_path):
    web.files["a.csv"] = CSV
    spec = f'data "{web.url.replace("//", "//ann:secret@")}/a.csv" {REST}'
    refused = kimbal("run", "-e", spec)
    assert (refused.status, web.requests) == (2, []) and "kimbal fetch" in refused.err
    assert sha(CSV) in kimbal("fetch", "-e", spec).out
    assert kimbal("run", "-e", spec, "--out", "run").status == 0
    assert "secret" not in (tmp_path / "run" / "pinned.kim").read_text()
    assert "already in the cache" in kimbal("fetch", "run/pinned.kim").out
    assert kimbal("verify", "run").status == 0
    assert web.requests == ["/a.csv"]


def test_a_wrong_file_is_not_kept_and_a_newly_pinned_one_replaces_the_old(kimbal, web):
    def fetch(content):
        return kimbal("fetch", "-e", f'data "{web.url}/a.csv"(sha256="{sha(content)}") {REST}')

    web.files["a.csv"] = CSV
    assert fetch(CSV).status == 0
    assert "not the one `sha256=` pins" in fetch(b"other").err
    assert [path.read_bytes() for path in web.cache.rglob("*.csv")] == [CSV]
    web.files["a.csv"] = b"other"
    assert fetch(b"other").status == 0
    assert [path.read_bytes() for path in web.cache.rglob("*.csv")] == [b"other"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone.csv", "answered 404"), ("cut.csv", "broke before the end"), ("a.zip", "damaged")],
)
def test_a_failed_download_leaves_nothing(kimbal, web, name, message):
    web.files |= {"cut.csv": CSV, "a.zip": b"<html>"}
    done = kimbal("fetch", f"{web.url}/{name}")
    assert done.status == 2 and message in done.err
    assert list(web.cache.iterdir()) == []


@pytest.mark.parametrize(("name", "pack"), [("a.zip", make_zip), ("a.tgz", make_tar)])
def test_archives(kimbal, web, tmp_path, monkeypatch, name, pack):
    web.files[name] = pack({"set/a.csv": CSV, "set/b.csv": CSV})
    assert "`set/a.csv`, `set/b.csv`" in kimbal("fetch", f"{web.url}/{name}").err
    for pinned in (web.files[name], CSV):
        spec = f'data "{web.url}/{name}#a.csv"(sha256="{sha(pinned)}") {REST} test="{web.url}/{name}#b.csv"'
        spec = spec.replace("cv=2", "")
        assert kimbal("fetch", "-e", spec).status == kimbal("run", "-e", spec).status == 0
    for escape in ("../../../../../escaped", str(tmp_path / "escaped")):
        web.files[f"bad{name}"] = pack({escape: b"x"})
        assert "outside the cache" in kimbal("fetch", f"{web.url}/bad{name}").err
    assert not list(tmp_path.rglob("escaped"))
    monkeypatch.setattr(downloads, "_MAX_UNPACKED_BYTES", 100)
    web.files[f"big{name}"] = web.files[name]
    assert "the limit" in kimbal("fetch", f"{web.url}/big{name}").err


def test_links_in_an_archive_are_not_followed(kimbal, web, tmp_path):
    web.files["a.tgz"] = make_tar({"out": str(tmp_path), "out/a.csv": CSV})
    assert kimbal("fetch", f"{web.url}/a.tgz").status == 0
    assert not (tmp_path / "a.csv").exists()


def test_names_that_windows_forbids_are_unpacked_there_and_read_alike(kimbal, web, monkeypatch):
    hosts = {"course": "a.edu:8000", "student": "b.edu"}
    pages = {
        f"webkb/{label}/texas/http:^^{host}^{n}.html": f'<a href="http://a.edu:8000/0.html">{label}</a>'.encode()
        for label, host in hosts.items()
        for n in range(3)
    }
    web.files["webkb-data.gtar.gz"] = make_tar(pages)
    graphs = []
    for platform in ("linux", "win32"):
        shutil.rmtree(web.cache, ignore_errors=True)
        monkeypatch.setattr(downloads, "sys", SimpleNamespace(platform=platform))
        assert kimbal("fetch", "webkb").status == 0
        graphs.append(kimbal("inspect", "webkb"))
    names = [path.name for path in web.cache.rglob("*.html")]
    assert len(names) == 6 and ":" not in "".join(names)
    assert graphs[0] == graphs[1] and graphs[0].status == 0


def test_named_sets(kimbal, web, tmp_path, monkeypatch):
    content = "".join(f"n{n}\t{n % 2}\t{1 - n % 2}\t{'ab'[n % 2]}\n" for n in range(20)).encode()
    cites = "".join(f"n{n} n{n + 2}\n" for n in range(18)).encode()
    web.files["transfusion.data"] = CSV
    web.files["WebKB.tgz"] = make_tar({"WebKB/texas.content": content, "WebKB/texas.cites": cites})
    spec = "data iris, blood | fit tree\ndata texas | fit wvrn | eval accuracy cv=2"
    assert "kimbal fetch" in kimbal("run", "-e", spec).err
    assert kimbal("fetch", "-e", spec).status == kimbal("run", "-e", spec, "--out", "run").status == 0
    monkeypatch.setenv("KIMBAL_CACHE", str(tmp_path / "elsewhere"))
    assert kimbal("fetch", "run/pinned.kim").status == kimbal("verify", "run").status == 0
    (tmp_path / "blood.csv").write_bytes(CSV)
    monkeypatch.setenv("KIMBAL_DATA", str(tmp_path))
    assert "nothing that has to be downloaded" in kimbal("fetch", "-e", "data blood").err
