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
from kimbal_dsl.language.tree import Word
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.layout import Layout
from kimbal_dsl.store.writer import DEFAULT_HOME
from kimbal_dsl.tui.editing.buffer import DRAFT, Buffer, draft_of
from kimbal_dsl.tui.editing.checker import sources_near
from kimbal_dsl.views.starter import starter_spec

EXAMPLES = Path(__file__).with_name("examples")
_STATUSES_READ = 200


@dataclass(frozen=True)
class Entry:
    """`state` is a run's status, or `draft` for a spec with unsaved text."""

    kind: Literal["spec", "data", "example", "run"]
    path: Path
    name: str
    state: str = ""

    def buffer(self) -> Buffer:
        """Anything but a spec opens as a new file in this folder."""
        if self.kind == "data":
            return Buffer.fresh(self.name.partition(".")[0] or "untitled", _starter(self.name))
        if self.kind == "spec":
            return Buffer.open(self.path)
        if self.kind == "run":
            return Buffer.fresh("untitled", RunFolder(self.path).spec)
        return Buffer.fresh(self.name, self.path.read_text(encoding="utf-8"))


def _starter(name: str) -> str:
    """What `kimbal new` writes or, if the file needs options, a spec on which the editor says which."""
    word, options = Word(name, quoted=True), DataOptions()
    try:
        dataset, guesses = load_or_guess(lambda given: load(name, given, Path(), quoted=True), options)
        return starter_spec(word, options, dataset, guesses)
    except KimbalError:
        return f"data {word}\n| mine boost\n| eval gmean, auc\n"


def _listing(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.iterdir())
    return []


def _status(path: Path) -> str:
    try:
        status = RunFolder(path).record.status
    except KimbalError:
        return "failed"
    return status if status in ("done", "failed") else "cancelled"


def entries() -> list[Entry]:
    here = _listing(Path())
    files = (Path(str(p).removesuffix(DRAFT)) for p in [*here, *_listing(Path("specs"))] if os.path.isfile(p))
    specs = dict.fromkeys(path for path in files if path.suffix == ".kim")
    data = (word.text for word in sources_near(Path()) if word.quoted)
    runs = [path for path in [*here, *_listing(DEFAULT_HOME)] if os.path.isfile(Layout(path).record_file)]
    runs.sort(key=lambda path: Layout(path).record_file.stat().st_mtime, reverse=True)
    return [
        *(Entry("spec", path, str(path), "draft" * os.path.exists(draft_of(path))) for path in specs),
        *(Entry("data", Path(name), name) for name in data if not name.lower().endswith(".txt")),
        *(Entry("example", path, path.stem.partition("-")[2]) for path in sorted(EXAMPLES.glob("*.kim"))),
        *(Entry("run", p, p.name, _status(p) if at < _STATUSES_READ else "") for at, p in enumerate(runs)),
    ]
