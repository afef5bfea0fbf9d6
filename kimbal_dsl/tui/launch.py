"""The ways into the dashboard. Each returns with the terminal restored and no work left running."""

from pathlib import Path

from kimbal_dsl.engine.lanes import start_trackers
from kimbal_dsl.engine.schedule import Workers
from kimbal_dsl.plan.study import Study
from kimbal_dsl.tui.app import Dashboard
from kimbal_dsl.tui.job import Job


def watch(study: Study, folder: Path, workers: Workers) -> None:
    """Run a study on screen. What stopped it, if anything did, is raised afterwards."""
    start_trackers()
    job = Job.started(study, folder, workers)
    try:
        Dashboard(job).run()
    finally:
        job.cancel()
        job.wait()
    if job.state.error:
        raise job.state.error
