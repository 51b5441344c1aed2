"""The progress of a build: bars on a terminal, and plain lines in a log.

The terminal here is a stand-in. tests/cli runs a whole command under a pseudo-terminal. A build runs steps, which are
cached function calls.
"""

import io
import sys

import pytest

from tastemill.engine.progress import progress_on_stderr
from tastemill.engine.step import step
from tastemill.engine.storage import FOLDER


class Terminal(io.StringIO):
    """A text buffer that claims to be a terminal."""

    def isatty(self):
        return True


def test_bars_show_the_counts_and_do_not_interpret_markup_in_names(monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    reading = step("[/read]", print, stored_as=FOLDER, size=8_000_000)
    line = "dumps/[red]:smile:[/2015].zst is gone"
    progress = progress_on_stderr()

    with progress.track([reading]):
        progress.start(reading)
        progress.advance(reading.path, 2_000_000)
        progress.say(line)

    shown = terminal.getvalue()
    assert line in shown
    assert "[/read]" in shown
    assert "0/1, 2 of 8 MB" in shown


@pytest.mark.parametrize(("failed", "outcome"), [(False, "done"), (True, "failed")])
def test_a_log_gets_a_plain_line_for_each_step_without_importing_rich(failed, outcome, capsys, monkeypatch):
    for module in ("rich", "rich.console", "rich.progress"):
        monkeypatch.setitem(sys.modules, module, None)  # makes importing it fail
    fitting = step("fit", print, stored_as=FOLDER, label="[fold 1]")
    progress = progress_on_stderr()

    with progress.track([fitting]):
        progress.start(fitting)
        progress.finish(fitting, failed=failed)

    assert capsys.readouterr().err == f"{outcome} fit [fold 1] (1/1)\n"
