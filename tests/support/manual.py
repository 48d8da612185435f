"""The README and the pages of docs/, and the examples in them."""

import re

from . import paths

PAGES = {path.name: path for path in [paths.ROOT / "README.md", *sorted(paths.DOCS.glob("*.md"))]}


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)
    return [text for its_language, text in found if its_language == language]


def prose(page):
    return re.sub(r"^```.*?^```", "", PAGES[page].read_text(), flags=re.M | re.S)
