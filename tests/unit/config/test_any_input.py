from copy import deepcopy
from pathlib import Path

import pytest

from moorage.config import resolve_config
from moorage.files import read_documents
from moorage.model.errors import InputError
from moorage.plugin.discovery import Registry

PROFILES = Path(__file__).parents[3] / "config/profiles"
ODD_VALUES = [None, True, -1, 2**70, 0.5, "", "*", "a b", [], [None], [[]], {}, {"name": {}}]


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("example", ["gpu-packing", "extender"])
def test_any_value_anywhere_gives_a_config_or_a_message(example):
    [(document, _)] = read_documents([PROFILES / f"{example}.yaml"])
    registry = Registry()
    for parent, key in places(document):
        original, refusals = parent[key], []
        for parent[key] in deepcopy(ODD_VALUES):
            try:
                resolve_config(document, registry, "s.yaml")
            except InputError as error:
                refusals.append(str(error))
        parent[key] = original
        assert refusals, f"nothing is refused at {key}"
        assert all(told.startswith("s.yaml: ") and "raised" not in told for told in refusals)
