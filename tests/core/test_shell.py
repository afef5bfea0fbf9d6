import shlex

import pytest

from kimbal_dsl.core import shell


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(shell, "IS_WINDOWS", True)


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        (r"runs\study-1", r"runs\study-1"),
        (r"C:\données\a.csv", r"C:\données\a.csv"),
        (r"C:\My data\a.csv", r'"C:\My data\a.csv"'),
        ("R&D(1);a,b.csv", '"R&D(1);a,b.csv"'),
        ("Ann's.csv", '"Ann\'s.csv"'),
        ("\\\\host\\my share\\", '"\\\\host\\my share\\\\"'),
        ("Ann's $5.csv", "'Ann''s $5.csv'"),
        ("", '""'),
    ],
)
def test_quoting_for_cmd_and_powershell(windows, text, quoted):
    assert shell.shell_quote(text) == quoted


def test_windows_paths_keep_their_backslashes(windows):
    words = shell.shell_split(r'C:\data\new#1.csv --out "D:\my runs\"')
    assert words == [r"C:\data\new#1.csv", "--out", "D:\\my runs\\"]


def test_posix_follows_shlex(monkeypatch):
    monkeypatch.setattr(shell, "IS_WINDOWS", False)
    line = r"my\ data.csv #1 'a b'"
    assert shell.shell_split(line) == shlex.split(line)
    assert shell.shell_quote("my data.csv") == "'my data.csv'"


def test_a_hint_is_quoted_for_windows(windows, kimbal, tmp_path):
    (tmp_path / "my data.csv").write_text("a,b\n1,x\n")
    assert 'kimbal new "my data.csv"' in kimbal("run", "my data.csv").err
