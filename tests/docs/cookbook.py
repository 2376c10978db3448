"""The cookbook's pages as code. A page's first block is its plugin, and the rest are its tests."""

import re
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

COOKBOOK = Path(__file__).parents[2] / "docs" / "cookbook"
PAGES = sorted(path.stem for path in COOKBOOK.glob("*.md") if path.stem != "README")


def blocks_of(name):
    return re.findall(r"^```python\n(.*?)^```", (COOKBOOK / f"{name}.md").read_text(), re.M | re.S)


@cache
def page(name):
    """All of its blocks, run as one module."""
    module = sys.modules[f"cookbook_{name}"] = ModuleType(f"cookbook_{name}")
    exec("\n".join(blocks_of(name)), vars(module))
    return module


def plugin_file(name, folder):
    """For `--plugin`."""
    path = folder / f"{name.replace('-', '_')}.py"
    path.write_text(blocks_of(name)[0])
    return path
