import io
import logging
import sys

import pytest

from common.cli.console import configure_console
from common.log import logger
from common.progress import create_progress_bar, progress_logger


@pytest.fixture
def no_display_delay(monkeypatch):
    monkeypatch.setattr("common.progress.DISPLAY_DELAY_SECONDS", 0)


def test_message_during_short_job_leaves_complete_lines(capsys):
    with configure_console():
        for _ in create_progress_bar(range(2), "reading"):
            logger.info("skipped one image")
    stderr = capsys.readouterr().err
    assert stderr.splitlines().count("skipped one image") == 2
    assert stderr.endswith("\n")


def test_short_job_shows_no_bar(capsys):
    with configure_console():
        assert list(create_progress_bar(range(2), "reading")) == [0, 1]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("level", [logging.NOTSET, logging.INFO, logging.WARNING])
def test_bar_is_visible_only_at_info_level(capsys, caplog, no_display_delay, level):
    caplog.set_level(level, "retina_registration")
    assert list(create_progress_bar(range(2), "reading")) == [0, 1]
    assert ("reading" in capsys.readouterr().err) == (level == logging.INFO)


def test_bars_can_be_disabled_separately_from_messages(capsys, caplog, no_display_delay):
    caplog.set_level(logging.WARNING, progress_logger.name)
    with configure_console():
        for _ in create_progress_bar(range(1), "reading"):
            logger.info("message")
    assert capsys.readouterr().err == "message\n"


@pytest.mark.parametrize("is_none", [False, True])
def test_bar_and_handler_tolerate_missing_stderr(capsys, monkeypatch, no_display_delay, is_none):
    closed_stream = io.StringIO()
    closed_stream.close()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", None if is_none else closed_stream)
        with configure_console():
            assert list(create_progress_bar(range(2), "reading")) == [0, 1]
            with create_progress_bar(None, "training", total=1) as bar:
                bar.update()
                bar.set_postfix(ncc="0.5", refresh=False)
                logger.warning("message")
    assert capsys.readouterr() == ("", "")
