"""Finds plugins by name: given classes, then `--plugin` files, then installed packages."""

import inspect
import itertools
import logging
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from moorage.model.errors import InputError
from moorage.plugin.base import Plugin
from moorage.plugin.validation import hooks_of, mistakes_in
from moorage.wording import did_you_mean

ENTRY_POINT_GROUP = "moorage.plugins"

_module_numbers = itertools.count(1)


class Registry:
    """An installed plugin is imported only when it is asked for, so a broken one harms no other.

    `files` are what `--plugin` was given, so one may be an installed plugin's name instead.
    """

    def __init__(self, files: Sequence[Path] = (), classes: Sequence[type[Plugin]] = ()) -> None:
        self._given: dict[str, tuple[type[Plugin], str]] = {}
        self._checked: dict[str, type[Plugin]] = {}
        asked_for: list[str] = []
        for file in {Path(file).resolve(): Path(file) for file in files}.values():
            if not file.suffix and str(file) == file.name and not file.is_file():
                asked_for.append(file.name)
                continue
            for cls in _plugins_in(file):
                self._give(cls, str(file))
                asked_for.append(cls.__name__)
        self.from_files = tuple(dict.fromkeys(asked_for))
        for cls in dict.fromkeys(classes):
            self._give(cls, cls.__module__)
        for name in asked_for:
            if name not in self:
                self.load(name)  # Raises, and says what to do.

    def __contains__(self, name: str) -> bool:
        return name in self._given or name in self._installed

    def names(self) -> list[str]:
        return sorted({*self._given, *self._installed})

    def origin(self, name: str) -> str:
        """The file or the package that the plugin comes from."""
        if name in self._given:
            return self._given[name][1]
        return " and ".join(sorted(map(_package, self._installed[name])))

    def load(self, name: str) -> type[Plugin]:
        """The validated class. Raises InputError if it is missing or broken."""
        if name not in self._checked:
            cls = self._given[name][0] if name in self._given else self._import(name)
            if mistakes := mistakes_in(cls):
                separator = "\n  " if len(mistakes) > 1 else " "
                raise InputError(separator.join([f"{self._title(name)}:", *mistakes]))
            _obey_verbosity(name, cls)
            self._checked[name] = cls
        return self._checked[name]

    @cached_property
    def _installed(self) -> dict[str, list[EntryPoint]]:
        claims: dict[str, list[EntryPoint]] = {}
        for entry in entry_points(group=ENTRY_POINT_GROUP):
            claims.setdefault(entry.name, []).append(entry)
        return claims

    def _give(self, cls: type[Plugin], origin: str) -> None:
        name = cls.__name__
        if name in self._given:
            raise InputError(
                f"both {self.origin(name)} and {origin} define a plugin {name!r}. Rename one."
            )
        self._given[name] = cls, origin

    def _import(self, name: str) -> type[Plugin]:
        if name not in self._installed:
            raise InputError(
                f"plugin {name!r} does not exist.{did_you_mean(name, self.names())} "
                "`moorage plugins` lists what is installed; add a package with pip, "
                "or a file with --plugin. If its package is installed, that lacks an entry point: "
                f'in its pyproject.toml, write {name} = "your_module:{name}" under '
                f'[project.entry-points."{ENTRY_POINT_GROUP}"], and install it again.'
            )
        entry, *rivals = self._installed[name]
        if rivals:
            raise InputError(
                f"the plugin name {name!r} is claimed by {self.origin(name)}. "
                "Uninstall one, or rename its entry point."
            )
        try:
            with redirect_stdout(sys.stderr):
                cls: type[Plugin] = entry.load()
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{self._title(name)}: {entry.value} cannot be imported: {_failure(error)}"
            ) from None
        return cls

    def _title(self, name: str) -> str:
        return f"plugin {name!r} ({self.origin(name)})"


def _obey_verbosity(name: str, cls: type[Plugin]) -> None:
    """Give moorage's level to the loggers of the plugin's name, its package and its module."""
    module = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    if level := logging.getLogger("moorage").level:
        own = [value for value in module.values() if type(value) is logging.Logger]
        for logger in (*own, *map(logging.getLogger, (name, cls.__module__.partition(".")[0]))):
            logger.setLevel(logger.level or level)


def _package(entry: EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value


def _plugins_in(file: Path) -> list[type[Plugin]]:
    module = _run(file)
    defined = dict.fromkeys(
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, Plugin)
        and value.__module__ == module.__name__
    )
    plugins = [cls for cls in defined if not _is_scaffolding(cls)]
    if not plugins:
        raise InputError(
            f"{file}: defines no plugin. Write a public class that extends moorage.Plugin."
        )
    return plugins


def _is_scaffolding(cls: type[Plugin]) -> bool:
    """Whether the class is private, or only there to be extended."""
    if cls.__name__.startswith("_"):
        return True
    return bool(cls.__subclasses__()) and (inspect.isabstract(cls) or not hooks_of(cls))


def _run(file: Path) -> ModuleType:
    try:
        source = file.read_bytes()
    except OSError as error:
        raise InputError(f"{file}: cannot be read: {error.strerror}.") from None
    module = ModuleType(_module_name(file))
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    if (folder := str(file.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        # Standard output is for a command's result, which a stray print would spoil.
        with redirect_stdout(sys.stderr):
            exec(compile(source, file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        raise InputError(f"{file} cannot be imported: {_failure(error, str(file))}") from None
    return module


def _module_name(file: Path) -> str:
    """The file's own, as its logger shows it, unless that would replace a module: queue.py."""
    name = re.sub(r"\W", "_", file.stem)
    if name not in sys.modules:
        found = find_spec(name)
        if found is None or Path(found.origin or "").resolve() == file.resolve():
            return name
    return f"{name}_plugin_{next(_module_numbers)}"


def _failure(error: BaseException, file: str = "") -> str:
    """The exception and the line of the plugin's code that led to it, in place of a traceback."""
    if isinstance(error, SyntaxError) and error.lineno:
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    what = f"{type(error).__name__}: {error}"
    places = list(_module_lines(error))
    in_file = [place for place in places if place.filename == file]
    if not (places := in_file or places):
        return what
    return f"{places[-1].filename}, line {places[-1].lineno}: {what}"


def _module_lines(error: BaseException) -> Iterator[traceback.FrameSummary]:
    """The frames from the first imported module inwards, without the import machinery's."""
    frames = traceback.extract_tb(error.__traceback__)
    for frame in itertools.dropwhile(lambda frame: frame.name != "<module>", frames):
        if not frame.filename.startswith("<"):
            yield frame
