"""Places in the source tree."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
EXAMPLES = ROOT / "examples"
PROGRAMS = ROOT / "tests" / "programs"
RELEASED = ROOT / "tests" / "released"
TOOLS = ROOT / "tests" / "tools"
SHARED = Path(os.environ.get("OPSCOPE_TEST_SHARED", ROOT.parent / "shared"))  # may be absent
