"""The Python side of opscope's adapters, shared by the package and by `opscope run`.

It runs in any Python from 3.8, where opscope may not be installed, so it uses only the standard
library. It is imported at start-up, so all but the hook on imports is loaded on demand.
"""

import sys

from . import imports


def install() -> None:
    """Attach to each runtime once it is imported. Calling this again does no harm."""
    imports.call_after_import("torch", attach)
    imports.call_after_import("multiprocessing.process", _follow_workers)


def attach() -> None:
    """Attach to the runtimes that are loaded, if something is recording. Raises no Exception."""
    if "torch._C" in sys.modules:
        from . import pytorch

        pytorch.attach()


def _follow_workers() -> None:
    from . import workers

    workers.follow()
