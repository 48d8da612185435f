"""Perfetto's protobuf as a recording writes it, with Perfetto's own importer as the judge."""

import json
import resource
import signal
import zlib

import pytest

from support import chrome, viewers
from support.jobs import autostart, files_in, finish, stats_of, tell, warnings_in

UNFINISHED = "select name from slice where category = 'unfinished' order by ts"
DROPPED = "select sum(extract_arg(arg_set_id, 'debug.dropped')) from slice where name = 'gap'"
ARROWS = """
    select a.name, b.name, count(*) from flow
      join slice a on a.id = slice_out join slice b on b.id = slice_in group by 1, 2
"""
PROCESSES = "select pid, name from process where pid > 0 order by pid"


def counts(totals):
    return {name: total.count for (category, name), total in totals.items() if category == "test"}


def fields(data):
    """(number, value) for each field of a protobuf message that has only varints and bytes."""
    at = 0

    def varint():
        nonlocal at
        value = shift = 0
        while True:
            value |= (data[at] & 0x7F) << shift
            at, shift = at + 1, shift + 7
            if data[at - 1] < 0x80:
                return value

    while at < len(data):
        tag, value = varint(), varint()
        if tag & 7 == 2:
            value, at = data[at : at + value], at + value
        yield tag >> 3, value
    assert at == len(data), "the last field is cut off"


def compressed_parts(path):
    packets = (packet for _, packet in fields(path.read_bytes()))
    return [value for packet in packets for number, value in fields(packet) if number == 50]


def test_every_kind_of_event_recorded_killed_and_recovered(cli, c_program, journals, tmp_path):
    """Under `run` the same events also go to an .ops file, which `stats` can read."""
    workload = [c_program("ops_workload.c"), "5", "30000", "kill"]
    result = cli(
        *("run", "-o", "t.ops", "--set", f"journal_dir={journals}", "--", "env"),
        *("OPSCOPE_FILENAME=t.pftrace", "OPSCOPE_AUTOSTART=1", *workload),
        check=False,
    )
    assert result.returncode == -signal.SIGKILL
    cli("convert", "t.ops", "-o", "converted.pftrace")
    ours = chrome.stats_totals(stats_of(cli, "t.ops"))
    assert ours["work", "burst"].count == 150000

    for trace in (tmp_path / "t.pftrace", tmp_path / "converted.pftrace"):
        totals, unfinished, arrows, arguments, counters, threads, lanes = viewers.perfetto_import(
            trace,
            UNFINISHED,
            ARROWS,
            "select distinct key, display_value from args join slice using (arg_set_id)"
            " where name = 'add' order by 1",
            "select name, unit, count(*), max(value) from counter"
            " join process_counter_track t on t.id = track_id group by 1 order by 1",
            "select distinct name from thread where name is not null and tid > 0 order by 1",
            "select distinct t.name from slice s join process_track t on t.id = track_id"
            " where s.name in ('reported', 'handed over') order by 1",
        )
        assert {key: totals[key] for key in ours} == ours
        assert totals["note", "tick"] == (5, 0)
        assert unfinished == [["never ended"]]
        assert sum(count for _, _, count in arrows) == 5
        assert dict(arguments) == {
            "debug.device": "gpu/1",
            "debug.fused": "true",
            "debug.mode": "symbolic",
            "debug.scale": "0.5",
            "debug.shape": "2\u00d73",
        }
        assert [row[:3] for row in counters] == [
            ["Memory: cpu/0", "bytes", 9],
            ["loss", None, 5],
            ["queue", None, 5],
        ]
        assert [row[3] for row in counters[1:]] == [pytest.approx(1 / 3), 3]
        assert threads == [["even"], ["helper"]]
        assert lanes[0] == ["device"] and lanes[1][0].endswith(" (overlapping)")

        assert trace.stat().st_size < 6 * 150000
        parts = compressed_parts(trace)
        assert len(parts) > 5 and max(len(zlib.decompress(part)) for part in parts) < 500_000
    assert arrows == [["from", "to", 5]]
    assert files_in(journals) == []


def test_valid_while_it_grows_and_after_a_restart(cli, converse, actor, journals, tmp_path):
    trace, copy = tmp_path / "t.pftrace", tmp_path / "copy.pftrace"
    trace.write_bytes(b"\n\x02P\x01")
    process = converse([actor, "-"], env=autostart(trace, journals))
    pid = int(tell(process, "pid"))
    # Enough to make a long provisional tail, which shorter ones must then cover.
    for command in [
        *(f"open:{zlib.crc32(bytes(i + 1))}{zlib.crc32(bytes([i]))}" for i in range(60)),
        "spans:3:first",
        "dump",
    ]:
        tell(process, command)
    for command in [*["close"] * 59, "dump", "stop", "start", "spans:4:second", "dump"]:
        tell(process, command)
    copy.write_bytes(trace.read_bytes())
    tell(process, "fork:5:child")
    tell(process, "spans:6:last")
    process.kill()
    process.wait()

    totals, unfinished = viewers.perfetto_import(copy, UNFINISHED)
    assert (counts(totals)["first"], counts(totals)["second"]) == (3, 4)
    assert (len(counts(totals)), len(unfinished)) == (61, 1)

    newcomer = converse([actor, "spans:1:new"], env=autostart(trace, journals))
    assert "awaits `opscope recover" in finish(newcomer)
    (tmp_path / f"t.{newcomer.pid}.pftrace").unlink()
    assert f"recovered process {pid}" in cli("recover", trace).stderr
    assert str(journals).encode() not in trace.read_bytes()

    assert (tmp_path / "t.prev.pftrace").read_bytes() == b"\n\x02P\x01"
    (child,) = tmp_path.glob("t.[0-9]*.pftrace")
    copy.write_bytes(trace.read_bytes() + child.read_bytes())
    totals, unfinished, processes = viewers.perfetto_import(copy, UNFINISHED, PROCESSES)
    assert {"first": 3, "second": 4, "child": 5, "last": 6}.items() <= counts(totals).items()
    assert len(unfinished) == 1
    assert dict(processes) == {pid: "actor", int(child.name.split(".")[1]): "actor"}


def test_a_failed_append_is_taken_back_and_counted(converse, actor, journals, tmp_path):
    process = converse([actor, "-"], env=autostart("t.pftrace", journals))
    for command in ("open:outer", "spans:10:early", "dump"):
        tell(process, command)
    unlimited = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (4096, unlimited[1]))
    tell(process, "spans:100000:job")
    assert "File too large" in tell(process, "dump")
    (tmp_path / "full.pftrace").write_bytes((tmp_path / "t.pftrace").read_bytes())
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, unlimited)
    tell(process, "spans:7:job")
    tell(process, "close")
    assert len(warnings_in(finish(process))) == 1

    for name, made in (("full.pftrace", 100010), ("t.pftrace", 100018)):
        totals, [[dropped]] = viewers.perfetto_import(tmp_path / name, DROPPED)
        assert dropped > 90000 and counts(totals)["early"] == 10
        assert sum(counts(totals).values()) + dropped == made


def test_an_arrow_survives_a_kill_within_its_span_and_a_new_name_shows(
    cli, run, c_program, journals, tmp_path
):
    program = c_program(
        """
        #include <opscope/adapter.h>
        #include <signal.h>
        int main(void)
        {
            opscope_name arrow = opscope_intern("test", "arrow");
            opscope_span from = opscope_begin(opscope_intern("test", "from"));
            uint64_t flow = opscope_adapter_flow_start(from, arrow);
            opscope_dump(false);
            opscope_set_process_name("renamed");
            opscope_end(from);
            opscope_span to = opscope_begin(opscope_intern("test", "to"));
            opscope_adapter_flow_end(to, arrow, flow);
            opscope_end(to);
            raise(SIGKILL);
        }
        """
    )
    run([program], env=autostart("t.pftrace", journals), check=False)
    cli("recover", "t.pftrace")
    _, arrows, parents, processes = viewers.perfetto_import(
        tmp_path / "t.pftrace",
        ARROWS,
        "select p.name from slice c join slice p on p.id = c.parent_id where c.name = 'arrow'",
        PROCESSES,
    )
    assert (arrows, parents) == ([["arrow", "to", 1]], [["from"]])
    assert [name for _, name in processes] == ["renamed"]


def test_run_gathers_a_latecomer_and_an_exec(cli, converse, opscope, actor, journals, tmp_path):
    script = (
        f"exec 3<&0; {actor} - <&3 & until [ -e go ]; do sleep 0.01; done; "
        f"{actor} spans:2:before exec:{actor} spans:3:after"
    )
    launcher = converse(
        [opscope, "run", "-o", "t.pftrace", "--set", f"journal_dir={journals}", "sh", "-c", script]
    )
    tell(launcher, "spans:4:late")
    (tmp_path / "go").touch()
    assert launcher.wait() == 0
    summary = finish(launcher)
    assert "before" in summary and "opscope recover t.pftrace" in summary
    cli("recover", "t.pftrace")

    assert files_in(tmp_path) == ["go", "t.pftrace"]
    totals, processes = viewers.perfetto_import(tmp_path / "t.pftrace", PROCESSES)
    assert counts(totals) == {"before": 2, "after": 3, "late": 4}
    assert [name for _, name in processes] == ["actor", "actor"]

    refusal = cli("stats", "t.pftrace", check=False)
    assert refusal.returncode == 2 and "Perfetto's protobuf" in refusal.stderr


def test_a_block_in_python_has_its_table(python, tmp_path):
    result = python(
        """
        import opscope
        with opscope.profile("t.pftrace") as p:
            with opscope.span("step"):
                pass
        print(p.table(format="json"))
        """
    )
    assert [row["name"] for row in json.loads(result.stdout)["spans"]] == ["step"]
    assert any(b"step" in zlib.decompress(x) for x in compressed_parts(tmp_path / "t.pftrace"))


def test_odd_names_and_tangled_threads(cli, c_program, tmp_path):
    cli("run", "-o", "t.ops", "--", c_program("awkward_trace.c"))
    cli("convert", "t.ops", "-o", "t.pftrace")
    ours = chrome.stats_totals(stats_of(cli, "t.ops"))
    theirs = viewers.perfetto_totals(tmp_path / "t.pftrace")
    assert {key: theirs.get(key) for key in ours} == ours
