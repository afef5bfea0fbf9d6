"""Fills in a spec's data: `--data` and `--target`, the default sample, and what an early pin implies."""

from dataclasses import replace

from kimbal_dsl.language.syntax_tree import Argument, Call, SpecNode, Stage, Statement, Word

DEFAULT_SAMPLE = "breast"
PINNED_MARK = "# Pinned by kimbal."
# The line that a spec lacks if it was pinned before there were guards.
PINNED_FORMAT = "# format 2"


def lacks_data(spec: SpecNode) -> bool:
    """Whether some experiment has no `data` stage."""
    return any(not s.name and all(stage.verb.text != "data" for stage in s.stages) for s in spec.statements)


def apply_data_overrides(spec: SpecNode, data: Word | None, target: str | None) -> SpecNode:
    """The spec with `data` and `target` overriding its own, and with a `data` stage in every experiment."""
    return SpecNode(tuple(s if s.name else _override_statement(s, data, target) for s in spec.statements))


def as_first_pinned(spec: SpecNode, text: str) -> SpecNode:
    """The spec with `guards=false` on its data, if it was pinned before there were guards."""
    if PINNED_MARK not in text or PINNED_FORMAT in text:
        return spec

    def unguarded(stage: Stage) -> Stage:
        calls = (item for item in stage.items if isinstance(item, Call))
        written = (*stage.options, *(argument for call in calls for argument in call.arguments))
        if stage.verb.text != "data" or any(str(argument.key) == "guards" for argument in written):
            return stage
        return replace(stage, options=(*stage.options, Argument(Word("guards"), Word("false"))))

    return SpecNode(tuple(replace(s, stages=tuple(map(unguarded, s.stages))) for s in spec.statements))


def _override_statement(statement: Statement, data: Word | None, target: str | None) -> Statement:
    stages = list(statement.stages)
    index = next((index for index, stage in enumerate(stages) if stage.verb.text == "data"), None)
    if index is None and data is None and not statement.is_complete:
        return statement  # The faulty stage may be its `data`, and the sample would add faults of its own.
    if index is None:
        index = 0
        stages.insert(0, Stage(Word("data"), (Call(Word(DEFAULT_SAMPLE)),)))
    stage = stages[index]
    calls = [replace(c, arguments=c.arguments + stage.options) for c in stage.items if isinstance(c, Call)]
    if data is not None:
        # Options that all of the spec's sources share describe the columns, so they serve the new file too.
        shared = (
            [a for a in calls[0].arguments if all(a in call.arguments for call in calls)] if calls else []
        )
        calls = [_drop_argument(Call(data, tuple(shared)), "sha256")]
    if target is not None:
        argument = Argument(Word("target"), Word.of(target))
        calls = [
            replace(call, arguments=(argument, *_drop_argument(call, "target").arguments)) for call in calls
        ]
    if data is not None or target is not None:
        stages[index] = replace(stage, items=tuple(calls), options=())
    return replace(statement, stages=tuple(stages))


def _drop_argument(call: Call, key: str) -> Call:
    return replace(call, arguments=tuple(argument for argument in call.arguments if str(argument.key) != key))
