"""Installs opscope's adapters in a Python under `opscope run`, and gets out of the way.

The launcher puts this folder first in PYTHONPATH, where it stays for child processes. The
interpreter may be of any age, so this file must parse as Python 2 too.
"""

import os
import sys

here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
sys.path_importer_cache.pop(here, None)

if sys.version_info >= (3, 8):  # noqa: UP036
    share = os.path.dirname(here)
    sys.path.insert(0, share)
    try:
        import opscope_adapters

        opscope_adapters.install()
    except Exception as error:
        if sys.stderr:
            sys.stderr.write("opscope: cannot install the Python adapters: " + repr(error) + "\n")
    finally:
        sys.path.remove(share)
        sys.path_importer_cache.pop(share, None)

# The reference keeps old interpreters from clearing this module while it runs.
this_module = sys.modules.pop(__name__)

# The program's own. If it has none, `site` ignores the ImportError, as it would have anyway.
__import__("sitecustomize")
