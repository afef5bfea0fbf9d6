"""Writes `pinned.kim`: the spec with its defaults, its data's hashes, the versions and the figures."""

import platform
from collections.abc import Iterator
from dataclasses import asdict, replace

from kimbal_dsl.core.files import write_text
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.language.diagnostics import MAX_SPEC_CHARACTERS, DiagnosticCollector, SpecText
from kimbal_dsl.language.formatter import format_ast
from kimbal_dsl.language.parser import parse
from kimbal_dsl.language.syntax_tree import (
    Argument,
    Call,
    Comparison,
    Number,
    SpecNode,
    Stage,
    Statement,
    Word,
)
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.plan.build import build_plan
from kimbal_dsl.plan.model import Experiment
from kimbal_dsl.plan.overrides import PINNED_FORMAT, PINNED_MARK
from kimbal_dsl.plan.study import Study
from kimbal_dsl.reproduce.explicit import explicit_statements, with_defaults
from kimbal_dsl.reproduce.pinned_files import PinnedFiles
from kimbal_dsl.store.layout import RunLayout
from kimbal_dsl.store.record import Result, RunRecord

# Sums differ in their last bits between processors; a prediction that changes moves a figure by far more.
_TOLERANCE = Argument(Word("within"), Number.read("1e-6"))


def software_of(record: RunRecord) -> dict[str, str]:
    """The versions that a run used, with this machine's processor and system."""
    return record.versions | {"processor": platform.machine(), "system": platform.system()}


def fit_text(result: Result) -> str:
    """The value of a `# fit` line: the figures of a result without `eval`, which `expect` cannot state.

    `verify` compares this text with that of specs pinned earlier, which do not count a tree's leaves.
    """
    if result.final is None:
        return "none"
    rules = "" if result.final.rules is None or result.is_tree else f", {result.final.rules} rules"
    return f"seed {EvaluationOptions().seed}, {sum(result.final.after.values())} rows{rules}"


class PinnedSpec:
    """Writer of `pinned.kim`. Files are hashed when the run starts, as they may change while it goes on."""

    def __init__(self, study: Study, record: RunRecord, layout: RunLayout, frame: RawTable | None) -> None:
        self._layout, self._experiments = layout, study.plan.experiments
        files = PinnedFiles(study, record, layout, frame)
        self._unsaved = files.unsaved
        experiments = iter(enumerate(self._experiments))
        self._statements = [
            statement if statement.name else _pin_statement(statement, *next(experiments), files, study)
            for statement in map(files.with_models, explicit_statements(study.plan))
        ]
        if any(experiment.baseline is not None for experiment in self._experiments):
            self._rename_baselines()
        files.write_sources()

    def _experiment_positions(self) -> list[int]:
        """The positions of the statements that are not `let`s."""
        return [position for position, statement in enumerate(self._statements) if not statement.name]

    def _rename_baselines(self) -> None:
        """Name each `baseline=` again, since writing defaults out changes the text that named it."""
        source = SpecText(str(SpecNode(tuple(self._statements))))
        rebuilt = build_plan(parse(source), DiagnosticCollector(source)).experiments
        for position, before, after in zip(
            self._experiment_positions(), self._experiments, rebuilt, strict=True
        ):
            if before.baseline is not None and after.baseline != before.baseline:
                *stages, compare = self._statements[position].stages
                baseline = Argument(Word("baseline"), Word.of(after.pipelines[before.baseline].label))
                options = tuple(
                    baseline if option.key == baseline.key else option for option in compare.options
                )
                self._statements[position] = Statement((*stages, replace(compare, options=options)))

    def write(self, record: RunRecord) -> None:
        """Write the file. If it would be too long for a spec, only each result's first metric is pinned."""
        text = self._render(record, None)
        if len(text) > MAX_SPEC_CHARACTERS:
            text = self._render(record, 1)
        write_text(self._layout.pinned_file, text)

    def _render(self, record: RunRecord, max_metrics: int | None) -> str:
        statements, first = list(self._statements), 0
        unmet = {
            (record.results[expectation.result].experiment, expectation.text)
            for expectation in record.expectations
            if not expectation.holds
        }
        for number, (position, experiment) in enumerate(
            zip(self._experiment_positions(), self._experiments, strict=True)
        ):
            user_expectations = [
                Stage(
                    Word("expect"),
                    (expectation.comparison,),
                    _expect_options(expectation.result, expectation.within),
                )
                for expectation in experiment.expectations
                # Figures pinned earlier give way to this run's, and a gate that failed would hide them.
                if expectation.comparison.operator != "=="
                and (number, str(expectation.comparison)) not in unmet
            ]
            scores = _score_expectations(record.results[first : first + experiment.size], max_metrics)
            statements[position] = Statement((*statements[position].stages, *user_expectations, *scores))
            first += experiment.size
        header = [
            f"{PINNED_MARK} To check its figures, put this file beside its data",
            "# and run `kimbal verify` on it.",
            PINNED_FORMAT,
            *(f"# version {name} {version}" for name, version in software_of(record).items()),
            *(f"# data {key}" for key in self._unsaved),
            *(
                f"# fit {number} {fit_text(result)}"
                for number, result in enumerate(record.results, 1)
                if result.eval_options is None and result.status == "done"
            ),
        ]
        return "\n".join([*header, "", format_ast(SpecNode(tuple(statements)))])


def _pin_statement(
    statement: Statement, number: int, experiment: Experiment, files: PinnedFiles, study: Study
) -> Statement:
    """An experiment with hashes on its files, every option of `eval` and `compare`, and no `expect`."""
    stages = []
    for stage in statement.stages:
        verb = VERBS[stage.verb.text]
        if verb.name == "data":
            stage = Stage(stage.verb, tuple(files.data_calls(number)))
        elif verb.name == "eval":
            written = (*_guard_options(study, number), *files.eval_options(stage.options))
            options = with_defaults(written, verb.parameters, asdict(EvaluationOptions()))
            stage = Stage(stage.verb, tuple(Call(Word(metric)) for metric in experiment.metrics), options)
        elif verb.name == "compare":
            defaults = {name: parameter.default for name, parameter in verb.parameters.items()}
            stage = replace(stage, options=with_defaults(stage.options, verb.parameters, defaults))
        if verb.name != "expect":
            stages.append(stage)
    return Statement(tuple(stages))


def _guard_options(study: Study, experiment: int) -> Iterator[Argument]:
    """The options of `eval` that the guards set, if alike for all results; else a rerun finds them again."""
    splitters = {trial.setting.splitter for trial in study.trials if trial.experiment == experiment}
    settings = {(s.evaluation.group, s.evaluation.time, s.evaluation.copies) for s in splitters}
    # Written out, `time=` would cut equal blocks.
    if len(settings) > 1 or any(s.evaluation.test or s.quantile_class is not None for s in splitters):
        return
    [(group, time, copies)] = settings
    for name, value in (("group", group), ("time", time), ("copies", "true" if copies else None)):
        if value:
            yield Argument(Word(name), Word.of(value))


def _expect_options(result: int | None, within: float | None) -> tuple[Argument, ...]:
    options = {"result": result, "within": within}
    return tuple(
        Argument(Word(name), Number.read(repr(value))) for name, value in options.items() if value is not None
    )


def _score_expectations(results: tuple[Result, ...], max_metrics: int | None) -> Iterator[Stage]:
    """An `expect metric == mean` stage for each finished result."""
    for number, result in enumerate(results, 1):
        scores = tuple(
            Comparison(Word(metric), "==", Number.read(f"{estimate.mean:.6f}".rstrip("0").rstrip(".")))
            for metric, estimate in result.metrics.items()
            if estimate.mean is not None and result.status == "done"
        )
        if scores:
            options = (*_expect_options(number if results[1:] else None, None), _TOLERANCE)
            yield Stage(Word("expect"), scores[:max_metrics], options)
