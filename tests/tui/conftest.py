import asyncio
import contextvars
import inspect
import time
from contextlib import asynccontextmanager, suppress

import pytest
from rich.style import Style
from textual.errors import NoWidget
from textual.strip import Strip
from textual.widget import Widget

from kimbal_dsl.engine.executors.scheduler import ExecutorOptions
from kimbal_dsl.engine.run import run_study
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.tui.app import Dashboard

TIMEOUT_SECONDS = 120  # A first run compiles.


def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    if inspect.iscoroutinefunction(test):
        asyncio.run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}))
        return True
    return None


def paint(screen):
    """The screen's lines, with its visible widgets drawn from back to front."""
    width, height = screen.size
    lines = [Strip.blank(width, Style())] * height
    layout = {}
    for widget in screen.walk_children(Widget):
        with suppress(NoWidget):
            if widget.visible and all(node.display for node in widget.ancestors_with_self):
                layout[widget] = screen.find_widget(widget)
    for widget, geometry in sorted(layout.items(), key=lambda item: item[1].order):
        region = geometry.visible_region.intersection(screen.size.region)
        if region.area:
            strips = widget.render_lines(region.translate(-geometry.region.offset))
            for y, strip in enumerate(strips, region.y):
                lines[y] = Strip.join([lines[y].crop(0, region.x), strip, lines[y].crop(region.right, width)])
    return lines


class User:
    """Someone who presses keys and reads the screen."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self._context = contextvars.copy_context()  # Says which app is active, when a test has two.

    @property
    def strips(self):
        return self._context.run(paint, self.app.screen)

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.strips)

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)

    async def until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.02)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def click(self, text, **options):
        await self.sees(text)
        y, row = next((y, row) for y, row in enumerate(self.screen.splitlines()) if text in row)
        await self.pilot.click(offset=(row.index(text), y), **options)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("NO_COLOR", "KIMBAL_THEME", "COLORFGBG"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def dashboard():
    @asynccontextmanager
    async def open_dashboard(job=None, size=(80, 24)):
        app = Dashboard(job, ExecutorOptions(1))
        try:
            async with app.run_test(size=size, notifications=True) as pilot:
                yield User(pilot)
        finally:
            if app.job:
                app.job.cancel()
                app.job.wait()

    return open_dashboard


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The folder of a finished run of this spec, shared by the tests that only read it."""
    folders = {}

    def folder_of(spec):
        if spec not in folders:
            folders[spec] = tmp_path_factory.mktemp("run")
            run_study(prepare_study(SpecText(spec)), folders[spec], workers=ExecutorOptions(1))
        return folders[spec]

    return folder_of
