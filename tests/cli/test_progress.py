import logging
import sys
from threading import Event

import pytest

from proxflow import progress as module
from proxflow.progress import progress, show_progress


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch, caplog):
    monkeypatch.setattr(module, "_shown", Event())
    monkeypatch.setattr(module, "BAR_DELAY_SECONDS", 0)
    monkeypatch.setattr(module, "LOG_INTERVAL_SECONDS", 0)
    caplog.set_level(logging.INFO, "proxflow")


def count_to_five():
    with progress("fit", total=5, unit="lambdas") as advance:
        advance(2)
        advance(3)


def test_the_library_is_silent(capsys, caplog):
    count_to_five()
    assert (capsys.readouterr().err, caplog.messages) == ("", [])


def test_a_log_gets_lines(caplog):
    show_progress()
    count_to_five()
    assert caplog.messages == ["fit: 2 of 5 lambdas", "fit: 5 of 5 lambdas"]


def test_a_terminal_gets_a_bar(capsys, caplog, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    show_progress()
    count_to_five()
    assert "\rfit:" in capsys.readouterr().err
    assert caplog.messages == []
