"""The folders include each other only as the table in docs/architecture.md says."""

import re

from support.paths import DOCS, ROOT

PUBLIC = "include/opscope/"
ROW = re.compile(r"^\| `(\S+/)` \|.*\|(.*)\|$", flags=re.MULTILINE)
MAY_USE = {
    folder: re.findall(r"`(\S+/)`", used)
    for folder, used in ROW.findall((DOCS / "architecture.md").read_text())
}
SOURCES = sorted(
    path
    for top in ("adapters", "include", "python", "src")
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".c", ".h", ".cpp", ".hpp")
)


def place_of(path):
    """Its nearest folder that has a row, and that row. `adapters/*/` is the row of many."""
    for parent in path.relative_to(ROOT).parents:
        for row in (f"{parent}/", f"{parent.parent}/*/"):
            if row in MAY_USE:
                return f"{parent}/", row
    raise AssertionError(f"the table has no row for {path}")


def usable_from(row):
    return {PUBLIC}.union(*({used} | usable_from(used) for used in MAY_USE[row]))


def headers_included_by(source):
    """Ours only. A name is tried beside the source, and then in each likely folder."""
    for name in re.findall(r'^\s*#\s*include\s*["<](.+)[">]', source.read_text(), re.MULTILINE):
        beside = (source.parent / name).resolve()
        roots = (ROOT / "src", ROOT / "include", *(ROOT / "adapters").iterdir())
        found = [beside] if beside.is_file() else [root / name for root in roots]
        yield from (header for header in found if header.is_file())


def test_every_row_is_a_folder():
    assert [row for row in MAY_USE if not any(ROOT.glob(row))] == []


def test_includes_follow_the_table():
    uses = [(source, header) for source in SOURCES for header in headers_included_by(source)]
    assert {place_of(header)[0] for _, header in uses} >= usable_from("src/cli/")
    breaches = []
    for source, header in uses:
        folder, row = place_of(source)
        if place_of(header)[0] not in {folder, *usable_from(row)}:
            breaches.append(f"{source.relative_to(ROOT)} includes {header.relative_to(ROOT)}")
    assert breaches == []
