"""The dashboard: its rule table beside Textual's DataTable, and a run on screen beside `--plain`.

`python -m benchmarks.dashboard` also prints what is not a ratio: the longest pause of the screen while a
million rules are sorted and searched, and the clock time of whole runs in a terminal.
"""

import asyncio
import gc
import os
import pty
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from textual.app import App
from textual.widget import Widget
from textual.widgets import DataTable

from benchmarks.harness import Case, best_time, processor_seconds, report
from kimbal_dsl.engine.executors.scheduler import ExecutorOptions
from kimbal_dsl.engine.run import run_study
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.tui.app import Dashboard
from kimbal_dsl.tui.job import Job
from kimbal_dsl.tui.rule_source import RuleSource
from kimbal_dsl.tui.widgets.rule_list import RuleList
from kimbal_dsl.tui.widgets.table import LineTable
from kimbal_dsl.views.rule_browser import RuleBrowser
from kimbal_dsl.views.rules import RULE_HEADER, rule_cells

SIZE = (120, 36)
# Support counts at which german gives a little over each number of rules.
MINCOUNT = {1_000: 130, 100_000: 15, 1_000_000: 3}
RUNS = {
    "headline": "resample ksi(k=auto) | mine car(minsup=10%, minconf=60%) | eval gmean,auc cv=10 runs=20",
    "12 pipelines": "data haberman, ecoli3, pima | resample none, smote, smote_ipf, ksi | fit bagging"
    " | eval gmean, auc runs=20 | compare",
}
_SCRATCH = tempfile.TemporaryDirectory()


@cache
def mine_rules(size: int) -> RunFolder:
    """The folder of a run that mines a little over `size` rules."""
    path = Path(_SCRATCH.name) / str(size)
    spec = SpecText(f"data german | mine car(mincount={MINCOUNT[size]}, minconf=60%, maxlen=20)")
    run_study(prepare_study(spec), path, workers=ExecutorOptions(1))
    return RunFolder(path)


@cache
def load_rules(size: int) -> RuleSource:
    folder = mine_rules(size)
    return RuleSource.load(folder, folder.record.results[0])


def _visible_text(widget: Widget) -> str:
    return "\n".join(strip.text for strip in widget.render_lines(widget.size.region))


async def _wait_until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(0.002)


def run_in_app(make: Callable[[], Widget], work: Callable[[Any], Awaitable[None]]) -> str:
    """Mount a table in an empty app, await `work` on it, and return its visible text."""

    async def session() -> str:
        app: App[None] = App()
        async with app.run_test(size=SIZE):
            await app.mount(table := make())
            await _wait_until(lambda: table.size.width)
            await work(table)
            return _visible_text(table)

    return asyncio.run(session())


async def fill_line_table(size: int, table: LineTable) -> None:
    table.show(replace(load_rules(size).rows(), count=size))


async def fill_data_table(size: int, table: DataTable) -> None:
    table.add_columns(*RULE_HEADER)
    table.add_rows(rule_cells(load_rules(size).browser.rules, index) for index in range(size))
    await _wait_until(lambda: table.virtual_size.height >= size)


async def scroll(size: int, table: LineTable) -> None:
    """Jump to 100 random rows, drawing after each."""
    await fill_line_table(size, table)
    for row in np.random.default_rng(0).integers(size, size=100).tolist():
        table.show(table.rows, row)
        _visible_text(table)


def same_first_rule(ours: str, theirs: str) -> str:
    first = load_rules(100_000).browser.rules.conditions_text(0)[:30]
    assert first in ours and first in theirs
    return "same rules"


def cases() -> Iterator[Case]:
    """Each time includes starting and closing an app."""
    for size in MINCOUNT:
        assert len(load_rules(size).browser.rules) >= size
        ours = partial(run_in_app, LineTable, partial(fill_line_table, size))
        case = Case("open the rule table", f"{size:,} rules", ours)
        if size == 100_000:
            theirs = partial(run_in_app, DataTable, partial(fill_data_table, size))
            case = replace(case, peer_name="DataTable", peer=theirs, agree=same_first_rule)
        yield case
    for size in MINCOUNT:
        yield Case(
            "100 jumps in it", f"{size:,} rules", partial(run_in_app, LineTable, partial(scroll, size))
        )


async def time_rules_tab(size: int) -> None:
    """Print the seconds to read the rules, to open their tab, and of the longest pause in using it."""
    reading = best_time(lambda: RuleBrowser(mine_rules(size), mine_rules(size).record.results[0]).rules.lift)[
        0
    ]
    app = Dashboard(Job.from_folder(mine_rules(size).path))
    async with app.run_test(size=SIZE) as pilot:
        await pilot.pause(1)
        gc.freeze()  # As the command does.
        start = time.perf_counter()
        app.screen.action_tab("3 Rules")
        await _wait_until(lambda: any(table.rows.count for table in app.screen.query("RulesPane RuleList")))
        opened = time.perf_counter() - start
        table, pauses = app.screen.query_one("RulesPane RuleList", RuleList), []

        async def tick() -> None:
            while True:
                before = time.perf_counter()
                await asyncio.sleep(0.002)
                pauses.append(time.perf_counter() - before)

        await pilot.pause(0.5)
        ticking = asyncio.create_task(tick())
        for key in [*"ssssssS", "slash", *"age", "enter", "f"]:
            await pilot.press(key)
            await _wait_until(lambda: "working" not in str(table.border_subtitle))
        ticking.cancel()
    print(
        f"| {len(load_rules(size).browser.rules):,} | {reading:.3f} | {opened:.3f} | {max(pauses):.3f} |",
        flush=True,
    )


def time_in_terminal(spec: str, *options: str) -> tuple[float, float]:
    """The wall and CPU seconds of a whole command in a pseudo-terminal, quitting when the run is done."""
    controller, terminal = pty.openpty()

    def watch() -> None:
        try:
            while b"done in" not in (shown := os.read(controller, 1 << 16)) and shown:
                pass
            os.write(controller, b"q")
            while os.read(controller, 1 << 16):
                pass
        except OSError:
            os.close(controller)

    threading.Thread(target=watch, daemon=True).start()
    command = [sys.executable, "-m", "kimbal_dsl", "run", "-e", spec, *options]
    environment = os.environ | {"COLUMNS": str(SIZE[0]), "LINES": str(SIZE[1]), "TERM": "xterm-256color"}
    wall_start, cpu_start = time.perf_counter(), processor_seconds()
    subprocess.run(
        command,
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        cwd=_SCRATCH.name,
        env=environment,
        check=True,
    )
    os.close(terminal)
    return time.perf_counter() - wall_start, processor_seconds() - cpu_start


def time_whole_runs(repeats: int = 3) -> None:
    """Print how much longer each run takes in the dashboard than with `--plain`."""
    print("\n| Run, one job | --plain, s | Dashboard, s | Longer by | In CPU time |\n|---|--:|--:|--:|--:|")
    for name, spec in RUNS.items():
        pairs = [
            [time_in_terminal(spec, "--jobs=1", *options) for options in (["--plain"], [])]
            for _ in range(repeats)
        ]
        (plain, plain_cpu), (dashboard, dashboard_cpu) = np.min(pairs, 0)
        longer = f"{dashboard / plain - 1:.0%} | {dashboard_cpu / plain_cpu - 1:.0%}"
        print(f"| {name} | {plain:.2f} | {dashboard:.2f} | {longer} |", flush=True)


if __name__ == "__main__":
    report(cases())
    print("\n| Rules | Reading, s | Opening the tab, s | Longest pause, s |\n|--:|--:|--:|--:|")
    for size in MINCOUNT:
        asyncio.run(time_rules_tab(size))
    time_whole_runs()
