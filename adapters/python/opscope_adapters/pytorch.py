"""Loads the PyTorch shim, building it first if need be. It is given torch, and never imports it."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
from pathlib import Path
from types import ModuleType

from . import (
    library,
    shim_cache,
    torch_custom,
    torch_distributed,
    torch_emit,
    torch_layers,
    torch_loader,
    torch_memory,
    torch_recipe,
    torch_steps,
    workers,
)

# Holds the key of a shim that could not be built, so that children neither retry nor repeat it.
_FAILED_VARIABLE = "_OPSCOPE_TORCH_FAILED"

_settled = False  # attached, or given up
_shim: ctypes.CDLL | None = None  # once attached
_layers: torch_layers.Layers | None = None
_layers_failed = False
_steps: torch_steps.Steps | None = None
_steps_failed = False
_loaders_settled = False


def attach() -> None:
    """Also called when a recording ends, to take out what is no longer wanted."""
    if not _settled and "torch.version" in sys.modules:
        _attach_shim()
    if _shim and not _layers_failed:
        _update_layers(_shim)
    if "torch.optim.optimizer" in sys.modules and not _steps_failed:
        _update_steps()
    if "torch.utils.data.dataloader" in sys.modules and not _loaders_settled:
        _attach_loaders()
    torch_distributed.attach()


def _attach_shim() -> None:
    global _settled, _shim
    try:
        if not library.load().opscope_adapter_wants() & library.WANTS_ADAPTERS_READY:
            return
        workers.name_current()
        shim = library.find_loaded(torch_recipe.SONAME) or _load_shim(sys.modules["torch"])
        if shim:
            _start(shim)
            _shim = shim
    except Exception as error:
        if not _settled:
            library.say(f"PyTorch operators will not be recorded: {error}")
    _settled = True


def _update_layers(shim: ctypes.CDLL) -> None:
    global _layers, _layers_failed
    try:
        if library.load().opscope_adapter_wants() & library.WANTS_LAYERS_READY:
            _layers = _layers or torch_layers.Layers(sys.modules["torch"], shim)
            _layers.turn_on()
        elif _layers:
            _layers.turn_off()
    except Exception as error:
        _layers_failed = True
        library.say(f"PyTorch layers will not be recorded: {error!r}")


def _update_steps() -> None:
    """Steps need no shim, so a schedule works even where there is no compiler."""
    global _steps, _steps_failed
    try:
        if library.load().opscope_adapter_wants() & library.WANTS_STEPS_READY:
            _steps = _steps or torch_steps.Steps(sys.modules["torch"])
            _steps.turn_on()
        elif _steps:
            _steps.turn_off()
    except Exception as error:
        _steps_failed = True
        library.say(f"PyTorch optimizers will not mark steps: {error!r}")


def _attach_loaders() -> None:
    """This needs no shim either."""
    global _loaders_settled
    try:
        if not library.load().opscope_adapter_wants() & torch_loader.WANTED:
            return
        torch_loader.attach()
    except Exception as error:
        library.say(f"waits for a DataLoader will not be recorded: {error!r}")
    _loaders_settled = True


def _start(shim: ctypes.CDLL) -> None:
    torch_memory.attach(sys.modules["torch"], shim)
    if shim.opscope_torch_attach(_cuda_is_unusable()) != 0:
        raise shim_cache.BuildError("the recorder has no room for another adapter")
    atexit.register(shim.opscope_torch_freeze)
    try:
        torch_custom.attach(sys.modules["torch"], shim)
    except Exception as error:
        library.say(f"PyTorch's custom operators will show as plain ones: {error!r}")
    try:
        torch_emit.attach(sys.modules["torch"])
    except Exception as error:
        library.say(f"emit_itt and emit_nvtx will repeat PyTorch's operators: {error!r}")


def _cuda_is_unusable() -> bool:
    """True for a CUDA build on a machine with no driver, whose operators are all on the CPU.

    torch.cuda.is_available() would initialise the driver, which breaks a later fork.
    """
    if not getattr(sys.modules["torch.version"], "cuda", None):
        return False
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return True
    return False


def _load_shim(torch: ModuleType) -> ctypes.CDLL | None:
    recipe = torch_recipe.recipe(Path(str(torch.__file__)).parent)
    if os.environ.get(_FAILED_VARIABLE) == recipe.key:
        return None
    try:
        return shim_cache.load(recipe)
    except shim_cache.BuildError:
        os.putenv(_FAILED_VARIABLE, recipe.key)  # the program's os.environ stays as it was
        raise
