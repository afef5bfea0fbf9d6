"""The installed command in a real terminal."""

import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.processes import survivors, workers_of

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
TIMEOUT_SECONDS = 300


class TmuxTerminal:
    def __init__(self, socket):
        self._socket = socket

    def tmux(self, *words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self._socket, *words]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout

    def start(self, line):
        script = (
            f'before=$(stty -g); {line}; status=$?; [ "$before" = "$(stty -g)" ] && echo "restored, $status"'
        )
        self.tmux("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", f"{script}; read _")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def sees(self, pattern, pressing=None):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not re.search(pattern, shown := self.tmux("capture-pane", "-p", "-J", "-S", "-")):
            assert time.monotonic() < deadline and "restored," not in shown, shown
            if pressing:
                self.press(pressing)
            time.sleep(0.05)
        return shown

    def ends(self, status):
        shown = self.sees(f"restored, {status}\n")
        assert self.tmux("display", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}").strip() == "001"
        assert "Traceback" not in shown
        return shown

    @property
    def processes(self):
        return psutil.Process(int(self.tmux("display", "-p", "#{pane_pid}"))).children(recursive=True)


@pytest.fixture
def terminal(tmp_path_factory):
    opened = TmuxTerminal(tmp_path_factory.mktemp("t") / "s")
    yield opened
    opened.tmux("kill-server")


def test_a_run_leaves_its_table_and_its_status(terminal, command):
    spec = "data iris | mine car | eval accuracy cv=2 | expect accuracy > 1"
    terminal.start(f"NO_COLOR=1 {shlex.quote(command)} run -e '{spec}'")
    terminal.sees("100%.*ended with failures")
    terminal.press("3")
    terminal.sees("matching")
    codes = re.findall(r"\x1b\[([\d;]*)m", terminal.tmux("capture-pane", "-p", "-e"))
    assert {code for joined in codes for code in joined.split(";")} <= {"0", "1", "2", "7", "39", "49"}
    terminal.press("q")
    assert re.search(r"accuracy[\s\S]*0\.\d{3}", terminal.ends(1))


def test_a_killed_worker_and_ctrl_c(terminal, command):
    """`fit logistic` imports scikit-learn, which must bear with the dashboard's standard error."""
    terminal.start(f"{shlex.quote(command)} run --jobs 2 -e 'data pima | fit logistic | eval auc runs=9999'")
    terminal.sees(" left")
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (workers := workers_of(terminal.processes[0].pid)):
        assert time.monotonic() < deadline, terminal.sees("")
        time.sleep(0.1)
    workers[0].kill()
    terminal.press("2")
    terminal.sees("running, ")
    processes = terminal.processes
    terminal.press("C-c")
    assert "cancelled" in terminal.ends(130)
    assert survivors(processes) == []


def test_a_killed_plain_run_leaves_the_cursor(terminal, command):
    terminal.start(f"{shlex.quote(command)} run --plain --jobs 1 -e 'data pima | fit tree | eval runs=99999'")
    terminal.sees(" left")
    terminal.processes[0].terminate()
    terminal.ends(143)


def test_a_crash_is_a_message_without_the_users_data(terminal):
    Path("crash.py").write_text(
        "import runpy\n"
        "from kimbal_dsl.tui.screens.start import StartScreen\n"
        "StartScreen.action_new = lambda self, cell='a patient': 1 / 0\n"
        "runpy.run_module('kimbal_dsl', run_name='__main__')\n"
    )
    terminal.start(f"{shlex.quote(sys.executable)} crash.py")
    terminal.sees("Examples")
    terminal.press("n")
    shown = terminal.ends(1)
    assert "the dashboard failed unexpectedly" in shown
    assert "a patient" not in shown


def test_typed_text_survives_being_told_to_end(terminal, command):
    terminal.start(shlex.quote(command))
    terminal.sees("Examples")
    terminal.press("-H", "ff")  # Not UTF-8. A key that is read together with it is dropped too.
    terminal.sees("─ linked", pressing="End")
    terminal.press("n")
    terminal.sees("untitled.kim")
    terminal.press("-l", "fit tree")
    terminal.sees("1  fit tree")
    terminal.processes[0].terminate()
    assert "untitled.kim.draft" in terminal.ends(0)
    assert Path("untitled.kim.draft").read_text() == "fit tree"


def test_closing_the_terminal_ends_the_dashboard(terminal, command):
    terminal.tmux("new-session", "-d", "-x", "80", "-y", "24", command)
    terminal.sees("Examples")
    dashboard = psutil.Process(int(terminal.tmux("display", "-p", "#{pane_pid}")))
    terminal.tmux("set-option", "-g", "exit-empty", "off")
    terminal.tmux("kill-session")
    try:
        dashboard.wait(30)
    except psutil.TimeoutExpired:
        assert dashboard.status() == psutil.STATUS_ZOMBIE, dashboard.kill()
