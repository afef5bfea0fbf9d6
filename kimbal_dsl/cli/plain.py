"""A run's progress without the dashboard."""

import time
from datetime import timedelta
from typing import Self

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from kimbal_dsl.cli.output import make_console
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.engine.events import (
    COMPILING_NOTE,
    WAITING_NOTE,
    Compiling,
    Event,
    LongRun,
    Progressed,
    Started,
    Waiting,
)

_LOG_INTERVAL_SECONDS = 10


class PlainProgress:
    """An event listener that draws a progress bar: live in a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._console = make_console(errors=True)
        columns = (
            BarColumn(30),
            TextColumn("{task.fields[percent]:>3}%"),
            MofNCompleteColumn(),
            TextColumn("fits {task.description}"),
        )
        self._bar = Progress(*columns, console=self._console, auto_refresh=False, redirect_stdout=False)
        self._task = self._bar.add_task("", total=None, percent=0)
        self._last_log_time = time.monotonic()
        self._bar_started = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar_started:
            self._bar.stop()

    def __call__(self, event: Event) -> None:
        match event:
            case Started(reused=reused):
                if reused:
                    self._console.print(f"Resuming: {pluralize(reused, 'fit')} already in the folder.")
                self._bar.start()
                self._console.show_cursor()  # Hidden, it would stay so if the run were killed.
                self._bar_started = True
            case Compiling():
                self._console.print(COMPILING_NOTE)
            case Waiting():
                self._console.print(WAITING_NOTE)
            case LongRun(note=note):
                self._console.print(note, markup=False)
            case Progressed(done=done, total=total, seconds_left=seconds):
                left = f"· {timedelta(seconds=round(seconds))} left" if seconds else ""
                self._bar.update(
                    self._task,
                    completed=done,
                    total=total,
                    description=left,
                    percent=100 * done // total,
                    refresh=True,
                )
                if (
                    not self._console.is_terminal
                    and time.monotonic() - self._last_log_time > _LOG_INTERVAL_SECONDS
                ):
                    self._last_log_time = time.monotonic()
                    self._console.print(self._bar.get_renderable())
