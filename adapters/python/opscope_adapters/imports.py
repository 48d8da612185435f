"""Calls a function after the program has imported a module, without ever importing it."""

from __future__ import annotations

import _thread
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_callbacks: dict[str, Callable[[], None]] = {}


def call_after_import(name: str, callback: Callable[[], None]) -> None:
    """Call `callback` once the module has run, which may be now. Later requests are ignored."""
    if name in _callbacks:
        return
    _callbacks[name] = callback
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    if sys.modules.get(name) is not None:
        _call(name)


def _call(name: str) -> None:
    try:
        _callbacks[name]()
    except Exception as error:  # the program's import must succeed whatever we do
        from .library import say

        say(f"cannot attach to {name}: {error!r}")


def _watch_loader(loader: Any, name: str) -> None:
    """Shadow one method of the loader until it is used, so the module keeps its real loader."""
    execute = loader.exec_module

    def exec_module(module: ModuleType) -> None:
        if module.__name__ != name:  # an archive has one loader for all its modules
            execute(module)
            return
        loader.exec_module = execute
        execute(module)
        _call(name)

    loader.exec_module = exec_module


class _Finder:
    """Finds nothing itself: it asks the other finders, and watches the loader that they give.

    It stays installed, since a program may look for a module long before it imports it.
    """

    def __init__(self) -> None:
        self._asking: set[int] = set()  # threads, as another hook like this one may ask us back

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _callbacks or _thread.get_ident() in self._asking:
            return None
        self._asking.add(_thread.get_ident())
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            specs = (finder.find_spec(name, path, target) for finder in finders)
            spec = next((spec for spec in specs if spec is not None), None)
        finally:
            self._asking.discard(_thread.get_ident())
        if spec and hasattr(spec.loader, "exec_module") and hasattr(spec.loader, "__dict__"):
            _watch_loader(spec.loader, name)
        return spec


_finder = _Finder()
