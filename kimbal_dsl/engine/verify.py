"""Reruns a pinned spec, and says whether the data, a version or a figure differs."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.engine.events import Listener
from kimbal_dsl.engine.executors.scheduler import ExecutorOptions
from kimbal_dsl.engine.run import run_study
from kimbal_dsl.engine.software import installed_versions
from kimbal_dsl.language.arguments import no_method_reason
from kimbal_dsl.language.diagnostics import Diagnostic, SpecError, SpecText
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plan.model import Expectation
from kimbal_dsl.plan.study import IN_MEMORY, Reader, Study, prepare_study
from kimbal_dsl.reproduce.pinned_files import resolve_pinned_files
from kimbal_dsl.reproduce.pinning import fit_text, software_of
from kimbal_dsl.store.layout import RunLayout
from kimbal_dsl.store.record import RunRecord

_MAX_LISTED = 20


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
            lines = [f"Verified: {pluralize(self.checked, 'figure')} reproduced."]
            if self.versions:
                lines.append("A version differs, and changes no figure:")
            return "\n".join([*lines, *(f"  {line}" for line in self.versions), *self.notes])
        count_text = pluralize(len(self.figures), "figure differs", "figures differ")
        lines = [
            f"Not verified: {count_text}, of {self.checked:,}.",
            *(f"  {f}" for f in self.figures[:_MAX_LISTED]),
        ]
        if len(self.figures) > _MAX_LISTED:
            lines.append(f"  and {len(self.figures) - _MAX_LISTED:,} more")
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
    workers: ExecutorOptions | None = None,
) -> Verification:
    """Rerun a pinned spec and compare its figures with those that it pins.

    Data that differs, or cannot be found, is a KimbalError before any work starts.

    `data` is a place to look for the files, or reads what came from memory. `within` widens each `==`.
    """
    if out is not None and out.resolve() == source.folder.resolve() and RunLayout(out).folds_file.exists():
        raise KimbalError(f"`{out}` holds the very results that are to be checked", "name another `--out`")
    if isinstance(data, Path) and not data.exists():
        raise KimbalError(f"there is no file or folder `{data}`", "check the path")
    keys, pinned_fits = _read_header(source, "data"), _read_header(source, "fit")
    if keys and not callable(data):
        raise KimbalError(
            "this spec ran on data that was held in memory", "pass it again: `kim.verify(path, data=graph)`"
        )
    text = resolve_pinned_files(source, data if isinstance(data, Path) else None)
    try:
        study = _with_tolerance(prepare_study(text, data if callable(data) else None), within)
    except SpecError as error:
        raise SpecError(error.source, _with_missing_plugins(source, error.diagnostics)) from None
    if not pinned_fits and not any(experiment.expectations for experiment in study.plan.experiments):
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
    return _compare_with_pinned(source, study, record, pinned_fits)


def _read_header(source: SpecText, kind: str) -> dict[str, str]:
    """Parse the pinned spec's comment lines `# KIND NAME VALUE` of one kind, as {name: value}."""
    name = {"version": r"\S+", "data": "[0-9a-f]{16}", "fit": "[0-9]{1,9}"}[kind]
    return dict(re.findall(rf"^\s*# {kind} ({name})(?: +(.*?))? *$", source.text, re.MULTILINE))


def _with_missing_plugins(source: SpecText, found: Sequence[Diagnostic]) -> list[Diagnostic]:
    """A fault for each plugin or registered estimator that the spec was pinned with and is not here.

    Then those `found` in the spec, less any that only say that such an estimator is unknown.
    """
    installed, faults = installed_versions(), []
    for package, pinned in _read_header(source, "version").items():
        version, _, source_digest = pinned.partition(" ")
        verb, _, name = package.partition(".")
        if verb in ("fit", "resample") and source_digest:
            if name not in registry()[verb]:
                call = f'kim.register("{name}", {pinned.rpartition(" ")[0]})'
                cause = f"the spec was pinned with `{verb} {name}`, an estimator that is not registered here"
                faults.append(Diagnostic(None, cause, f"in Python, call `{call}`, then `kim.verify`"))
                found = [fault for fault in found if fault.reason != no_method_reason(verb, name)]
        elif source_digest and package not in installed:  # Only a plugin's line has a digest too.
            cause = f"the spec was pinned with the plugin `{package}` {version}, which is not loaded here"
            faults.append(Diagnostic(None, cause, f"install version {version} of the package `{package}`"))
    return [*faults, *found]


def _with_tolerance(study: Study, within: float) -> Study:
    """The study with a tolerance of at least `within` on each `==` expectation."""
    if not within:
        return study

    def widen(expectation: Expectation) -> Expectation:
        return (
            replace(expectation, within=max(expectation.within or 0, within))
            if expectation.comparison.operator == "=="
            else expectation
        )

    experiments = tuple(
        replace(experiment, expectations=tuple(map(widen, experiment.expectations)))
        for experiment in study.plan.experiments
    )
    return replace(study, plan=replace(study.plan, experiments=experiments))


def _compare_with_pinned(
    source: SpecText, study: Study, record: RunRecord, pinned_fits: dict[str, str]
) -> Verification:
    """List the figures and versions in which the rerun differs from the pinned spec."""

    def describe_difference(index: int, pinned: str, found: str) -> str:
        result = record.results[index]
        outcome = f"it failed: {result.error}" if result.status == "failed" else f"found {found}"
        return f"result {index + 1} ({result.data}: {result.label}): pinned {pinned}, {outcome}"

    figures = [
        describe_difference(
            expectation.result,
            expectation.text,
            "no value" if expectation.found is None else f"{expectation.found:.6f}",
        )
        for expectation in record.expectations
        if not expectation.holds
    ]
    fitted = {
        int(number) - 1: text
        for number, text in pinned_fits.items()
        if 0 < int(number) <= len(record.results)
    }
    figures += [
        describe_difference(index, text, found)
        for index, text in fitted.items()
        if (found := fit_text(record.results[index])) != text
    ]
    pinned, current = _read_header(source, "version"), software_of(record)
    versions = [
        f"{name}: pinned {version}, here {current.get(name, 'none')}"
        for name, version in pinned.items()
        if current.get(name) != version
    ]
    unhashed = {
        trial.source.label
        for trial in study.trials
        if trial.source.call.name is not IN_MEMORY and not trial.source.options.sha256
    }
    notes = [f"`{label}` has no `sha256=`, so its contents were not checked." for label in sorted(unhashed)]
    if not pinned:
        notes.append("The spec does not say which software it ran on.")
    if unpinned := len(record.results) - len(
        {*fitted, *(expectation.result for expectation in record.expectations)}
    ):
        notes.append(f"No figure is pinned for {pluralize(unpinned, 'result')} of {len(record.results):,}.")
    return Verification(len(record.expectations) + len(fitted), tuple(figures), tuple(versions), tuple(notes))
