"""Writes `pinned.kim`: the spec with its defaults, its data's hashes, the versions and the figures."""

import platform
from collections.abc import Iterator
from dataclasses import asdict, replace

from kimbal_dsl.core.files import write_text
from kimbal_dsl.evaluation.options import Evaluation
from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.language.diagnostics import MOST_SPEC_CHARACTERS, Faults, SpecText
from kimbal_dsl.language.format import laid_out
from kimbal_dsl.language.parser import parse
from kimbal_dsl.language.tree import Argument, Call, Comparison, Number, Spec, Stage, Statement, Word
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.plan.build import build_plan
from kimbal_dsl.plan.model import Experiment
from kimbal_dsl.plan.study import Study
from kimbal_dsl.reproduce.explicit import explicit_statements, with_defaults
from kimbal_dsl.reproduce.pinned_files import MARK, PinnedFiles
from kimbal_dsl.store.folder import is_tree
from kimbal_dsl.store.layout import Layout
from kimbal_dsl.store.record import Result, RunRecord

# Sums differ in their last bits between processors; a prediction that changes moves a figure by far more.
_WITHIN = Argument(Word("within"), Number.read("1e-6"))


def software_of(record: RunRecord) -> dict[str, str]:
    return record.versions | {"processor": platform.machine(), "system": platform.system()}


def fit_text(result: Result) -> str:
    """The figures of a result without `eval`, which `expect` cannot state.

    `verify` compares this text with that of specs pinned earlier, which do not count a tree's leaves.
    """
    if result.final is None:
        return "none"
    rules = "" if result.final.rules is None or is_tree(result) else f", {result.final.rules} rules"
    return f"seed {Evaluation().seed}, {sum(result.final.after.values())} rows{rules}"


class Pin:
    """Files are hashed when the run starts, as they may change while it goes on."""

    def __init__(self, study: Study, record: RunRecord, layout: Layout, frame: RawTable | None) -> None:
        self._layout, self._experiments = layout, study.plan.experiments
        files = PinnedFiles(study, record, layout, frame)
        self._unsaved = files.unsaved
        experiments = iter(enumerate(self._experiments))
        self._statements = [
            statement if statement.name else _pinned(statement, *next(experiments), files)
            for statement in explicit_statements(study.plan)
        ]
        if any(experiment.baseline is not None for experiment in self._experiments):
            self._rename_baselines()
        files.write_sources()

    def _places(self) -> list[int]:
        return [at for at, statement in enumerate(self._statements) if not statement.name]

    def _rename_baselines(self) -> None:
        """Writing defaults out changes the text of a pipeline, by which a baseline may have been named."""
        source = SpecText(str(Spec(tuple(self._statements))))
        rebuilt = build_plan(parse(source), Faults(source)).experiments
        for at, before, after in zip(self._places(), self._experiments, rebuilt, strict=True):
            if before.baseline is not None and after.baseline != before.baseline:
                *stages, compare = self._statements[at].stages
                baseline = Argument(Word("baseline"), Word.of(after.pipelines[before.baseline].label))
                options = tuple(
                    baseline if option.key == baseline.key else option for option in compare.options
                )
                self._statements[at] = Statement((*stages, replace(compare, options=options)))

    def write(self, record: RunRecord) -> None:
        text = self._text(record, None)
        if len(text) > MOST_SPEC_CHARACTERS:
            text = self._text(record, 1)
        write_text(self._layout.pinned_file, text)

    def _text(self, record: RunRecord, most_metrics: int | None) -> str:
        statements, first = list(self._statements), 0
        unmet = {(record.results[e.result].experiment, e.text) for e in record.expectations if not e.holds}
        for number, (at, experiment) in enumerate(zip(self._places(), self._experiments, strict=True)):
            own = [
                Stage(Word("expect"), (e.comparison,), _expect_options(e.result, e.within))
                for e in experiment.expectations
                # Figures pinned earlier give way to this run's, and a gate that failed would hide them.
                if e.comparison.operator != "==" and (number, str(e.comparison)) not in unmet
            ]
            figures = _figures(record.results[first : first + experiment.size], most_metrics)
            statements[at] = Statement((*statements[at].stages, *own, *figures))
            first += experiment.size
        header = [
            f"{MARK} To check its figures, put this file beside its data",
            "# and run `kimbal verify` on it.",
            *(f"# version {name} {version}" for name, version in software_of(record).items()),
            *(f"# data {key}" for key in self._unsaved),
            *(
                f"# fit {number} {fit_text(result)}"
                for number, result in enumerate(record.results, 1)
                if result.eval_options is None and result.status == "done"
            ),
        ]
        return "\n".join([*header, "", laid_out(Spec(tuple(statements)))])


def _pinned(statement: Statement, number: int, experiment: Experiment, files: PinnedFiles) -> Statement:
    stages = []
    for stage in statement.stages:
        verb = VERBS[stage.verb.text]
        if verb.name == "data":
            stage = Stage(stage.verb, tuple(files.data_calls(number)))
        elif verb.name == "eval":
            options = with_defaults(files.eval_options(stage.options), verb.parameters, asdict(Evaluation()))
            stage = Stage(stage.verb, tuple(Call(Word(metric)) for metric in experiment.metrics), options)
        elif verb.name == "compare":
            defaults = {name: parameter.default for name, parameter in verb.parameters.items()}
            stage = replace(stage, options=with_defaults(stage.options, verb.parameters, defaults))
        if verb.name != "expect":
            stages.append(stage)
    return Statement(tuple(stages))


def _expect_options(result: int | None, within: float | None) -> tuple[Argument, ...]:
    given = {"result": result, "within": within}
    return tuple(
        Argument(Word(k), Number.read(repr(value))) for k, value in given.items() if value is not None
    )


def _figures(results: tuple[Result, ...], most_metrics: int | None) -> Iterator[Stage]:
    for number, result in enumerate(results, 1):
        figures = tuple(
            Comparison(Word(metric), "==", Number.read(f"{estimate.mean:.6f}".rstrip("0").rstrip(".")))
            for metric, estimate in result.metrics.items()
            if estimate.mean is not None and result.status == "done"
        )
        if figures:
            options = (*_expect_options(number if results[1:] else None, None), _WITHIN)
            yield Stage(Word("expect"), figures[:most_metrics], options)
