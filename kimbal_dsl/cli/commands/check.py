"""Report every fault in a spec or a card, or show its plan, without running it."""

from argparse import ArgumentParser, Namespace

from kimbal_dsl.cli.arguments import add_data_override_flags, add_spec_argument, prepare_study

_MAX_LISTED = 100


def configure(parser: ArgumentParser) -> None:
    add_spec_argument(parser)
    add_data_override_flags(parser)


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import print_blocks, print_message
    from kimbal_dsl.core.grid import Grid
    from kimbal_dsl.core.text import pluralize
    from kimbal_dsl.language.file_kinds import is_card_file

    if arguments.spec and is_card_file(arguments.spec):
        from kimbal_dsl.store.folder import load_model

        display = load_model(arguments.spec).display()
        print_blocks([display.table or display.empty, *display.details, "The card is sound."])
        return 0
    study = prepare_study(arguments)
    # What `where` and `derive` did to the data is part of checking them.
    prepared = (trial for trial in study.trials if trial.dataset.preparation.steps)
    reading = (f"{trial.source.label}: {note}" for trial in prepared for note in trial.dataset.report.notes)
    for note in dict.fromkeys([*study.notes, *reading]):
        print_message(f"note: {note}")
    rows = tuple(
        (
            str(number),
            trial.source.label,
            " | ".join(map(str, trial.pipeline.choices)),
            " ".join([", ".join(trial.setting.metrics), trial.protocol.label]).strip()
            if trial.protocol
            else "",
            f"{trial.setting.folds:,}",
        )
        for number, trial in enumerate(study.trials[:_MAX_LISTED], 1)
    )
    cut = f" (the first {_MAX_LISTED} are listed)" if study.trials[_MAX_LISTED:] else ""
    folds = sum(trial.setting.folds for trial in study.trials)
    results = pluralize(len(study.trials), "result")
    size = f"{results}{cut}, {pluralize(folds, 'fold')}, {pluralize(study.fits, 'fit')}"
    tuning = ", besides those inside `tune`" if any(trial.pipeline.tuned for trial in study.trials) else ""
    print_blocks(
        [
            Grid(("#", "data", "pipeline", "eval", "folds"), rows, frozenset({0, 4})),
            f"The spec is sound: {size}{tuning}.",
        ]
    )
    return 0
