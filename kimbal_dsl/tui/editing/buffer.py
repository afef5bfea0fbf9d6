"""A spec being written. Until it is saved, its text is kept in a draft beside the file."""

import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Self

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.files import atomic_write, write_text
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.parser import parse
from kimbal_dsl.plan.model import Plan
from kimbal_dsl.plan.overrides import apply_data_overrides

DRAFT_SUFFIX = ".draft"


def draft_path(path: Path) -> Path:
    """The path of the file that holds a spec's unsaved text."""
    return path.with_name(path.name + DRAFT_SUFFIX)


def _read_if_exists(path: Path) -> str | None:
    return SpecText.read(path).text if os.path.exists(path) else None


class Buffer:
    """An editor buffer. `saved_text` is the text as opened or last saved; `is_new` means no file yet."""

    def __init__(self, path: Path, saved_text: str, *, is_new: bool) -> None:
        self.path = path
        self.saved_text = saved_text
        self.text = saved_text
        self.is_new = is_new

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read a file, taking the text of its draft if it has one."""
        saved, draft = _read_if_exists(path), _read_if_exists(draft_path(path))
        buffer = cls(path, saved or "", is_new=saved is None)
        buffer.text = buffer.saved_text if draft is None else draft
        return buffer

    @classmethod
    def new(cls, stem: str, text: str, folder: Path = Path()) -> Self:
        """A buffer for a file that does not exist yet, under a name that is free."""
        paths = (folder / (f"{stem}.kim" if n == 1 else f"{stem}-{n}.kim") for n in count(1))
        free = next(
            path for path in paths if not (os.path.lexists(path) or os.path.lexists(draft_path(path)))
        )
        return cls(free, text, is_new=True)

    @classmethod
    def from_plan(cls, plan: Plan) -> Self:
        """Open the plan's file, or a new one if it has none or `--data` or `--target` changed the spec."""
        source = plan.source
        unchanged = apply_data_overrides(parse(source), None, None) == plan.spec
        if unchanged and os.path.isfile(source.name):
            return cls.open(Path(source.name))
        stem = Path(source.name).stem if source.name.endswith(".kim") else "untitled"
        return cls.new(stem, source.text if unchanged else f"{plan.spec}\n", source.folder)

    @property
    def unsaved(self) -> bool:
        return self.text != self.saved_text

    @property
    def spec(self) -> SpecText:
        return SpecText(self.text, str(self.path), self.path.parent)

    def would_overwrite(self, path: Path) -> bool:
        """Whether `path` holds text that was not read from it."""
        known = (None, self.text, self.saved_text) if path == self.path else (None,)
        try:
            return _read_if_exists(path) not in known
        except KimbalError:
            return True

    def save(self, path: Path) -> None:
        """Write the text to `path` atomically, keeping the file's mode, and delete the draft."""
        try:
            target = path.resolve()  # A link stays a link.
            with atomic_write(target) as partial:
                partial.write_text(self.text, encoding="utf-8", newline="\n")
                if target.exists():
                    shutil.copymode(target, partial)
        except (OSError, ValueError, RuntimeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise KimbalError(f"cannot save `{path}`: {cause}", "F2 saves it somewhere else") from None
        self._delete_draft()
        self.path, self.saved_text, self.is_new = path, self.text, False

    def discard(self) -> None:
        """Revert to the saved text, and delete the draft."""
        self.text = self.saved_text
        self._delete_draft()

    def save_draft(self) -> bool:
        """Bring the draft up to date. Returns whether the text is now safe on disk."""
        if not self.unsaved:
            self._delete_draft()
            return True
        try:
            write_text(draft_path(self.path), self.text)
        except (OSError, ValueError):
            return False
        return True

    def _delete_draft(self) -> None:
        with suppress(OSError):
            draft_path(self.path).unlink()
