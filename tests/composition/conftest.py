from plugins.reservation.tests.conftest import nothing_crashes

__all__ = ["nothing_crashes"]
