import json
import os
import re
import subprocess
import time

import pytest


@pytest.fixture
def start(command, tmp_path):
    """Starts the installed command in the test's folder, and kills what is left of it afterwards."""
    started = []

    def launch(*words, program=command, env=None, **options):
        process = subprocess.Popen(
            [program, *map(str, words)],
            cwd=tmp_path,
            env=os.environ | (env or {}),
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )
        started.append(process)
        return process

    yield launch
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def wait_until():
    def wait(condition, process):
        """Gives the condition's value."""
        deadline = time.monotonic() + 300
        while True:
            ended = process.poll() is not None
            if value := condition():
                return value
            assert not ended, process.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait


@pytest.fixture
def figures():
    """All that a run folder says of its results, down to each prediction, but for the times."""

    def untimed(file):
        content = file.read_bytes()
        return (
            re.sub(rb'seconds": ?[-+.e0-9]+', b'seconds": 0', content) if file.suffix == ".json" else content
        )

    def read(folder):
        files = sorted([*folder.glob("scores/*/*"), *folder.glob("models/*/*")])
        record = json.loads(untimed(folder / "run.json"))
        assert record["status"] == "done"
        return record["results"], {file.relative_to(folder): untimed(file) for file in files}

    return read
