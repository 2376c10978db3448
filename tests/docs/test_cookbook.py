"""Each page's tests are collected as this module's own."""

import pytest

from moorage.plugin.discovery import Registry
from tests.docs.cookbook import COOKBOOK, PAGES, page, plugin_file


def shown_on(name):
    return {key: test for key, test in vars(page(name)).items() if key.startswith("test_")}


globals().update({f"{key}_in_{name}": t for name in PAGES for key, t in shown_on(name).items()})


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_listed_and_tested_and_its_plugin_loads_as_a_file(name, tmp_path):
    assert f"({name}.md)" in (COOKBOOK / "README.md").read_text()
    assert shown_on(name)
    assert Registry([plugin_file(name, tmp_path)]).from_files
