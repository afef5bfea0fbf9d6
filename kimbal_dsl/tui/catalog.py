"""What the start screen lists: the specs and data in this folder, the bundled examples and past runs."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.loading import load
from kimbal_dsl.datasets.target_guess import load_or_guess
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.language.syntax_tree import Word
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.layout import RunLayout
from kimbal_dsl.store.writer import DEFAULT_HOME
from kimbal_dsl.tui.editing.buffer import DRAFT_SUFFIX, Buffer, draft_path
from kimbal_dsl.views.spec_checker import list_sources
from kimbal_dsl.views.starter import starter_spec

EXAMPLES = Path(__file__).with_name("examples")
# A status takes reading the run's record, so only this many of the newest runs show one.
_MAX_STATUSES_READ = 200


@dataclass(frozen=True)
class CatalogEntry:
    """An item on the start screen. `state` is a run's status, or `draft` for a spec with unsaved text."""

    kind: Literal["spec", "data", "example", "run"]
    path: Path
    name: str
    state: str = ""

    def open_buffer(self) -> Buffer:
        """Open the entry's spec for editing. Anything but a spec becomes a new file in this folder."""
        if self.kind == "data":
            return Buffer.new(self.name.partition(".")[0] or "untitled", _starter_text(self.name))
        if self.kind == "spec":
            return Buffer.open(self.path)
        if self.kind == "run":
            return Buffer.new("untitled", RunFolder(self.path).spec)
        return Buffer.new(self.name, self.path.read_text(encoding="utf-8"))


def _starter_text(name: str) -> str:
    """The spec that `kimbal new` writes for a data file or, if that needs options, a bare one to mend."""
    word, options = Word(name, quoted=True), DataOptions()
    try:
        dataset, guesses = load_or_guess(
            lambda read_options: load(name, read_options, Path(), quoted=True), options
        )
        return starter_spec(word, options, dataset, guesses)
    except KimbalError:
        return f"data {word}\n| mine scorecard\n| decide balanced\n| eval gmean, auc\n"


def _list_folder(folder: Path) -> list[Path]:
    """A folder's sorted contents; empty if it cannot be read."""
    with suppress(OSError):
        return sorted(folder.iterdir())
    return []


def _read_status(path: Path) -> str:
    """A past run's status. An unreadable run counts as failed, and an unfinished one as cancelled."""
    try:
        status = RunFolder(path).record.status
    except KimbalError:
        return "failed"
    return status if status in ("done", "failed") else "cancelled"


def list_entries() -> list[CatalogEntry]:
    """List the specs, the data files, the examples, and the runs from newest to oldest."""
    here = _list_folder(Path())
    files = (
        Path(str(path).removesuffix(DRAFT_SUFFIX))
        for path in [*here, *_list_folder(Path("specs"))]
        if os.path.isfile(path)
    )
    specs = dict.fromkeys(path for path in files if path.suffix == ".kim")
    data = (word.text for word in list_sources(Path()) if word.quoted)
    runs = [
        path for path in [*here, *_list_folder(DEFAULT_HOME)] if os.path.isfile(RunLayout(path).record_file)
    ]
    runs.sort(key=lambda path: RunLayout(path).record_file.stat().st_mtime, reverse=True)
    return [
        *(
            CatalogEntry("spec", path, str(path), "draft" if os.path.exists(draft_path(path)) else "")
            for path in specs
        ),
        *(CatalogEntry("data", Path(name), name) for name in data if not name.lower().endswith(".txt")),
        *(
            CatalogEntry("example", path, path.stem.partition("-")[2])
            for path in sorted(EXAMPLES.glob("*.kim"))
        ),
        *(
            CatalogEntry("run", path, path.name, _read_status(path) if index < _MAX_STATUSES_READ else "")
            for index, path in enumerate(runs)
        ),
    ]
