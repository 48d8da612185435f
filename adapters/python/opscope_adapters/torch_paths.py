"""Names each nn.Module by its path in its model. Modules are known by id, and held weakly.

A module does not know its parent, so a model is walked when its root is first called, or when
one of the root's methods first calls a part of it.
"""

from __future__ import annotations

import functools
import weakref
from types import ModuleType
from typing import Any, Callable, Iterator, Tuple

from .torch_callers import calling_methods

Names = Tuple[int, int]  # interned, forward and backward

# torch's modules that stand in for another, and its name within them. They add nothing to a path.
_WRAPPERS = {
    "CheckpointWrapper": "_checkpoint_wrapped_module",
    "DataParallel": "module",
    "DistributedDataParallel": "module",
    "FullyShardedDataParallel": "_fsdp_wrapped_module",
    "OffloadWrapper": "_checkpoint_wrapped_module",
    "OptimizedModule": "_orig_mod",
}

_MAX_NAMESAKES = 16  # further models of one class share names


class Layer:
    __slots__ = ("design", "is_registered", "module", "names", "prefix", "root")

    module: weakref.ref[Any]
    root: weakref.ref[Any]  # the path holds for as long as this lives
    design: _Design | None
    names: Names
    prefix: str  # of its children's paths
    is_registered: bool  # False for a module that is no part of the model that calls it


class _Design:
    """The names of all living models with one structure and size, such as a model's replicas."""

    def __init__(self, name: str, prefix: str, paths: set[str]) -> None:
        self.name, self.prefix, self.paths = name, prefix, paths


def _children(module: Any) -> list[tuple[str, Any]]:
    modules = vars(module).get("_modules") or {}  # a ScriptModule's is no dict
    return [(str(key), child) for key, child in list(modules.items()) if child is not None]


def _wrapped_key(module: Any) -> str | None:
    for kind in type(module).__mro__:
        if kind.__name__ in _WRAPPERS and kind.__module__.startswith("torch."):
            return _WRAPPERS[kind.__name__]
    return None


def _class_name(module: Any) -> str:
    wrapped = dict(_children(module)).get(_wrapped_key(module) or "")
    if wrapped is not None:
        return _class_name(wrapped)
    return (
        str(getattr(module, "original_name", "")) if _is_script(module) else type(module).__name__
    )


def _is_script(module: Any) -> bool:
    return type(module).__module__.startswith("torch.jit.") and hasattr(module, "original_name")


def _walk(root: Any) -> Iterator[tuple[str, Any]]:
    """As named_modules(), which a class may have overridden: a shared module has its first path."""
    seen = set()
    pending = [("", root)]
    while pending:
        path, module = pending.pop()
        if id(module) not in seen:
            seen.add(id(module))
            yield path, module
            wrapped = _wrapped_key(module)
            for key, child in reversed(_children(module)):
                pending.append((path if key == wrapped else f"{path}.{key}".lstrip("."), child))


def _parameters(module: Any) -> list[tuple[str, Any]]:
    """DataParallel's replicas keep theirs under another name."""
    groups = [vars(module).get(key) or {} for key in ("_parameters", "_former_parameters")]
    return [(key, each) for group in groups for key, each in group.items() if each is not None]


class Paths:
    def __init__(self, torch: ModuleType, intern: Callable[[str], Names]) -> None:
        self.layers: dict[int, Layer] = {}
        self._torch, self._intern = torch, intern
        self._containers = (torch.nn.ModuleList, torch.nn.ModuleDict)  # these are never called
        self._designs: weakref.WeakValueDictionary[int, _Design] = weakref.WeakValueDictionary()

    def name(self, module: Any, caller: Layer | None) -> Layer:
        """For a module that is not in `layers`, or whose root has died."""
        if caller is None:
            return self._name_outermost(module)
        return self._name_newcomer(module, caller) or self._name_stranger(module, caller)

    def _name_outermost(self, module: Any) -> Layer:
        """Its model may be running all the same, in a method such as training_step()."""
        for model, method in calling_methods(self._torch.nn.Module):
            if model is module:
                continue
            if method == "__init__":  # too soon to walk it
                return self._name_stranger(module, None)
            layer = self.layers[id(model)] if self._is_named(model) else self._name_model(model)
            if self._is_named(module) or self._name_newcomer(module, layer):
                return self.layers[id(module)]
        return self._name_model(module)

    def _name_newcomer(self, module: Any, caller: Layer) -> Layer | None:
        """If it has joined the model since that was walked. It may have taken others' places."""
        key = self._find(caller.module(), module)
        if key is None:
            return None
        path = caller.prefix + key
        for below, each in _walk(module):
            if each is module or self._may_rename(each, caller.root):
                layer = self._add(each, f"{path}.{below}" if below else path, caller.root)
                layer.design, layer.is_registered = caller.design, caller.is_registered
        return self.layers[id(module)]

    def _name_model(self, root: Any) -> Layer:
        modules = list(_walk(root))
        design = self._design_of(_class_name(root), modules)
        root_reference = weakref.ref(root)
        within = {id(module) for _, module in modules}
        for path, module in modules:
            # A slice of a Sequential borrows its modules, but a new parent adopts a whole model.
            owner = self._owner(module)
            if owner is None or id(owner) in within:
                full_path = design.prefix + path if path else design.name
                layer = self._add(module, full_path, root_reference)
                layer.design = design
                if not path:
                    layer.prefix = design.prefix
        return self.layers[id(root)]

    def _design_of(self, class_name: str, modules: list[tuple[str, Any]]) -> _Design:
        """A second model whose paths would be taken for the first's puts its name before them."""
        classes = {path: type(module).__name__ for path, module in modules if path}
        # Nothing shows that a lone layer, or a model of unknown size, is a copy of another.
        shapes = self._shapes(modules) if classes else None
        key = hash((class_name, *classes.items(), id(modules[0][1]) if shapes is None else shapes))
        design = self._designs.get(key)
        if design is None:
            roots = [self.layers[id(each)] for _, each in modules if self._owner(each) is each]
            adopted = [layer.design for layer in roots]
            others = [other for other in self._designs.values() if other not in adopted]
            taken = {other.name for other in others}
            numbered = [f"{class_name}#{number}" for number in range(2, _MAX_NAMESAKES + 1)]
            name = next((n for n in [class_name, *numbered] if n not in taken), numbered[-1])
            clashes = any(not other.prefix and other.paths & classes.keys() for other in others)
            design = self._designs[key] = _Design(name, f"{name}." if clashes else "", {*classes})
        return design

    def _shapes(self, modules: list[tuple[str, Any]]) -> frozenset[object] | None:
        """Of all the parameters, or None if one has no shape, as a lazy one has none yet."""
        shapes = set()
        with self._torch._C.DisableTorchFunction():  # or a subclass or a mode would see this
            for path, module in modules:
                for key, parameter in _parameters(module):
                    if self._torch.nn.parameter.is_lazy(parameter) or parameter.is_nested:
                        return None
                    shapes.add((path, key, tuple(parameter.shape)))
        return frozenset(shapes)

    def _name_stranger(self, module: Any, caller: Layer | None) -> Layer:
        """It is not remembered, as another layer may call it next."""
        # Within another stranger it starts afresh, or a recursive model's names would never end.
        prefix = caller.prefix if caller and caller.is_registered else ""
        layer = self._new(module, prefix + _class_name(module))
        layer.root, layer.is_registered = layer.module, False
        return layer

    def _find(self, parent: Any, module: Any) -> str | None:
        """The path from `parent`, through nothing but wrappers and containers."""
        pending, seen = [("", parent)], set()
        while pending:
            prefix, holder = pending.pop()
            if holder is None or id(holder) in seen:
                continue
            seen.add(id(holder))
            wrapped = _wrapped_key(holder)
            for key, child in _children(holder):
                if key == wrapped:
                    pending.append((prefix, child))
                elif child is module:
                    return prefix + key
                elif isinstance(child, self._containers):
                    pending.append((f"{prefix}{key}.", child))
        return None

    def _owner(self, module: Any) -> Any:
        layer = self.layers.get(id(module))
        return layer.root() if layer else None

    def _is_named(self, module: Any) -> bool:
        return self._owner(module) is not None

    def _may_rename(self, module: Any, root: weakref.ref[Any]) -> bool:
        owner = self._owner(module)
        return owner is None or owner is module or owner is root()

    def _new(self, module: Any, path: str) -> Layer:
        layer = Layer()
        layer.module, layer.design, layer.is_registered = weakref.ref(module), None, True
        layer.names, layer.prefix = self._intern(path), f"{path}."
        return layer

    def _add(self, module: Any, path: str, root: weakref.ref[Any]) -> Layer:
        key = id(module)
        layer = self.layers[key] = self._new(module, path)
        # A partial has no frame, which torch.compile would try to compile if it were active.
        layer.module, layer.root = (
            weakref.ref(module, functools.partial(self.layers.pop, key)),
            root,
        )
        return layer
