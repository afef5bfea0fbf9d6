"""Data from the network. Only `download` reaches it; everything else looks in the cache."""

import hashlib
import logging
import os
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.core.user_cache import user_cache_folder
from kimbal_dsl.io.checksums import file_hash
from kimbal_dsl.io.options import DataOptions

# Limits that stop a small archive from filling the disk.
_MAX_UNPACKED_BYTES = 20 * 2**30
_MAX_UNPACKED_FILES = 1_000_000
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".gtar.gz", ".tar.bz2", ".tar.xz")
_UNPACKED_FOLDER = "unpacked"
_TIMEOUT_SECONDS = 20
_ILLEGAL_ON_WINDOWS = re.compile(r'[<>:"|?*]')


@dataclass(frozen=True)
class RemoteFile:
    """A file to download, the name that it is kept under and, for an archive, the part that is wanted."""

    url: str
    file: str
    member: str = ""

    @property
    def is_archive(self) -> bool:
        return self.file.lower().endswith(_ARCHIVE_SUFFIXES)

    @property
    def folder(self) -> Path:
        """Its own folder in the cache, named by a hash of its address."""
        return cache_folder() / hashlib.sha256(public_url(self.url).encode()).hexdigest()[:16]


_LINQS = "https://linqs-data.soe.ucsc.edu/public/lbc"
NAMED_DATASETS = {
    "blood": RemoteFile(
        "https://archive.ics.uci.edu/ml/machine-learning-databases/blood-transfusion/transfusion.data",
        "blood.csv",
    ),
    "webkb": RemoteFile(
        "https://www.cs.cmu.edu/afs/cs.cmu.edu/project/theo-20/www/data/webkb-data.gtar.gz",
        "webkb.tar.gz",
        "webkb",
    ),
    "citeseer": RemoteFile(f"{_LINQS}/citeseer.tgz", "citeseer.tgz", "citeseer.content"),
    **{
        site: RemoteFile(f"{_LINQS}/WebKB.tgz", "WebKB.tgz", f"{site}.content")
        for site in ("cornell", "texas", "washington", "wisconsin")
    },
}


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def public_url(url: str) -> str:
    """The address without a user's name and password."""
    return re.sub(r"(?<=://)[^/?#]*@", "", url, count=1)


def cache_folder() -> Path:
    """Where downloads are kept."""
    return user_cache_folder() / "downloads"


def _resolve_remote(name: str) -> RemoteFile:
    """The remote file that an address or one of NAMED_DATASETS stands for."""
    if name in NAMED_DATASETS:
        return NAMED_DATASETS[name]
    url, _, member = name.partition("#")
    try:
        last = unquote(urlsplit(url).path).rpartition("/")[2]
    except ValueError:
        raise KimbalError(f"`{public_url(name)}` is not a web address", "check its spelling") from None
    file = re.sub(r"[^\w.\- ]", "_", last)[-100:].strip(". ")
    return RemoteFile(url, file or "data", unquote(member))


def downloaded_path(name: str) -> Path:
    """The cached path of an address or a named set. Raises if it has not been downloaded."""
    remote = _resolve_remote(name)
    if not (remote.folder / remote.file).is_file():
        raise KimbalError(
            f"`{public_url(name)}` has not been downloaded",
            "download it with `kimbal fetch SPEC` or `kimbal fetch -e TEXT`; no other command downloads",
        )
    return _data_path(remote, remote.folder)


def apply_archive_hash(name: str, path: Path, options: DataOptions) -> DataOptions:
    """The options without `sha256=`, if that matches the archive that `path` came from, as publishers' do."""
    if len(options.sha256) == 1 and (is_url(name) or name in NAMED_DATASETS):
        remote = _resolve_remote(name)
        unpacked = path.is_relative_to(remote.folder / _UNPACKED_FOLDER)
        if unpacked and file_hash(remote.folder / remote.file) == options.sha256[0].lower():
            return replace(options, sha256=())
    return options


def download(name: str, hashes: tuple[str, ...] = ()) -> bool:
    """Bring it into the cache, unless a sound copy is there; say whether it was downloaded.

    With `hashes`, it must have one of them. A download that fails leaves the cache as it was.
    """
    remote = _resolve_remote(name)
    if (remote.folder / remote.file).is_file() and _matches_hash(remote, remote.folder, hashes):
        return False
    url = remote.url
    if name in NAMED_DATASETS and (mirror := os.environ.get("KIMBAL_MIRROR")):
        url = f"{mirror.rstrip('/')}/{url.rpartition('/')[2]}"
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", cache_folder()) as scratch:
        staged = Path(scratch) / "new"
        _retrieve(url, staged / remote.file)
        if remote.file.endswith(".content"):
            _retrieve(url.removesuffix("content") + "cites", (staged / remote.file).with_suffix(".cites"))
        if remote.is_archive:
            _unpack(staged / remote.file, staged / _UNPACKED_FOLDER)
        if not _matches_hash(remote, staged, hashes):
            raise KimbalError(
                f"`{public_url(url)}` sent a file that is not the one `sha256=` pins, so it was not kept",
                f'to accept it, write `sha256="{file_hash(staged / remote.file)}"`',
            )
        if remote.folder.exists():
            remote.folder.rename(Path(scratch) / "old")
        staged.rename(remote.folder)
    return True


def _matches_hash(remote: RemoteFile, folder: Path, hashes: tuple[str, ...]) -> bool:
    """Whether the download, or its chosen member, has one of the hashes. With none, any passes."""
    pinned = {text.lower() for text in hashes}
    return (
        not pinned
        or file_hash(folder / remote.file) in pinned
        or file_hash(_data_path(remote, folder)) in pinned
    )


def _data_path(remote: RemoteFile, folder: Path) -> Path:
    """The data in a download's folder: the file itself, or the archive's named or only member."""
    if not remote.is_archive:
        return folder / remote.file
    root = folder / _UNPACKED_FOLDER
    if re.fullmatch(r"\w[\w.\-]*", remote.member) and (root / remote.member).exists():
        return root / remote.member
    entries = {
        f"/{path.relative_to(root).as_posix()}": path
        for path in sorted(root.rglob("*"))
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts)
    }
    files = [name for name, path in entries.items() if path.is_file()]
    member = f"/{_local_name(remote.member).strip('/')}"
    matches = [name for name in entries if name.endswith(member)] if remote.member else files
    if member in matches or len(matches) == 1:
        return entries[member if member in matches else matches[0]]
    raise KimbalError(
        f"`{remote.file}` holds {'several' if matches else 'no'} `{remote.member}`"
        if remote.member
        else f"`{remote.file}` holds {len(files):,} files",
        f"end the address with `#` and a folder or "
        f"one of {format_names(name[1:] for name in matches or files)}",
    )


def _retrieve(url: str, path: Path) -> None:
    """Download one file with pooch, and word any failure for users."""
    import pooch
    import requests

    pooch.get_logger().setLevel(logging.ERROR)
    fix = "check the address and the connection, or download the file yourself and name its path"
    try:
        pooch.retrieve(
            url, None, path.name, path.parent, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        )
    except (requests.RequestException, ValueError) as error:
        causes = {
            requests.exceptions.SSLError: "its certificate cannot be trusted",
            requests.Timeout: f"the server was silent for {_TIMEOUT_SECONDS} seconds",
            requests.exceptions.ChunkedEncodingError: "the connection broke before the end",
            requests.ConnectionError: "the server cannot be reached",
            requests.TooManyRedirects: "the server redirects without end",
        }
        cause = next(
            (text for kind, text in causes.items() if isinstance(error, kind)), "it is not an address"
        )
        if isinstance(error, requests.HTTPError) and error.response is not None:
            cause = f"the server answered {error.response.status_code} {error.response.reason}"
        raise KimbalError(f"cannot download `{public_url(url)}`: {cause}", fix) from None


def _local_name(member: str) -> str:
    """An archive member's name as this system can store it. WebKB's pages have `:` in theirs."""
    return _ILLEGAL_ON_WINDOWS.sub("_", member) if sys.platform == "win32" else member


# Why not pooch's `Untar` and `Unzip`: they have no limit on size, and on Python 3.11 `Untar` follows links
# and `..` out of the folder.
def _unpack(archive: Path, folder: Path) -> None:
    """Extract an archive's plain files, within the limits, and never outside `folder`."""
    fix = "download and unpack it yourself, and name the file's path"
    size = count = 0

    def destination(name: str, length: int) -> Path:
        """Count a member against the limits, and give its path, with the folders made."""
        nonlocal size, count
        size, count = size + length, count + 1
        if size > _MAX_UNPACKED_BYTES or count > _MAX_UNPACKED_FILES:
            limit = f"{_MAX_UNPACKED_BYTES >> 30} GiB or {_MAX_UNPACKED_FILES:,} files"
            raise KimbalError(f"`{archive.name}` unpacks to more than {limit}, the limit", fix)
        if not (path := (folder / _local_name(name)).resolve()).is_relative_to(folder.resolve()):
            raise KimbalError(f"`{archive.name}` would write `{name}`, outside the cache", "do not trust it")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                for entry in (entry for entry in zipped.infolist() if not entry.is_dir()):
                    with destination(entry.filename, entry.file_size).open("wb") as file:
                        shutil.copyfileobj(zipped.open(entry), file)
        else:
            with tarfile.open(archive) as tar:
                for member in tar:
                    if member.isfile() and (content := tar.extractfile(member)):
                        with destination(member.name, member.size).open("wb") as file:
                            shutil.copyfileobj(content, file)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise KimbalError(f"`{archive.name}` is damaged, locked or not an archive", fix) from None
