"""What `opscope why` and Perfetto make of a trace's jobs."""

import json

ARROWS = """
    select a.name, b.name, count(*) from flow
      join slice a on a.id = slice_out join slice b on b.id = slice_in group by 1, 2
"""


def blamed(cli, *files):
    """{wait: the names of the work that it is blamed on, the greatest first}"""
    waits = json.loads(cli("why", *files, "--format", "json").stdout)["waits"]
    return {
        wait["name"]: [
            cause["name"]
            for cause in sorted(wait["causes"], key=lambda cause: -cause["ns"])
            if cause["kind"] == "work"
        ]
        for wait in waits
    }
