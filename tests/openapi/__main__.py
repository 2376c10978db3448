"""Rewrites openapi.json from a real API server: `make schema`."""

import json
from functools import partial

from moorage.model.schema.types import DERIVED
from moorage.testing.control_plane import ControlPlane
from tests.openapi.derive import derive


def as_text(derived):
    """A type to a line, so that a change of version reads well as a diff."""
    head = "".join(f'"{key}": {json.dumps(derived[key])},\n' for key in ("source", "kinds"))
    lines = (f'"{name}": {json.dumps(fields)}' for name, fields in derived["types"].items())
    return "{\n" + head + '"types": {\n' + ",\n".join(lines) + "\n}}\n"


if __name__ == "__main__":
    with ControlPlane() as plane:
        DERIVED.write_text(as_text(derive(partial(plane.call, "GET"))))
