"""Finding the modules whose methods are running, on each Python that we support."""

import os
import sys

import pytest

from support import paths


@pytest.mark.parametrize("which", ["", "OLDEST", "CONDA", "NEWEST"])
def test_callers_are_found_without_a_trace_on_each_python(run, python_script, which):
    variable = f"OPSCOPE_TEST_{which}_PYTHON"
    python = os.environ.get(variable) if which else sys.executable
    source = paths.ROOT / "adapters/python/opscope_adapters/torch_callers.py"
    script = python_script(f"""
        import runpy, sys
        source = runpy.run_path({str(source)!r})

        def look():
            return source["calling_methods"](Model)

        class Model:
            def plain(self, other):
                kept = locals()
                other = later = None
                found = self.captured(1)
                assert kept == {{"self": self, "other": 0}}, kept
                return found

            def captured(self, a):
                return next(self.generator(lambda: (a, self)))

            def generator(self, _):
                yield Model().deleted()

            def deleted(self):
                del self
                return Model().deleted_cell()

            def deleted_cell(self):
                lambda: self
                del self
                return look()

        model = Model()
        references = sys.getrefcount(model)
        assert model.plain(0) == [(model, name) for name in ("plain", "captured", "generator")]
        __import__("gc").collect()
        assert sys.getrefcount(model) == references
    """)
    run([python or pytest.skip(f"{variable} is not set"), script])
