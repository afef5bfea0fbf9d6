"""A spec being written. Until it is saved, its text is kept in a draft beside the file."""

import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Self

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.files import replacing, write_text
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.parser import parse
from kimbal_dsl.plan.model import Plan
from kimbal_dsl.plan.overrides import with_data

DRAFT = ".draft"


def draft_of(path: Path) -> Path:
    return path.with_name(path.name + DRAFT)


def _text_in(path: Path) -> str | None:
    return SpecText.read(path).text if os.path.exists(path) else None


class Buffer:
    """`base` is the text that it started from or last saved, which leaving would not lose."""

    def __init__(self, path: Path, base: str, *, is_new: bool) -> None:
        self.path, self.base, self.text, self.is_new = path, base, base, is_new

    @classmethod
    def open(cls, path: Path) -> Self:
        """The file, with the text of its draft if it has one."""
        saved, draft = _text_in(path), _text_in(draft_of(path))
        buffer = cls(path, saved or "", is_new=saved is None)
        buffer.text = buffer.base if draft is None else draft
        return buffer

    @classmethod
    def fresh(cls, stem: str, text: str, folder: Path = Path()) -> Self:
        """Text for a file that does not exist yet, under a name that is free."""
        paths = (folder / (f"{stem}.kim" if n == 1 else f"{stem}-{n}.kim") for n in count(1))
        free = next(path for path in paths if not (os.path.lexists(path) or os.path.lexists(draft_of(path))))
        return cls(free, text, is_new=True)

    @classmethod
    def of_plan(cls, plan: Plan) -> Self:
        """The plan's own file, unless it had none or `--data` or `--target` made it another spec."""
        source = plan.source
        as_written = with_data(parse(source), None, None) == plan.spec
        if as_written and os.path.isfile(source.name):
            return cls.open(Path(source.name))
        stem = Path(source.name).stem if source.name.endswith(".kim") else "untitled"
        return cls.fresh(stem, source.text if as_written else f"{plan.spec}\n", source.folder)

    @property
    def unsaved(self) -> bool:
        return self.text != self.base

    @property
    def spec(self) -> SpecText:
        return SpecText(self.text, str(self.path), self.path.parent)

    def would_overwrite(self, path: Path) -> bool:
        """Whether `path` holds text that was not read from it."""
        known = (None, self.text, self.base) if path == self.path else (None,)
        try:
            return _text_in(path) not in known
        except KimbalError:
            return True

    def save(self, path: Path) -> None:
        try:
            target = path.resolve()  # A link stays a link.
            with replacing(target) as partial:
                partial.write_text(self.text, encoding="utf-8", newline="\n")
                if target.exists():
                    shutil.copymode(target, partial)
        except (OSError, ValueError, RuntimeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise KimbalError(f"cannot save `{path}`: {cause}", "F2 saves it somewhere else") from None
        self._drop_draft()
        self.path, self.base, self.is_new = path, self.text, False

    def discard(self) -> None:
        self.text = self.base
        self._drop_draft()

    def keep_draft(self) -> bool:
        """Bring the draft up to date, and say whether the text is now safe on disk."""
        if not self.unsaved:
            self._drop_draft()
            return True
        try:
            write_text(draft_of(self.path), self.text)
        except (OSError, ValueError):
            return False
        return True

    def _drop_draft(self) -> None:
        with suppress(OSError):
            draft_of(self.path).unlink()
