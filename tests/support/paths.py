"""Places in the source tree."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
EXAMPLES = ROOT / "examples"
PROGRAMS = ROOT / "tests" / "programs"
TOOLS = ROOT / "tests" / "tools"
