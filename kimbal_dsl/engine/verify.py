"""Reruns a pinned spec, and says whether the data, a version or a figure differs."""

import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import counted
from kimbal_dsl.engine.events import Listener
from kimbal_dsl.engine.executors.scheduler import Workers
from kimbal_dsl.engine.run import run_study
from kimbal_dsl.engine.software import installed_versions
from kimbal_dsl.language.diagnostics import Diagnostic, SpecError, SpecText
from kimbal_dsl.plan.model import Expectation
from kimbal_dsl.plan.study import IN_MEMORY, Reader, Study, prepare
from kimbal_dsl.reproduce.pinned_files import located
from kimbal_dsl.reproduce.pinning import fit_text, software_of
from kimbal_dsl.store.record import RunRecord

_MOST_LISTED = 20


@dataclass(frozen=True)
class Verification:
    """True if all `checked` figures are reproduced. `figures` and `versions` describe those that differ."""

    checked: int
    figures: tuple[str, ...]
    versions: tuple[str, ...]
    notes: tuple[str, ...]

    def __bool__(self) -> bool:
        return not self.figures

    def __str__(self) -> str:
        if self:
            lines = [f"Verified: {counted(self.checked, 'figure')} reproduced."]
            lines += ["A version differs, and changes no figure:"] * bool(self.versions)
            return "\n".join([*lines, *(f"  {line}" for line in self.versions), *self.notes])
        differ = counted(len(self.figures), "figure differs", "figures differ")
        lines = [
            f"Not verified: {differ}, of {self.checked:,}.",
            *(f"  {f}" for f in self.figures[:_MOST_LISTED]),
        ]
        lines += [f"  and {len(self.figures) - _MOST_LISTED:,} more"] * (len(self.figures) > _MOST_LISTED)
        if self.versions:
            lines += ["A version differs, which may be the cause:", *(f"  {line}" for line in self.versions)]
        elif not self.notes:
            lines.append("Its inputs and software are as pinned, so the spec may have been edited.")
        return "\n".join([*lines, *self.notes])


def verify(
    source: SpecText,
    data: Path | Reader | None = None,
    *,
    within: float = 0.0,
    out: Path | None = None,
    listener: Listener = lambda event: None,
    workers: Workers | None = None,
) -> Verification:
    """Data that differs, or cannot be found, is a KimbalError before any work starts.

    `data` is a place to look for the files, or reads what came from memory. `within` widens each `==`.
    """
    if out is not None and out.resolve() == source.folder.resolve() and (out / "folds.sqlite").exists():
        raise KimbalError(f"`{out}` holds the very results that are to be checked", "name another `--out`")
    if isinstance(data, Path) and not data.exists():
        raise KimbalError(f"there is no file or folder `{data}`", "check the path")
    keys, fits = _header(source, "data"), _header(source, "fit")
    if keys and not callable(data):
        raise KimbalError(
            "this spec ran on data that was held in memory", "pass it again: `kim.verify(path, data=graph)`"
        )
    text = located(source, data if isinstance(data, Path) else None)
    try:
        study = _widened(prepare(text, data if callable(data) else None), within)
    except SpecError as error:
        raise SpecError(error.source, [*_missing_plugins(source), *error.diagnostics]) from None
    if not fits and not any(experiment.expectations for experiment in study.plan.experiments):
        raise KimbalError(
            f"`{source.name}` pins no figure",
            "give the `pinned.kim` in the folder of a run that has finished",
        )
    with tempfile.TemporaryDirectory(prefix="kimbal-") as scratch:
        record = run_study(study, out or Path(scratch), listener, workers)
    if record.status == "cancelled":
        raise KeyboardInterrupt
    if keys and keys.keys() != {dataset.key for dataset in record.datasets}:
        raise KimbalError("the data differs from that which the spec was pinned on", "pass the same data")
    return _judged(source, study, record, fits)


def _header(source: SpecText, kind: str) -> dict[str, str]:
    """The comment lines `# KIND NAME VALUE` that pinning wrote."""
    name = {"version": r"\S+", "data": "[0-9a-f]{16}", "fit": "[0-9]{1,9}"}[kind]
    return dict(re.findall(rf"^\s*# {kind} ({name})(?: +(.*?))? *$", source.text, re.MULTILINE))


def _missing_plugins(source: SpecText) -> list[Diagnostic]:
    """A fault for each plugin that the spec was pinned with, and that adds no method here."""
    installed, faults = installed_versions(), []
    for package, pinned in _header(source, "version").items():
        version, _, source_digest = pinned.partition(" ")
        if source_digest and package not in installed:  # Only a plugin's line has a digest too.
            cause = f"the spec was pinned with the plugin `{package}` {version}, which is not loaded here"
            faults.append(Diagnostic(None, cause, f"install version {version} of the package `{package}`"))
    return faults


def _widened(study: Study, within: float) -> Study:
    if not within:
        return study

    def wider(e: Expectation) -> Expectation:
        return replace(e, within=max(e.within or 0, within)) if e.comparison.operator == "==" else e

    experiments = tuple(
        replace(x, expectations=tuple(map(wider, x.expectations))) for x in study.plan.experiments
    )
    return replace(study, plan=replace(study.plan, experiments=experiments))


def _judged(source: SpecText, study: Study, record: RunRecord, fits: dict[str, str]) -> Verification:
    def difference(at: int, pinned: str, found: str) -> str:
        result = record.results[at]
        outcome = f"it failed: {result.error}" if result.status == "failed" else f"found {found}"
        return f"result {at + 1} ({result.data}: {result.label}): pinned {pinned}, {outcome}"

    figures = [
        difference(e.result, e.text, "no value" if e.found is None else f"{e.found:.6f}")
        for e in record.expectations
        if not e.holds
    ]
    fitted = {
        int(number) - 1: text for number, text in fits.items() if 0 < int(number) <= len(record.results)
    }
    figures += [
        difference(at, text, found)
        for at, text in fitted.items()
        if (found := fit_text(record.results[at])) != text
    ]
    pinned, here = _header(source, "version"), software_of(record)
    versions = [
        f"{name}: pinned {version}, here {here.get(name, 'none')}"
        for name, version in pinned.items()
        if here.get(name) != version
    ]
    unhashed = {
        t.source.label
        for t in study.trials
        if t.source.call.name is not IN_MEMORY and not t.source.options.sha256
    }
    notes = [f"`{label}` has no `sha256=`, so its contents were not checked." for label in sorted(unhashed)]
    notes += ["The spec does not say which software it ran on."] * (not pinned)
    if unpinned := len(record.results) - len({*fitted, *(e.result for e in record.expectations)}):
        notes.append(f"No figure is pinned for {counted(unpinned, 'result')} of {len(record.results):,}.")
    return Verification(len(record.expectations) + len(fitted), tuple(figures), tuple(versions), tuple(notes))
