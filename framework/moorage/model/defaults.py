"""The defaults that the API server and its admission plugins give a new pod."""

from collections.abc import Mapping

from moorage.model.objects import Obj


def default_pod(
    pod: Obj, priority_classes: Mapping[str, Obj], runtime_classes: Mapping[str, Obj]
) -> Obj:
    """A copy of `pod` as the API server would store it. The classes are given by name.

    Raises ValueError, naming the field, where the API server would refuse the pod.
    """
    raise NotImplementedError
