"""Reads how nn.Modules hold one another, without running their code."""

from __future__ import annotations

from typing import Any, Iterator, Tuple

Route = Tuple[Any, ...]  # the keys that lead from one module down to another

# torch's modules that stand in for another, and its name within them. They add nothing to a path.
_WRAPPERS = {
    "CheckpointWrapper": "_checkpoint_wrapped_module",
    "DataParallel": "module",
    "DistributedDataParallel": "module",
    "FullyShardedDataParallel": "_fsdp_wrapped_module",
    "OffloadWrapper": "_checkpoint_wrapped_module",
    "OptimizedModule": "_orig_mod",
}


def children(module: Any) -> list[tuple[Any, Any]]:
    modules = vars(module).get("_modules") or {}  # a ScriptModule's is no dict
    return [(key, child) for key, child in list(modules.items()) if child is not None]


def _wrapped_key(module: Any) -> str | None:
    for kind in type(module).__mro__:
        if kind.__name__ in _WRAPPERS and kind.__module__.startswith("torch."):
            return _WRAPPERS[kind.__name__]
    return None


def class_name(module: Any) -> str:
    wrapped = dict(children(module)).get(_wrapped_key(module) or "")
    if wrapped is not None:
        return class_name(wrapped)
    return (
        str(getattr(module, "original_name", "")) if _is_script(module) else type(module).__name__
    )


def _is_script(module: Any) -> bool:
    return type(module).__module__.startswith("torch.jit.") and hasattr(module, "original_name")


def walk(
    root: Any, through: Any = object, start: tuple[str, Route] = ("", ())
) -> Iterator[tuple[str, Route, Any]]:
    """As named_modules(), which a class may have overridden: a shared module has its first path.

    It goes into the root, what that wraps, and instances of `through`.
    """
    seen = set()
    pending: list[tuple[str, Route, Any]] = [(*start, root)]
    while pending:
        path, route, module = pending.pop()
        if id(module) in seen:
            continue
        seen.add(id(module))
        yield path, route, module
        if path == start[0] or issubclass(type(module), through):
            wrapped = _wrapped_key(module)
            for key, child in reversed(children(module)):
                below = path if key == wrapped else f"{path}.{key}".lstrip(".")
                pending.append((below, (*route, key), child))


def holds_directly(parent: Any, module: Any, through: Any) -> bool:
    """Whether walk() would find it, at a fraction of the cost."""
    pending, seen = [parent], set()
    while pending:
        holder = pending.pop()
        if id(holder) not in seen:
            seen.add(id(holder))
            wrapped = _wrapped_key(holder)
            for key, child in children(holder):
                if child is module:
                    return True
                if key == wrapped or issubclass(type(child), through):
                    pending.append(child)
    return False


def parameters(module: Any) -> list[tuple[str, Any]]:
    """DataParallel's replicas keep theirs under another name."""
    groups = [vars(module).get(key) or {} for key in ("_parameters", "_former_parameters")]
    return [(key, each) for group in groups for key, each in group.items() if each is not None]
