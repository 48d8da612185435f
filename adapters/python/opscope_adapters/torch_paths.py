"""Names each call of an nn.Module by a path that lies under its caller's.

A backward span has nothing but its name to say whose time it is. So a module that several layers
call has a path under each, and a layer's total is the sum of the paths under its own.
"""

from __future__ import annotations

import weakref
from collections import defaultdict
from types import ModuleType
from typing import Any, Callable, Tuple

from .library import say
from .torch_callers import calling_methods
from .torch_models import Home, Models, Place
from .torch_modules import Route, children, class_name, holds_directly, walk

Names = Tuple[int, int]  # interned, forward and backward

# Modules may call one another in any order. What lies beyond these bounds is part of its caller.
# Outermost layers have them by name, so that a tangled one leaves room for the others.
_MAX_DETOURS = 8
_MAX_PATHS_PAST_ONE_DETOUR = 8192
_MAX_PATHS_PAST_SEVERAL = 256
_MAX_KEPT_FOLDS = 1024
# A model that is entered through a method has many outermost layers, and the trace few names.
_MAX_DETOURED_PATHS_IN_ALL = 10240
_MAX_KEPT_FOLDS_IN_ALL = 4096


def _nowhere() -> None:
    """Stands for a weak reference. A layer with no anchor is named anew at each call."""


class _Totals:
    paths = 0
    kept_folds = 0


class _Budget:
    def __init__(self, totals: _Totals) -> None:
        self._totals = totals
        self._past_one_detour: set[str] = set()
        self._past_several: set[str] = set()
        self._kept_folds = 0

    def has_room(self, path: str, detours: int) -> bool:
        if not detours:
            return True
        paths = self._past_one_detour if detours == 1 else self._past_several
        if path in paths:
            return True
        most = _MAX_PATHS_PAST_ONE_DETOUR if detours == 1 else _MAX_PATHS_PAST_SEVERAL
        if len(paths) >= most or self._totals.paths >= _MAX_DETOURED_PATHS_IN_ALL:
            return False
        paths.add(path)
        self._totals.paths += 1
        return True

    def has_room_for_fold(self) -> bool:
        return (
            self._kept_folds < _MAX_KEPT_FOLDS and self._totals.kept_folds < _MAX_KEPT_FOLDS_IN_ALL
        )

    def count_folds(self, change: int) -> None:
        self._kept_folds += change
        self._totals.kept_folds += change


class Layer(Place):
    __slots__ = (
        "budget",
        "callees",
        "detours",
        "home",
        "is_kept_fold",
        "is_rest",
        "names",
        "rest",
        "strange_classes",
        "within",
    )

    budget: _Budget

    def __init__(self, module: Any, caller: Layer | None) -> None:
        self.callees: dict[int, Layer] = {}
        self.is_kept_fold = False
        if caller:
            self.budget = caller.budget
        self.module, self.anchor, self.route = weakref.ref(module), _nowhere, ()
        self.names: Names = (0, 0)
        self.home: Callable[[], Home | None] = _nowhere  # of an outermost layer
        self.rest: Layer | None = None  # stands for all that it calls beyond the bounds
        self.is_rest = False
        self.strange_classes: set[int] = set()  # of callees that were looked for in vain
        # By id, the modules on its path, and the classes of those that have no home.
        self.within: dict[int, weakref.ref[Any]] = dict(caller.within) if caller else {}
        self.within[id(module)] = self.module
        self.detours: int = caller.detours if caller else 0  # calls of what a caller does not hold

    def __del__(self) -> None:
        self.callees.clear()  # each refers to the dict, and the program may have no collector
        if self.is_kept_fold:
            self.budget.count_folds(-1)

    def is_within(self, module_or_class: object) -> bool:
        """A checkpoint is repeated when its callers may have died, and left their ids to others."""
        return self.within.get(id(module_or_class), _nowhere)() is module_or_class


class Paths:
    def __init__(self, torch: ModuleType, intern: Callable[[str], Names]) -> None:
        self._torch, self._intern = torch, intern
        self._containers = (torch.nn.ModuleList, torch.nn.ModuleDict)  # these are never called
        self._models = Models(torch, "")
        self._outermost: dict[int, Layer] = {}
        totals = _Totals()
        self._budgets: defaultdict[str, _Budget] = defaultdict(lambda: _Budget(totals))
        self._has_met_a_bound = False

    def name(self, module: Any, caller: Layer | None) -> Layer | None:
        """For a call that is not among the caller's `callees`. None if it is no layer."""
        if caller is None:
            return self._name_outermost(module)
        if caller.is_rest or module is caller.module():
            return caller
        if caller.detours >= _MAX_DETOURS:
            return self._rest_of(caller, module)
        if caller.is_within(module):
            return self._name_recursion(module, caller)
        return self._name_part(module, caller) or self._name_outsider(module, caller)

    def is_in_a_model(self, module: Any) -> bool:
        return self._models.home(module) is not None

    # ---- With no layer around it ----

    def _name_outermost(self, module: Any) -> Layer | None:
        if not self._models.prefix and self._torch.utils.data.get_worker_info():
            # Its rows meet the model's in one trace, and what a fork inherits varies by epoch.
            self._models = Models(self._torch, "DataLoader.")
        home = self._models.home(module) or self._find_home(module)
        if home is None:
            if self._only_regroups(module):
                return None
            return self._new_outermost(module, self._models.prefix + class_name(module))
        layer = self._outermost.get(id(module))
        if layer is None or layer.home() is not home:
            layer = self._new_outermost(module, home.path)
            layer.home, layer.prefix = weakref.ref(home), home.prefix
            layer.keep_in(self._outermost, module)
        return layer

    def _new_outermost(self, module: Any, path: str) -> Layer:
        layer = self._with_path(Layer(module, None), path)
        layer.budget = self._budgets[path]
        return layer

    def _find_home(self, module: Any) -> Home | None:
        """Its model may be running all the same, in a method such as training_step()."""
        for model, method in calling_methods(self._torch.nn.Module):
            if model is module:
                continue
            if method == "__init__":  # too soon to walk it
                return None
            if not self.is_in_a_model(model):
                self._models.add_model(model)
            for path, route, each in walk(model, self._containers):
                if each is module:
                    self._models.add_parts(model, path, route, module)
            if self.is_in_a_model(module):
                return self._models.home(module)
        return None if self._only_regroups(module) else self._models.add_model(module)

    def _only_regroups(self, module: Any) -> bool:
        """Such as a slice of a Sequential, whose parts are better known by their own paths."""
        if type(module) is not self._torch.nn.Sequential:
            return False
        parts = children(module)
        return bool(parts) and all(self._is_a_part(child) for _, child in parts)

    def _is_a_part(self, module: Any) -> bool:
        home = self._models.home(module)
        return bool(home and home.route)

    # ---- Within a layer ----

    def _name_part(self, module: Any, caller: Layer) -> Layer | None:
        """If the caller holds it: as a child for preference, or further down."""
        parent = caller.module()
        if parent is None:
            return None
        if holds_directly(parent, module, self._containers):
            parts = list(walk(parent, self._containers))[1:]  # all at once, as there may be many
            if caller.detours > 1:  # but few of those would ever be called
                parts = [part for part in parts if part[2] is module]
        else:
            # Modules that are made on the fly must not cost a search each.
            if id(type(module)) in caller.strange_classes and not self.is_in_a_model(module):
                return None
            parts = [part for part in walk(parent) if part[2] is module]
            if not parts:
                caller.strange_classes.add(id(type(module)))
                return None
        for path, route, each in parts:
            known = caller.callees.get(id(each))
            if each is module or not (caller.is_within(each) or (known and known.holds(each))):
                self._add_part(each, caller, path, route)
            if each is module and not self._is_a_part(module):  # it has joined the model lately
                self._models.add_parts(parent, path, route, module)
        return caller.callees[id(module)]

    def _add_part(self, module: Any, caller: Layer, path: str, route: Route) -> None:
        layer = Layer(module, caller)
        layer.anchor, layer.route = caller.module, route
        layer.set_path(caller, path)
        if caller.budget.has_room(layer.path, layer.detours):
            layer.names = self._intern(layer.path)
        else:
            layer.names, layer.is_rest = caller.names, True
            self._note_bound(caller)
        layer.keep_in(caller.callees, module)

    def _name_outsider(self, module: Any, caller: Layer) -> Layer | None:
        """After the caller's path comes its own, or its class if it is in no model."""
        home = self._models.home(module)
        if home is None and self._only_regroups(module):
            return None
        if home is None and caller.is_within(type(module)):
            return self._fold(module, caller)
        path = f"{caller.path}.{self._label(home, caller) if home else class_name(module)}"
        if not caller.budget.has_room(path, caller.detours + 1):
            return self._rest_of(caller, module)
        layer = caller.callees.get(id(module))
        if layer is None or layer.path != path:
            layer = self._with_path(Layer(module, caller), path)
            layer.detours += 1
            layer.keep_in(caller.callees, module)
        if home:
            layer.anchor, layer.route = home.anchor, home.route
        else:
            layer.within[id(type(module))] = weakref.ref(type(module))
        return layer

    def _label(self, home: Home, caller: Layer) -> str:
        """The model's name comes first if the caller has a child that it would be taken for."""
        path, parent = home.path, caller.module()
        if parent is not None and path.partition(".")[0] in dict(children(parent)):
            path = f"{home.design.path}.{path}"
        return path[len(self._models.prefix) :]

    def _note_bound(self, caller: Layer) -> None:
        if not self._has_met_a_bound:
            self._has_met_a_bound = True
            say(
                "modules that their callers do not hold have made too many paths, so some count "
                f"as part of their callers, first under '{caller.path}'"
            )

    def _rest_of(self, caller: Layer, module: Any) -> Layer:
        if caller.rest is None:
            rest = self._fold(module, caller)
            rest.is_rest = True
            caller.rest = rest
            self._note_bound(caller)
        return caller.rest

    def _name_recursion(self, module: Any, caller: Layer) -> Layer:
        layer = caller.callees.get(id(module))
        if layer is None or layer.names != caller.names:
            if not caller.budget.has_room_for_fold():
                return self._rest_of(caller, module)
            caller.budget.count_folds(1)
            layer = self._fold(module, caller)
            layer.is_kept_fold = True
            layer.keep_in(caller.callees, module)
        return layer

    def _fold(self, module: Any, caller: Layer) -> Layer:
        """It has the caller's names, and so no span of its own."""
        layer = Layer(module, caller)
        layer.set_path(caller, "")
        layer.names = caller.names
        layer.detours += bool(caller.route)  # only then has the path grown since the last fold
        return layer

    def _with_path(self, layer: Layer, path: str) -> Layer:
        layer.path, layer.prefix, layer.names = path, f"{path}.", self._intern(path)
        return layer
