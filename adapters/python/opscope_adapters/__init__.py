"""The Python side of opscope's adapters, shared by the package and by `opscope run`.

It runs in any Python from 3.8, where opscope may not be installed, so it uses only the standard
library. It is imported at start-up, so all but the hook on imports is loaded on demand.
"""

import os
import sys

from . import imports


def install() -> None:
    """Attach to each runtime once it is imported. Calling this again does no harm."""
    imports.call_after_import("torch", attach)
    imports.call_after_import("multiprocessing.process", _follow_workers)
    if os.path.basename(os.environ.get("CUDA_INJECTION64_PATH", "")) == "libopscope_cuda.so":
        imports.call_after_import("torch.autograd.profiler", _share_cupti)
    if _is_under_run() or os.environ.get("MXNET_PROFILER_AUTOSTART"):
        # If it is loaded already, the program may have been using its profiler.
        is_in_time = _is_under_run() and "mxnet" not in sys.modules
        imports.call_after_import("mxnet", lambda: _attach_mxnet(records=is_in_time))
    if _is_under_run():
        imports.call_after_import("mxnet.libinfo", _precede_mxnet_at_exit)
        imports.call_after_import("onnxruntime", _attach_onnx_runtime)


def attach() -> None:
    """Attach to the runtimes that are loaded, if something is recording. Raises no Exception."""
    if "torch._C" in sys.modules:
        from . import pytorch

        pytorch.attach()


def _follow_workers() -> None:
    from . import workers

    workers.follow()


def _share_cupti() -> None:
    from . import cuda

    cuda.make_way()


def _is_under_run() -> bool:
    return os.environ.get("OPSCOPE_RUN", "").startswith("/")


def _precede_mxnet_at_exit() -> None:
    """Our exit handler is registered before MXNet's, so it runs once the engine has finished."""
    from . import exits  # noqa: F401


def _attach_mxnet(*, records: bool) -> None:
    from . import mxnet_autostart

    mxnet_autostart.make_way()
    if records:
        from . import mxnet

        mxnet.attach()


def _attach_onnx_runtime() -> None:
    from . import onnx_runtime

    onnx_runtime.attach()
