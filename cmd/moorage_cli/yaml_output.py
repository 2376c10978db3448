"""Objects as YAML that kubectl reads back the same."""

import sys
from collections.abc import Iterable

import yaml

from moorage.files.scalars import resolve
from moorage.model.objects import Obj


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Also quotes what kubectl, unlike PyYAML, would read as no string: `y`, `1e3`, `0o7`."""

    def represent_text(self, text: str) -> yaml.Node:
        try:
            plain = isinstance(resolve(text), str)
        except ValueError:
            plain = False
        node: yaml.Node = self.represent_scalar(
            "tag:yaml.org,2002:str", text, None if plain else '"'
        )
        return node


_Dumper.add_representer(str, _Dumper.represent_text)


def print_yaml(objects: Iterable[Obj]) -> None:
    yaml.dump_all(objects, sys.stdout, Dumper=_Dumper, sort_keys=False)
