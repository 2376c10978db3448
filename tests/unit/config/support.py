import pytest
import yaml

from moorage.config import resolve_config
from moorage.model.errors import InputError
from moorage.plugin.discovery import Registry

HEADER = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"


def resolve(body, *classes):
    return resolve_config(yaml.safe_load(HEADER + body), Registry(classes=classes), "s.yaml")


def refusal(body, *classes):
    with pytest.raises(InputError) as caught:
        resolve(body, *classes)
    return str(caught.value)


def profile(fields):
    return f"profiles: [{{schedulerName: p, {fields}}}]"


def install(folder, package, source, **entry_points):
    """Make `folder`, once it is on sys.path, hold an installed package."""
    (folder / f"{package}.py").write_text(source)
    (info := folder / f"{package}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    lines = [f"{name} = {package}:{attribute}" for name, attribute in entry_points.items()]
    (info / "entry_points.txt").write_text("\n".join(["[moorage.plugins]", *lines]))


POOL = """\
from moorage import Plugin, hookimpl

class Pool(Plugin):
    @hookimpl
    def filter(self, node): ...
"""
