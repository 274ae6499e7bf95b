import logging
import sys
from threading import Event
from types import SimpleNamespace

import pytest

from proxflow import progress as module
from proxflow.progress import Batch, listening, path_progress, progress, show_progress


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


def test_a_path_tells_its_listener_and_the_log_after_each_batch(caplog, monkeypatch):
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=iter([0, 0, 10, 40]).__next__))
    show_progress()
    states = []
    with listening(states.append), path_progress(8) as report:
        report(Batch([1.0, 0.5], [0.7, 0.6], passes=4, gap=1e-7))
        report(Batch([0.2, 0.1], [0.5, 0.55], passes=9.2, gap=2e-6))
    assert [state.seconds_left for state in states] == [30, 60]
    assert states[-1].validation_loss == (0.7, 0.6, 0.5, 0.55)
    assert caplog.messages[-1] == (
        "fit: 4 of 8 lambdas, validation loss 0.55 (best 0.5), 9 passes, gap 2e-06, 60 s left"
    )
