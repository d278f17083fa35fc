"""What a service keeps between messages. Apart from records that wait for their minute, it is a cache."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol, TypeVar

import msgspec

from hydrowatch.core.errors import StoreError

T = TypeVar("T")

Changes = dict[tuple[str, str], bytes | None]
"""State written since the last checkpoint, by (key, name). ``None`` deletes."""


class SavedState(Protocol):
    """A service's state as of its last checkpoint, wherever the runner keeps it."""

    def keys(self) -> Iterable[str]: ...

    def names(self, key: str) -> Iterable[str]: ...

    def read(self, key: str, name: str) -> bytes | None: ...


class State:
    """One key's named values. They are read on demand, so history need not fit in memory."""

    def __init__(self, key: str, saved: SavedState, changes: Changes) -> None:
        self._key, self._saved, self._changes = key, saved, changes
        self._folders: dict[str, set[str]] | None = None
        """The names, split at their last slash. They are listed once, which spares a query for each miss."""

    def get(self, name: str, kind: type[T]) -> T | None:
        slot, (folder, _, leaf) = (self._key, name), name.rpartition("/")
        if slot not in self._changes and leaf not in self._listed().get(folder, ()):
            return None
        data = self._changes[slot] if slot in self._changes else self._saved.read(*slot)
        try:
            return None if data is None else msgspec.msgpack.decode(data, type=kind)
        except msgspec.DecodeError as error:
            raise StoreError(f"the saved state {name!r} of {self._key} is damaged: {error}") from None

    def put(self, name: str, value: object) -> None:
        """Store anything that MessagePack can hold: structs, containers, numbers, text, bytes."""
        self._changes[self._key, name] = msgspec.msgpack.encode(value)
        self._list(name, True)

    def delete(self, name: str) -> None:
        self._changes[self._key, name] = None
        self._list(name, False)

    def names(self, folder: str) -> list[str]:
        """Return the last part of each name that is written ``folder/part``."""
        return list(self._listed().get(folder, ()))

    def is_empty(self) -> bool:
        return not any(self._listed().values())

    def clear(self) -> None:
        for folder, leaves in list(self._listed().items()):
            for leaf in list(leaves):
                self.delete(f"{folder}/{leaf}" if folder else leaf)

    def _listed(self) -> dict[str, set[str]]:
        if self._folders is None:
            saved = list(self._saved.names(self._key))
            self._folders = defaultdict(set)
            for name in saved:
                self._list(name, True)
            for (key, name), value in self._changes.items():
                if key == self._key:
                    self._list(name, value is not None)
        return self._folders

    def _list(self, name: str, exists: bool) -> None:
        if self._folders is not None:
            folder, _, leaf = name.rpartition("/")
            self._folders[folder].add(leaf) if exists else self._folders[folder].discard(leaf)
