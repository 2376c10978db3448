"""A third party's plugin that takes a second to refuse some pods."""

import time

from moorage import Plugin, Status, hookimpl


class Slow(Plugin):
    @hookimpl
    def pre_filter(self, pod):
        if "slow" not in pod.labels:
            return None
        time.sleep(1)
        return Status.unresolvable("refused at length")
