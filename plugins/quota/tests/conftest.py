import logging

import pytest


@pytest.fixture(autouse=True)
def _no_hidden_exceptions(caplog):
    """The scheduler logs and survives an exception in a subscriber or timer; a test must not."""
    yield
    records = caplog.get_records("call")
    assert not [r.getMessage() for r in records if r.levelno >= logging.ERROR and r.exc_info]
