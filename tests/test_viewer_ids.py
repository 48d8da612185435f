"""What `convert` repairs so that viewers show other tools' traces rightly: ids, ties and arrows."""

import json
import random

import pytest

from support import chrome, viewers
from support.jobs import stats_of

PLACES = """
    select s.name, pid, tid, process.name, thread.name from slice s
      join thread_track t on t.id = s.track_id join thread using (utid) join process using (upid)
      where s.category = 'id'
"""
ARROWS = """
    select a.name, b.name from flow
      join slice a on a.id = slice_out join slice b on b.id = slice_in order by 1, 2
"""
PARENTS = """
    select c.name, p.name from slice c left join slice p on p.id = c.parent_id
      where c.category = 'tree' and c.dur > 0
"""
ODD_IDS = [0, -1, 2, 2**22, 2**32 + 2, 2**63 + 5, "name"]


def span(category, name, pid, tid, ts, dur):
    return {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur}


def point(phase, number, tid, ts, name="launch"):
    return {
        "ph": phase,
        "cat": name,
        "name": name,
        "id": number,
        "pid": 50,
        "tid": tid,
        "ts": ts,
        "bp": "e",
    }


def spans_on_odd_ids(rank):
    """All at once, so that any two on one track would overlap."""
    places = [(pid, tid) for pid in [*ODD_IDS, 100] for tid in [*ODD_IDS, 100, 101]]
    return [
        span("id", f"{rank}/{pid}/{tid}", pid, tid, 100 * rank + i, 1000)
        for i, (pid, tid) in enumerate(places)
    ]


def spans_with_arrows():
    spans = [
        ("outer", 51, 0, 50),
        ("launch 1", 51, 0, 10),
        ("launch 2", 51, 10, 20),
        ("its child", 51, 12, 3),
        ("straddler", 51, 45, 20),
        ("kernel 1", 52, 5, 20),
        ("kernel 2", 52, 25, 20),
        ("waiter", 52, 46, 30),
        ("backward", 53, 20, 20),
        ("its own child", 53, 21, 2),
    ]
    return [
        *(point("s", 1, 51, 0), point("f", 1, 52, 5)),  # at exactly their slices' starts
        *(point("s", 1, 51, 20), point("f", 1, 52, 25)),  # the same id again, after a child
        *(point("s", 1, 51, 0, "other"), point("f", 1, 53, 30, "other")),
        *(point("s", 2, 51, 60), point("f", 2, 52, 70)),  # from a lane
        point("f", 3, 52, 5),  # with no start
        *(point("s", 4, 51, 500), point("f", 4, 52, 600)),  # in no span
        *(span("arrow", name, 50, tid, ts, dur) for name, tid, ts, dur in spans),
    ]


def tied_tree(rng, parents, parent, start, end):
    """Spans that often start with their parents and touch their siblings, or have no length."""
    while start < end and len(parents) < 600:
        length = rng.randint(0, end - start - (parent is not None))
        name = f"n{len(parents)}"
        if length:
            parents[name] = parent
        yield span("tree", name if length else "empty", 60, 60, start, length)
        if length > 1:
            yield from tied_tree(rng, parents, name, start, start + length)
        start += length + (rng.random() < 0.3)


@pytest.mark.parametrize("output", ["out.json", "out.pftrace"])
def test_ids_ties_and_arrows(cli, tmp_path, output):
    parents, rng = {}, random.Random(5)
    tree = list(tied_tree(rng, parents, None, 0, 500))
    rng.shuffle(tree)
    for rank, more in enumerate([spans_with_arrows() + tree, []]):
        trace = {"distributedInfo": {"rank": rank}, "traceEvents": spans_on_odd_ids(rank) + more}
        (tmp_path / f"{rank}.json").write_text(json.dumps(trace))
    cli("convert", "0.json", "1.json", "-o", output)
    totals, places, arrows, their_parents = viewers.perfetto_import(
        tmp_path / output, PLACES, ARROWS, PARENTS
    )
    assert totals == chrome.stats_totals(stats_of(cli, "0.json", "1.json"))
    assert len(parents) > 100 and dict(their_parents) == parents
    assert arrows == [
        ["launch 1", "backward"],
        ["launch 1", "kernel 1"],
        ["launch 2", "kernel 2"],
        ["straddler", "waiter"],
    ]

    assert len(places) == len({tid for _, _, tid, _, _ in places}) == 2 * 8 * 9
    assert len({pid for _, pid, _, _, _ in places}) == 2 * 8
    for name, pid, tid, process_name, thread_name in places:
        assert 0 < pid < 2**23 and 0 < tid < 2**23
        assert process_name.startswith(f"rank {name[0]}: ")
        assert thread_name or name.endswith(f"/{tid}")

    if output == "out.json":
        assert stats_of(cli, output)["spans"] == stats_of(cli, "0.json", "1.json")["spans"]
        cli("convert", output, "-o", "again.json")
        assert "rank 0: rank" not in (tmp_path / "again.json").read_text()


def pids_after_merging(cli, tmp_path, *files):
    """Each file is a host and the starts of its spans, all with one pid and one tid."""
    for number, (host, starts) in enumerate(files):
        named = {"ph": "M", "name": "process_name", "pid": 9, "args": {"name": "job", "host": host}}
        spans = [span("id", str(number), 9, 9, start, 5) for start in starts]
        (tmp_path / f"{number}.json").write_text(json.dumps([named, *spans]))
    cli("convert", *(f"{number}.json" for number in range(len(files))), "-o", "out.json")
    return [
        (span.pid, span.tid) for span in chrome.spans(chrome.load_events(tmp_path / "out.json"))
    ]


def test_a_pid_is_shared_only_on_one_host_and_at_different_times(cli, tmp_path):
    images = [("a", [100]), ("a", [10]), ("a", [50])]
    assert pids_after_merging(cli, tmp_path, *images) == [(9, 9)] * 3
    for other in [("b", [200]), ("a", [102]), ("", [200])]:
        first, second = pids_after_merging(cli, tmp_path, ("a", [100]), other)
        assert first == (9, 9) and 9 not in second

    # It starts long before the first, and is found to overlap it only after many events.
    places = pids_after_merging(cli, tmp_path, ("a", [9002]), ("a", range(0, 10000, 10)))
    assert places[0] == (9, 9) and 9 not in places[1 + 900]
