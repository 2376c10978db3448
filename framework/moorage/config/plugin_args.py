"""A plugin's `pluginConfig`, checked against the type that the plugin declares."""

from copy import deepcopy
from typing import Any

from moorage.config.decoding import decode, has_field
from moorage.config.report import Report
from moorage.config.schema import API_VERSION, GROUP, OLD_API_VERSIONS
from moorage.model.objects import Obj
from moorage.plugin.base import Plugin
from moorage.plugin.validation import args_type_of


def read_args(name: str, cls: type[Plugin], written: Obj, path: str, report: Report) -> Any:
    args, declared = deepcopy(written), args_type_of(cls)
    if _names_its_type(args, declared):
        _check_type(name, args.pop("apiVersion", None), args.pop("kind", None), path, report)
    return args if declared is None else decode(args, declared, path, report)


def _names_its_type(args: Obj, declared: Any) -> bool:
    """Whether `apiVersion` and `kind` describe the args, and are not settings of the plugin."""
    if declared is None or has_field(declared, "apiVersion") or has_field(declared, "kind"):
        return GROUP in str(args.get("apiVersion")) or str(args.get("kind")).endswith("Args")
    return True


def _check_type(name: str, api_version: Any, kind: Any, path: str, report: Report) -> None:
    if api_version and api_version not in (API_VERSION, *OLD_API_VERSIONS):
        report.problem(f"{path}.apiVersion", f"must be {API_VERSION}, not {api_version!r}.")
    if kind and kind != f"{name}Args":
        report.problem(f"{path}.kind", f"must be {name}Args, not {kind!r}.")
