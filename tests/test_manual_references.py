"""What the manual refers to is there: pages, headings, verbs, options and settings."""

import re

import pytest

from support import manual
from support.command_help import options, verbs


def anchors(page):
    headings = re.findall(r"^#+ (.*)", manual.prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", manual.PAGES)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub("`.*?`", "", manual.prose(page))):
        file, _, anchor = link.partition("#")
        target = manual.PAGES[page].parent / (file or page)
        if not target.exists() or (anchor and anchor not in anchors(target.name)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page_and_verb(cli):
    readme = manual.PAGES["README.md"].read_text()
    assert {"README.md", *re.findall(r"\(docs/([\w-]+\.md)", readme)} == set(manual.PAGES)
    assert set(re.findall(r"^\| `opscope (\w+)", readme, re.M)) == set(verbs(cli))


def test_commands_use_real_options_and_settings(cli):
    known = {verb: options(cli, verb) | {"--help"} for verb in verbs(cli)}
    settings = set(re.findall(r"^  (\w+)=", cli("run", "--help").stdout, re.M))
    used = []
    for page in manual.PAGES:
        inline = re.findall(r"`(opscope .*?)`", manual.prose(page))
        for command in [*inline, *"".join(manual.blocks(page, "sh")).splitlines()]:
            if found := re.search(r"\bopscope (\w+)(.*?)( -- | #|[|;)]|$)", command):
                used += [
                    (page, found[1], word) for word in re.findall(r" (--?[a-z][-a-z]*)", found[2])
                ]
                assert set(re.findall(r"set ([a-z_]+)=", found[2])) <= settings
    assert len(used) > 40
    assert [use for use in used if use[2] not in known.get(use[1], ())] == []
