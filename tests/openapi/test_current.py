from functools import partial

from moorage.model.schema.types import DERIVED
from tests.openapi.__main__ import as_text
from tests.openapi.derive import derive


def test_the_types_are_those_of_the_real_api_server(control_plane):
    current = as_text(derive(partial(control_plane.call, "GET")))
    assert DERIVED.read_text().splitlines() == current.splitlines(), "run `make schema`"
