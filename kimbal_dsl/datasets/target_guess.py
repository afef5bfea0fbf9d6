"""Loads data with a guessed target, where the last column does not look like one."""

from collections.abc import Callable
from dataclasses import replace

from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.profiling.target import NoClassesError, TargetGuess

Loader = Callable[[DataOptions], Dataset]


def load_or_guess(load: Loader, options: DataOptions) -> tuple[Dataset, TargetGuess | None]:
    """The data with its likeliest target, and the guess if there was one to make."""
    try:
        dataset = load(options)
    except NoClassesError as error:
        if options.target or not error.likely:
            raise
        return load(replace(options, target=error.likely.candidates[0])), error.likely
    return review_target(dataset, load, options)


def review_target(dataset: Dataset, load: Loader, options: DataOptions) -> tuple[Dataset, TargetGuess | None]:
    """The data, loaded again if another column is clearly the target, and the guess if there was one."""
    guess = dataset.target_guess
    if guess is None or guess.candidates[0] == guess.last_column:
        return dataset, None
    return load(replace(options, target=guess.candidates[0])) if guess.is_clear else dataset, guess
