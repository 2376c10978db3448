"""Which pod the scheduler's thread is working on, for another thread to ask."""

from traceback import walk_stack
from types import FrameType

from moorage.model.pod import Pod
from moorage.queue import hints
from moorage.runtime.commit.attempt import Attempt
from moorage.runtime.profile import hooks


def pod_at_work(innermost: FrameType) -> Pod | None:
    """The pod that a plugin was called about, else that of the cycle or the group's search.

    It is read off the stack, so that a cycle costs nothing more.
    """
    asked_about = attempted = None
    for frame, _ in walk_stack(innermost):
        names = frame.f_locals
        if frame.f_globals is vars(hooks) or frame.f_globals is vars(hints):
            given = (names.get("pod"), *names.get("args", ()))
            asked_about = next((pod for pod in given if isinstance(pod, Pod)), asked_about)
        elif isinstance(attempt := names.get("attempt"), Attempt):
            attempted = attempt.pod
    return asked_about or attempted
