"""Run specs/headline.kim in the dashboard and save the screen as docs/dashboard.svg."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from kimbal_dsl.engine.executors.scheduler import ExecutorOptions
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.tui.app import Dashboard
from kimbal_dsl.tui.job import Job

ROOT = Path(__file__).resolve().parents[1]
FONTS = '"DejaVu Sans Mono", Menlo, Consolas, monospace'


async def take_screenshot(job: Job) -> str:
    """The dashboard as SVG, once the job has ended."""
    app = Dashboard(job)
    app.theme = "dark"
    async with app.run_test(size=(120, 32)) as pilot:
        await asyncio.to_thread(job.wait)
        if job.state.error:
            raise job.state.error
        await pilot.pause(1.5)
        return app.export_screenshot(title="kimbal run specs/headline.kim", simplify=True)


def strip_external_references(svg: str) -> str:
    """Remove the web font, which a viewer would fetch, and the comment that names a site."""
    svg = re.sub(r"@font-face\s*\{[^}]*\}|<!--.*?-->", "", svg)
    svg = re.sub(r"terminal-\d+", "terminal", svg).replace("Fira Code, monospace", FONTS)
    return "".join(f"{line.rstrip()}\n" for line in svg.splitlines() if line.strip())


def main(target: Path = ROOT / "docs" / "dashboard.svg") -> None:
    os.environ.pop("NO_COLOR", None)
    study = prepare_study(SpecText.read(ROOT / "specs" / "headline.kim"))
    with tempfile.TemporaryDirectory() as scratch:
        svg = asyncio.run(take_screenshot(Job.start(study, Path(scratch) / "headline", ExecutorOptions(1))))
    target.write_text(strip_external_references(svg), encoding="utf-8")


if __name__ == "__main__":
    main()
