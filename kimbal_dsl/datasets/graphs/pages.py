"""Reads a folder of saved web pages. Links are only compared with the pages' addresses, never followed."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urljoin, urlsplit

import numpy as np
import pyarrow as pa
from selectolax.lexbor import LexborHTMLParser

from kimbal_dsl.core.errors import KimbalError, suggest
from kimbal_dsl.core.text import pluralize, printable
from kimbal_dsl.datasets.graphs.raw_graph import RawGraph, RawLinks
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.io.text import decoding
from kimbal_dsl.parsing.spelling import tidy

# WebKB names a file by its address, with `^` for `/`.
_URL_NAME = re.compile(r"([a-z]+)[_:]\^\^(.+)")
_PAGE_NAME = re.compile(r".*\.[sx]?html?", re.IGNORECASE)
_SERVED_NAME = re.compile(r"[^.]*|.*\.(php\d?|aspx?|jsp|cfm|cgi|[sx]?html?)(\?.*)?", re.IGNORECASE)
_HTML_TAG = re.compile(rb"<(!doctype html|html|head|meta|title|body|div|h[1-6]|p|a|br)[\s/>]", re.IGNORECASE)
# Where a browser saves a page's images and scripts; the name is in the browser's language.
_ASSET_FOLDER = re.compile(
    r"(.+)[-_.](files?|filer|fichiers|dateien|archivos|arquivos|bestanden|pliki)", re.IGNORECASE
)
_HTTP_HEADERS = re.compile(
    rb"\A(?=HTTP/\d|(Date|Server|MIME-Version|Content-\w+):)([^<\r\n].*+\n)*+", re.IGNORECASE
)
_SAVED_FROM = re.compile(rb"<!-- saved from url=\(\d+\)(https?://\S+) -->")
_INDEX_PAGE = re.compile(r"/index\.([sx]?html?|php|aspx?|jsp)$")
_UNLABELLED_FOLDERS = ("unlabelled", "unlabeled")
_MAX_PAGE_BYTES = 1 << 24


@dataclass(frozen=True)
class _Page:
    """`addresses` are those that it answers to, and from which its relative links are tried in turn.

    Links from the root try its `home` first, which is its address within its site's folder.
    """

    file: Path
    name: str
    label: str
    site: str
    addresses: tuple[str, ...]
    home: tuple[str, ...] = ()


def read_pages(folder: Path, options: DataOptions) -> RawGraph:
    """A node for each page, labelled by its class folder, and a link for each hyperlink between pages."""
    pages, skipped = _find_pages(folder)
    pages = _select_site(pages, options.site, folder)
    if len({page.label for page in pages} - {""}) < 2:
        where = f"the site `{options.site}` of `{folder.name}`" if options.site else f"`{folder.name}`"
        raise KimbalError(
            f"pages need two or more class folders, and {where} has fewer",
            "put the pages whose class you know in a folder for each class, such as `course/intro.html`",
        )
    page_by_url: dict[str, int] = {}
    for index, page in enumerate(pages):
        for address in (*page.addresses, *page.home):
            page_by_url.setdefault(_normalize_url(address), index)
    texts, links, n_external = [], [], 0
    for index, page in enumerate(pages):
        text, base, references = _parse_page(page.file, options.encoding)
        texts.append(text)
        for reference in references:
            if (target := _resolve_link(page, base, reference, page_by_url)) is None:
                n_external += 1
            elif target != index:
                links.append((index, target))
    ids = [page.name for page in pages]
    if len(set(ids)) < len(ids):  # One address was saved twice.
        ids = [printable(page.file.relative_to(folder).as_posix()) for page in pages]
    cells = {"site": [page.site for page in pages], "text": texts, "class": [page.label for page in pages]}
    columns = {name: pa.chunked_array([column], pa.large_string()) for name, column in cells.items()}
    notes = (
        [f"Skipped {pluralize(n_external, 'link')} to pages that are not in the data."] if n_external else []
    )
    if skipped:
        others = pluralize(
            len(skipped), "file or folder that is no page", "files or folders that are no pages"
        )
        example = printable(skipped[0].relative_to(folder).as_posix())
        notes.append(f"Skipped {others}, such as `{example}`. To read a file, end its name in `.html`.")
    if undecoded := [page.name for page, text in zip(pages, texts, strict=True) if "\ufffd" in text]:
        notes.append(
            f"Bytes that did not decode broke words in {pluralize(len(undecoded), 'page')}, such as "
            f'`{undecoded[0]}`. Name the pages\' encoding, as in `encoding="cp1252"`, or save them as UTF-8.'
        )
    if n_truncated := sum(page.file.stat().st_size > _MAX_PAGE_BYTES for page in pages):
        notes.append(f"Read only the first {_MAX_PAGE_BYTES >> 20} MB of {pluralize(n_truncated, 'page')}.")
    return RawGraph(
        RawTable(f"`{folder.name}`", columns, len(pages), "class"),
        ids,
        RawLinks(*np.array(links, np.int32).reshape(-1, 2).T),
        {"site": "the page's site"},
        text=("text",),
        notes=tuple(notes),
    )


def _find_pages(folder: Path) -> tuple[list[_Page], list[Path]]:
    """The pages, and what else is there. Pages at the top, or in `unlabelled`, have no class."""
    found, skipped = list[Path](), list[Path]()
    for parent, children, names in os.walk(folder):
        stems = set()
        for file in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if _is_page(file):
                found.append(file)
                stems.add(file.stem)
            else:
                skipped.append(file)
        # Inside a class, a page's assets may have been left behind when it was moved.
        among_pages = bool(stems) and Path(parent) != folder
        assets = {
            match[0]
            for match in map(_ASSET_FOLDER.fullmatch, children)
            if match and (among_pages or match[1] in stems)
        }
        skipped += [Path(parent, name) for name in sorted(assets)]
        children[:] = sorted(
            name for name in set(children) - assets if not name.startswith((".", "__MACOSX"))
        )
    if not found:
        raise KimbalError(
            f"`{folder}` is a folder with no HTML pages",
            "name a file in it, or put pages in a folder for each class, such as `course/intro.html`",
        )
    top = os.path.commonpath([file.parent for file in found])
    return [_locate_page(file, tuple(map(printable, file.relative_to(top).parts))) for file in found], skipped


def _is_page(file: Path) -> bool:
    """Whether a file is HTML: by its name or, with a server's ending or none, by its first tags."""
    if not file.is_file():
        return False
    if _URL_NAME.match(file.name) or _PAGE_NAME.fullmatch(file.name):
        return True
    if not _SERVED_NAME.fullmatch(file.name):
        return False
    with file.open("rb") as stream:
        return bool(_HTML_TAG.search(stream.read(4096)))


def _locate_page(file: Path, parts: tuple[str, ...]) -> _Page:
    """A page's class, site and addresses, from the `parts` of its path within the data."""
    label = parts[0] if parts[1:] and parts[0].lower() not in _UNLABELLED_FOLDERS else ""
    site = parts[1] if parts[2:] else ""
    if url := _URL_NAME.match(parts[-1]):
        host, slash, path = url[2].replace("^", "/").partition("/")
        address = f"{url[1]}://{re.sub(r'_(?=[0-9]+$)', ':', host)}{slash}{path}"
        return _Page(file, address, label, site, (address,))
    # Pages that were sorted into class folders still link to each other as they did before.
    paths = ("/".join(parts), "/".join(parts[1:] or parts))
    addresses = tuple(
        f"file://{root}/{quote(path)}" for root, path in zip(("saved", "unsorted"), paths, strict=True)
    )
    # A browser says where it saved a page from, and makes its links absolute.
    with file.open("rb") as stream:
        origins = [quote(found, ":/?=&%") for found in _SAVED_FROM.findall(stream.read(1024))[:1]]
    home = (f"file://{quote(site)}/{quote('/'.join(parts[2:]))}",) if site else ()
    return _Page(file, paths[0], label, site, (*origins, *addresses), home)


def _select_site(pages: list[_Page], site: str | None, folder: Path) -> list[_Page]:
    sites = sorted({page.site for page in pages} - {""})
    if site is None:
        return pages
    if site not in sites:
        fix = suggest(site, sites) if sites else "remove `site=`, or lay pages out as CLASS/SITE/PAGE"
        raise KimbalError(f"`{folder.name}` has no site `{site}`", fix)
    return [page for page in pages if page.site == site]


def _parse_page(file: Path, encoding: str | None) -> tuple[str, str, list[str]]:
    """A page's text, its `<base>` and where its links point."""
    with file.open("rb") as stream:
        body = _HTTP_HEADERS.sub(b"", stream.read(_MAX_PAGE_BYTES))
    with decoding(file, encoding):
        tree = LexborHTMLParser(body.decode(encoding) if encoding else body, encoding=True)
    tree.strip_tags(["script", "style"])
    base = tree.css_first("base[href]")
    tags = tree.css("a[href], area[href], frame[src], iframe[src]")
    references = [(tag.attributes.get("href") or tag.attributes.get("src") or "").strip() for tag in tags]
    text = tree.root.text(separator=" ") if tree.root else ""
    return text, (base.attributes.get("href") or "") if base else "", references


def _resolve_link(page: _Page, base: str, reference: str, page_by_url: dict[str, int]) -> int | None:
    """The position of the page that a hyperlink points to; None if it is not in the data."""
    from_root = reference.startswith("/") or base.startswith("/")
    for address in (*page.home, *page.addresses) if from_root else page.addresses:
        with suppress(ValueError):
            if (
                key := _normalize_url(urljoin(urljoin(address, base), reference.replace("\\", "/")))
            ) in page_by_url:
                return page_by_url[key]
    return None


def _normalize_url(address: str) -> str:
    """One spelling for the addresses that a server takes as the same."""
    try:
        parts = urlsplit(address)
    except ValueError:
        return address
    host = re.sub(":(80|443)$", "", parts.netloc.lower())
    query = f"?{parts.query}" if parts.query and parts.scheme != "file" else ""
    return host + _INDEX_PAGE.sub("", tidy(unquote(parts.path))).rstrip("/") + query
