"""The program's capture, as `profile` and `profiler` both drive it.

Every call that can turn recording on or off goes through here, since that is when the runtimes'
adapters are attached, or take their hooks out.
"""

import importlib.util
import os
import sys
from typing import TYPE_CHECKING

from opscope import _dynamo, _native

Setting = tuple[bytes, bytes]


def _load_adapters() -> object:
    """The adapters lie outside this package, as `opscope run` needs them without it."""
    name = "opscope_adapters"
    if name not in sys.modules:
        path = os.path.join(os.path.dirname(__file__), "share", "opscope", name, "__init__.py")
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


if TYPE_CHECKING:
    import opscope_adapters as _adapters
else:
    _adapters = _load_adapters()


def encode_setting(key: object, value: object) -> Setting:
    if value is None and key in ("filename", "file_name"):  # str() would make a name of it
        raise _native.Error(f"cannot set {key!r} to None; '/dev/null' keeps statistics only")
    if not isinstance(value, str | bytes | os.PathLike):
        value = str(value)
    try:
        setting = os.fsencode(str(key)), os.fsencode(value)
    except UnicodeEncodeError as error:
        raise _native.Error(f"cannot set {key!r} to {value!r}: {error.reason}") from None
    if any(b"\0" in part for part in setting):
        raise _native.Error(f"cannot set {key!r} to {value!r}: a setting cannot hold NUL")
    return setting


def attach() -> None:
    _adapters.attach()


def configure(settings: list[Setting]) -> None:
    _native.configure(*settings)
    _adapters.attach()


def start() -> None:
    _native.start()
    _adapters.attach()


def stop() -> None:
    _native.stop()
    _adapters.attach()


def resume() -> None:
    _native.resume()
    _adapters.attach()


_adapters.install()
_adapters.imports.call_after_import("torch._dynamo", _dynamo.teach)
