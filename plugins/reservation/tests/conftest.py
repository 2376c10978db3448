import pytest


@pytest.fixture(autouse=True)
def nothing_crashes(caplog):
    """The scheduler survives an exception in a subscriber or a task, so a test might not see it."""
    yield
    assert [record.getMessage() for record in caplog.get_records("call") if record.exc_info] == []
