"""Knows each nn.Module's home: its place in its model. Modules are known by id, and held weakly.

A module does not know its parent, so a model is walked when its root is first called, or when
one of the root's methods first calls a part of it.
"""

from __future__ import annotations

import functools
import weakref
from types import ModuleType
from typing import Any, Callable

from .torch_modules import Route, class_name, parameters, walk

_MAX_NAMESAKES = 16  # further models of one class share names


class Place:
    """Where a module was found. Models change, so it is checked at each use."""

    __slots__ = ("anchor", "module", "path", "prefix", "route")

    module: weakref.ref[Any]
    anchor: Callable[[], Any]  # the module at which the route starts
    route: Route
    path: str
    prefix: str  # of its children's paths

    def holds(self, module: Any) -> bool:
        each = self.anchor()
        try:
            for key in self.route:
                each = each.__dict__["_modules"][key]
        except Exception:  # whatever has become of the model, the call must go on
            return False
        return each is module

    def set_path(self, above: Place | _Design, below: str) -> None:
        """`below` is empty for what a wrapper wraps."""
        self.path = above.prefix + below if below else above.path
        self.prefix = f"{self.path}." if below else above.prefix

    def keep_in(self, places: dict[int, Any], module: Any) -> None:
        """For as long as the module lives."""
        # A partial has no frame, which torch.compile would try to compile if it were active.
        self.module = weakref.ref(module, functools.partial(places.pop, id(module)))
        places[id(module)] = self


class Home(Place):
    """Its anchor is the model's root."""

    __slots__ = ("__weakref__", "design")

    design: _Design


class _Design:
    """The names of all living models with one structure and size, such as a model's replicas."""

    def __init__(self, path: str, prefix: str, paths: set[str]) -> None:
        self.path, self.prefix, self.paths = path, prefix, paths


class Models:
    def __init__(self, torch: ModuleType, prefix: str) -> None:
        """`prefix` comes before every path."""
        self.prefix = prefix
        self._torch = torch
        self._homes: dict[int, Home] = {}
        self._designs: weakref.WeakValueDictionary[int, _Design] = weakref.WeakValueDictionary()

    def home(self, module: Any) -> Home | None:
        home = self._homes.get(id(module))
        if home is None or home.holds(module):
            return home
        root = home.anchor()
        if root is None:
            return None
        for key, each in self._homes.copy().items():
            if each.anchor() is root and not each.holds(each.module()):
                self._homes.pop(key, None)
        self.add_parts(root, "", (), root)
        return self._homes.get(id(module))

    def add_model(self, root: Any) -> Home:
        modules = [(path, module) for path, _, module in walk(root)]
        home = Home()
        home.anchor, home.route = weakref.ref(root), ()
        home.design = self._design_of(class_name(root), modules)
        home.set_path(home.design, "")
        home.keep_in(self._homes, root)
        self.add_parts(root, "", (), root)
        return home

    def add_parts(self, parent: Any, path: str, route: Route, top: Any) -> None:
        """Gives homes to `top`, which is at that place in `parent`, and to what it holds.

        Those with a home keep it, except that a new parent adopts a whole model.
        """
        above = self._homes.get(id(parent))
        if above is None or not above.holds(parent):
            return
        parts = list(walk(top, start=(path, route)))
        adopted = {id(module) for _, _, module in parts} - {id(above.anchor())}
        for below, keys, module in parts:
            home = self._homes.get(id(module))
            if home is None or not home.holds(module) or id(home.anchor()) in adopted:
                home = Home()
                home.anchor, home.route = above.anchor, above.route + keys
                home.design = above.design
                home.set_path(above, below)
                home.keep_in(self._homes, module)

    def _design_of(self, kind: str, modules: list[tuple[str, Any]]) -> _Design:
        """A second model whose paths would be taken for the first's puts its name before them."""
        classes = {path: type(module).__name__ for path, module in modules if path}
        # Nothing shows that a lone layer, or a model of unknown size, is a copy of another.
        shapes = self._shapes(modules) if classes else None
        key = hash((kind, *classes.items(), id(modules[0][1]) if shapes is None else shapes))
        design = self._designs.get(key)
        if design is None:
            homes = [self._homes.get(id(each)) for _, each in modules]
            adopted = [home.design for home in homes if home and not home.route]
            others = [other for other in self._designs.values() if other not in adopted]
            taken, first = {other.path for other in others}, self.prefix + kind
            numbered = [f"{first}#{number}" for number in range(2, _MAX_NAMESAKES + 1)]
            name = next((n for n in [first, *numbered] if n not in taken), numbered[-1])
            clashes = any(not other.prefix and other.paths & classes.keys() for other in others)
            prefix = f"{name}." if clashes or self.prefix else ""
            design = self._designs[key] = _Design(name, prefix, {*classes})
        return design

    def _shapes(self, modules: list[tuple[str, Any]]) -> frozenset[object] | None:
        """Of all the parameters, or None if one has no shape, as a lazy one has none yet."""
        shapes = set()
        with self._torch._C.DisableTorchFunction():  # or a subclass or a mode would see this
            for path, module in modules:
                for key, parameter in parameters(module):
                    if self._torch.nn.parameter.is_lazy(parameter) or parameter.is_nested:
                        return None
                    shapes.add((path, key, tuple(parameter.shape)))
        return frozenset(shapes)
