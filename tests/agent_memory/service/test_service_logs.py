"""The `service logs` command and its reader."""

import signal
import subprocess
from contextlib import closing

import pytest

from agent_memory.core.home import Home
from agent_memory.service.logs import LogReader
from tests.support import COMMAND, run


@pytest.fixture
def log():
    Home().create()
    return Home().log


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize(("lines", "shown"), [(0, ""), (1, "e"), (4, "bcde"), (99, "abcde")])
def test_the_latest_lines_reach_back_into_rotated_files(log, lines, shown):
    for suffix, text in ((".2", "a\nb\n"), (".1", "c\nd\n"), ("", "e\n")):
        log.with_name(log.name + suffix).write_text(text)
    assert run("service", "logs", "--lines", lines).stdout.split() == list(shown)


def test_a_log_cannot_send_escape_codes_to_the_terminal(log):
    log.write_bytes(b"\x1b]0;title\x07 \xff\n")
    assert run("service", "logs").stdout == "\\x1b]0;title\\x07 \ufffd\n"


def test_a_missing_log_is_no_error():
    assert "Nothing has been logged" in run("service", "logs").stderr


def test_each_line_comes_once_through_creation_rotation_and_truncation(log):
    with closing(LogReader(log)) as reader:
        assert reader.last(5) == []
        append(log, "one\ntw")
        assert list(reader.new_lines()) == ["one"]
        append(log, "o\n")
        log.rename(f"{log}.1")
        append(log, "three\n")
        assert list(reader.new_lines()) == ["two", "three"]
        log.write_text("4\n")
        assert list(reader.new_lines()) == ["4"]
        assert list(reader.new_lines()) == []


def test_follow_prints_new_lines_until_interrupted(log):
    append(log, "old\n")
    command = [COMMAND, "service", "logs", "--follow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as following:
        try:
            assert following.stdout.readline() == "old\n"
            append(log, "new\n")
            assert following.stdout.readline() == "new\n"
            following.send_signal(signal.SIGINT)
            assert following.wait(20) == 0
        finally:
            following.kill()
