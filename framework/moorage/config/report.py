"""Collects what is wrong with a config, so that all of it is told at once."""

from textwrap import indent

from moorage.model.errors import InputError


class Report:
    """A `path` is a field's place in the document, such as `profiles[0].plugins`."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._problems: list[str] = []
        self._unreadable: set[str] = set()
        self._owners: dict[str, str] = {}
        self.warnings: list[str] = []

    def name(self, path: str, owner: str) -> None:
        """Say whose the fields under `path` are, since nobody knows their profiles by index."""
        self._owners[path] = owner

    def problem(self, path: str, text: str) -> None:
        # A field that could not be read has its default, which is not the user's mistake.
        if not any(path == bad or path.startswith(f"{bad}.") for bad in self._unreadable):
            self._problems.append(self._line(path, text))

    def unreadable(self, path: str, text: str) -> None:
        self.problem(path, text)
        self._unreadable.add(path)

    def warn(self, path: str, text: str) -> None:
        self.warnings.append(f"{self._source}: {self._line(path, text)}")

    def raise_problems(self) -> None:
        if len(self._problems) == 1:
            raise InputError(f"{self._source}: {self._problems[0]}")
        if self._problems:
            lines = indent("\n".join(self._problems), "  ")
            raise InputError(f"{self._source}: {len(self._problems)} problems:\n{lines}")

    def _line(self, path: str, text: str) -> str:
        owners = [owner for under, owner in self._owners.items() if path.startswith(f"{under}.")]
        place = f"{path} ({', '.join(owners)})" if owners else path
        return f"{place}: {text}" if place else text
