"""Several hosts' traces on one clock: in `ranks`, and in what `convert` and the others read."""

import gzip
import json
import os
import random
from collections import defaultdict

import pytest

from support import chrome, launchers, ops_builder, ops_reader, viewers
from support.rank_simulation import START, STYLES, Job, ask, training_job

SEEDS = range(int(os.environ.get("OPSCOPE_TEST_SEEDS", "25")) // 5)
MS = 10**6


def skewed(errors):
    """A clock for Job.write(), from {host: (offset in microseconds, drift in parts a million)}."""

    def clock(rank, time):
        offset, drift = errors.get(rank.host, (0, 0))
        return round(time + offset + (time - START) * drift / 1e6, 3)

    return clock


def clocks(cli, *arguments):
    return {clock["host"]: clock for clock in ask(cli, *arguments)["clocks"]}


def corrected(clock, ns):
    return ns + clock["offset_ns"] + (ns - clock["at_ns"]) * clock["drift_ppb"] // 10**9


def assert_within_uncertainty(found, job, clock):
    """Returns the greatest error, in nanoseconds."""
    by_host, worst = {rank.host: rank for rank in job.ranks}, 0
    for host, rank in by_host.items():
        for time in (START, rank.now):
            wanted = round(clock(by_host[found[host]["reference"]], time) * 1000)
            error = abs(corrected(found[host], round(clock(rank, time) * 1000)) - wanted)
            assert error <= found[host]["uncertainty_ns"] + 2, host
            worst = max(worst, error)
    return worst


def moved(found):
    return {host for host, clock in found.items() if clock["offset_ns"] or clock["drift_ppb"]}


def timeline(path):
    """{rank: [(start, end, name)]} of a JSON or .ops file, in nanoseconds since the epoch."""
    spans = defaultdict(list)
    if path.suffix == ".ops":
        for stream in ops_reader.read(path).streams:
            spans[int(stream.host.removeprefix("node"))] += [
                (stream.correct(span.start), stream.correct(span.end), span.name[1])
                for span in stream.spans
            ]
    else:
        document = chrome.load_document(path)
        events, base = document["traceEvents"], document.get("baseTimeNanoseconds", 0)
        ranks = {e["pid"]: e["args"]["rank"] for e in events if e["name"] == "process_name"}
        for event in (event for event in events if event["ph"] == "X"):
            start = base + chrome.nanoseconds(event["ts"])
            end = start + chrome.nanoseconds(event["dur"])
            spans[ranks[event["pid"]]].append((start, end, event["name"]))
    return {rank: sorted(each) for rank, each in spans.items()}


def greatest_distance(one, other):
    assert one.keys() == other.keys()
    pairs = [pair for rank in one for pair in zip(one[rank], other[rank], strict=True)]
    assert pairs
    return max(abs(a[edge] - b[edge]) for a, b in pairs for edge in (0, 1))


def as_ops(cli, paths):
    for path in paths:
        cli("convert", path, "-o", path.with_suffix(".ops"))
    return [path.with_suffix(".ops") for path in paths]


# ---- A real job ----


def plant(cli, source, rank, offset_ms, drift_ppm):
    """The same trace as if from a host of its own, whose clock is that wrong."""
    true, path = source.with_name(f"true{rank}.json"), source.with_name(f"host{rank}.json")
    cli("convert", source, "-o", true)
    document = json.loads(true.read_text())
    for event in document["traceEvents"]:
        event["pid"] = 4242
        if event["name"] == "process_name":
            event["args"]["host"] = f"node{rank}"
        if "ts" in event and event["ph"] != "M":
            event["ts"] = round(event["ts"] * (1 + drift_ppm / 1e6), 3)
        if "dur" in event:
            event["dur"] = round(event["dur"] * (1 + drift_ppm / 1e6), 3)
    document["baseTimeNanoseconds"] += offset_ms * MS
    document.pop("opscope", None)  # its interval is of the true times
    path.write_text(json.dumps(document))
    return path, timeline(true)[rank]


def assert_planted_errors_are_corrected(cli, files, tmp_path):
    errors = [(0, 0), (50, 900), (0, 0), (-50, -400)]
    planted = [plant(cli, file, rank, *errors[rank]) for rank, file in enumerate(files)]
    paths, truth = [path for path, _ in planted], dict(enumerate(spans for _, spans in planted))
    answer = ask(cli, *paths)
    assert answer["matched"] >= 300
    found = {clock["host"]: clock for clock in answer["clocks"]}
    assert moved(found) == {"node1", "node3"}

    cli("convert", *as_ops(cli, paths), "-o", "merged.ops")
    merged = timeline(tmp_path / "merged.ops")
    for rank, spans in truth.items():
        error = greatest_distance({rank: merged[rank]}, {rank: spans})
        assert error < MS
        assert error <= found[f"node{rank}"]["uncertainty_ns"] + 2


def test_offset_and_drift_planted_in_a_real_job_are_corrected(cli, spawn, c_program, tmp_path):
    files = [tmp_path / f"rank{rank}.ops" for rank in range(4)]
    settings = {"WORLD_SIZE": 4, "OPSCOPE_AUTOSTART": 1, "OPSCOPE_JOURNAL_DIR": tmp_path}
    command = [c_program("barrier_rank.c"), "arrivals", 600]
    job = [
        spawn(command, env=settings | {"RANK": rank, "OPSCOPE_FILENAME": file})
        for rank, file in enumerate(files)
    ]
    assert [process.wait(timeout=300) for process in job] == [0] * 4
    assert_planted_errors_are_corrected(cli, files, tmp_path)


def test_the_same_in_a_real_mpi_job(cli, run, prefix, c_program, tmp_path):
    launcher = launchers.mpirun(4)
    program = c_program("mpi_job.c", compiler="mpicc")
    run(
        [*launcher, prefix / "bin" / "opscope", "run", "--", program, 600, "none", 500], timeout=300
    )
    assert_planted_errors_are_corrected(cli, sorted(tmp_path.glob("profile.rank*.ops")), tmp_path)


# ---- The fit ----


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("seed", SEEDS)
def test_the_truth_is_within_the_stated_uncertainty(cli, tmp_path, style, seed):
    dice = random.Random(seed)
    job = training_job(dice, 8, 60, style, ranks_a_host=dice.choice([1, 2]))
    errors = {
        rank.host: (dice.uniform(-60_000, 60_000), dice.uniform(-200, 200))
        for rank in job.ranks
        if dice.random() < 0.7
    }
    found = clocks(cli, *job.write(tmp_path, skewed(errors)))
    assert assert_within_uncertainty(found, job, skewed(errors)) < MS // 2
    assert all(clock["uncertainty_ns"] < 2 * MS for clock in found.values())
    assert not any(clock["contradictions"] for clock in found.values())


def rounds_of_messages(shape, ranks):
    ring = list(zip(ranks, ranks[1:] + ranks[:1], strict=True))
    if shape == "ring":
        return [ring]
    if shape == "halo":
        return [ring + [pair[::-1] for pair in ring]]
    tree = [(ranks[(at - 1) // 2], ranks[at]) for at in range(1, len(ranks))]
    links = tree if shape == "tree" else ring[:-1]
    return [[pair] for pair in links] + [[pair[::-1]] for pair in reversed(links)]


def job_of_neighbours(dice, size, rounds):
    """The job, which meets as a whole only at its start, and its hosts' wrong clocks."""
    job = Job(size, ranks_a_host=1)
    job.work("import", lambda rank: dice.randrange(200_000))
    job.collective("barrier")
    for _ in range(60):
        job.work("layer", lambda rank: 4000 * (1 + dice.expovariate(1) * 0.1))
        for pairs in rounds:
            job.exchange(pairs)
    errors = {
        rank.host: (dice.uniform(-60_000, 60_000), dice.uniform(-200, 200))
        for rank in job.ranks
        if dice.random() < 0.7
    }
    return job, skewed(errors)


@pytest.mark.parametrize("shape", ["ring", "halo", "pipeline", "tree"])
@pytest.mark.parametrize("seed", SEEDS)
def test_neighbours_need_not_be_in_the_order_of_their_ranks(cli, tmp_path, shape, seed):
    dice = random.Random(seed)
    job, clock = job_of_neighbours(dice, 12, rounds_of_messages(shape, dice.sample(range(12), 12)))
    found = clocks(cli, *job.write(tmp_path, clock))
    assert assert_within_uncertainty(found, job, clock) < MS // 2


# The first two lead the fit to drifts of thousands of parts a million.
@pytest.mark.parametrize("seed", [100, 200, *SEEDS])
def test_groups_that_met_only_once_are_within_the_stated_uncertainty(cli, tmp_path, seed):
    dice, ranks = random.Random(seed), list(range(8))
    dice.shuffle(ranks)
    rounds = rounds_of_messages("ring", ranks[:4]) + rounds_of_messages("ring", ranks[4:])
    job, clock = job_of_neighbours(dice, 8, rounds)
    assert_within_uncertainty(clocks(cli, *job.write(tmp_path, clock)), job, clock)


@pytest.mark.parametrize("style", STYLES)
def test_clocks_that_nothing_contradicts_are_not_moved(cli, tmp_path, style):
    job = training_job(random.Random(1), 4, 20, style, ranks_a_host=1)
    paths = job.write(tmp_path, skewed({} if style == "broadcast" else {"node2": (15, 0)}))
    assert moved(clocks(cli, *paths)) == set()
    assert "No host's times were moved. Every clock is within" in cli("ranks", *paths).stdout


def test_slow_exits_do_not_pass_for_an_offset(cli, tmp_path):
    job = Job(2, ranks_a_host=1)
    for step in range(100):
        job.work("work", lambda rank, step=step: 6000 if rank == step % 2 else 1000)
        job.collective(
            "barrier", transfer=lambda rank, step=step: 50 + 3000 * rank * (step % 9 > 0)
        )
    clock = skewed({"node1": (50_000, 0)})
    assert assert_within_uncertainty(clocks(cli, *job.write(tmp_path, clock)), job, clock) < 5000


def test_the_straggler_is_the_same_once_a_clock_is_corrected(cli, tmp_path):
    def extra(rank, step, operator):
        return 4000 * (rank == 2 and operator == "mlp")

    job = training_job(random.Random(0), 4, 50, extra=extra, ranks_a_host=1)
    paths = job.write(tmp_path, skewed({"node0": (50_000, 100)}))
    answer = ask(cli, *paths)
    assert answer["stragglers"] == [2]
    for row, rank in zip(answer["ranks"], job.ranks, strict=True):
        assert row["waited_ns"] == pytest.approx(rank.waited * 1000, abs=5 * MS)
    assert moved(clocks(cli, *paths)) == {"node0"}  # the odd one out, though it has rank 0
    assert "Moved the times of node0 by up to 50.0 ms" in cli("ranks", *paths).stdout

    late = clocks(cli, *job.write(tmp_path / "late", skewed({"node2": (50_000, 0)})))["node2"]
    assert late["offset_ns"] == pytest.approx(-50 * MS, abs=100_000)

    raw = ask(cli, "--no-align", *paths)
    assert raw["clocks"] == []
    assert raw["ranks"][0]["waited_ns"] < answer["ranks"][0]["waited_ns"] / 4


@pytest.mark.parametrize("part", [("--steps", "10-30"), ("--from", "280ms", "--to", "400ms")])
def test_spans_clipped_by_a_selection_are_no_evidence(cli, tmp_path, part):
    job = training_job(random.Random(3), 4, 60, "buckets", noise=1, ranks_a_host=1)
    found = clocks(cli, *part, *job.write(tmp_path, skewed({"node1": (3000, 0)})))
    assert moved(found) == {"node1"}
    assert found["node1"]["offset_ns"] == pytest.approx(-3 * MS, abs=100_000)
    assert not any(clock["contradictions"] for clock in found.values())


def test_hosts_with_nothing_in_common_have_an_unknown_error(cli, tmp_path):
    job = Job(6, ranks_a_host=1)
    for step in range(20):
        job.work("work", lambda rank, step=step: 1000 + 500 * ((rank + step) % 2))
        job.collective("all_reduce", [0, 1], "left")
        job.collective("all_reduce", [2, 3], "right")
        job.collective("broadcast", [0, 5], "one way", root=0)
    paths = job.write(tmp_path, skewed({"node3": (50_000, 0), "node4": (50_000, 0)}))
    found = clocks(cli, *paths)
    references = [found[f"node{n}"]["reference"] for n in range(6)]
    assert references == ["node0", "node0", "node2", "node2", None, "node0"]
    unknown = {host for host, clock in found.items() if clock["uncertainty_ns"] is None}
    assert (moved(found), unknown) == ({"node3"}, {"node4", "node5"})
    said = cli("convert", *paths, "-o", "merged.json").stderr
    assert "between 2 groups of hosts is unknown" in said
    assert "node4 is unknown: no collective in common" in said
    assert "node5 is unknown: data went only one way" in said


def test_errors_add_up_along_a_pipeline(cli, tmp_path):
    job, dice = Job(12, ranks_a_host=1), random.Random(5)
    for _ in range(30):
        for pair in [(n, n + 1) for n in range(11)] + [(n, n - 1) for n in range(11, 0, -1)]:
            job.work("layer", 300, [pair[0]])
            job.exchange([pair])
    errors = {rank.host: (dice.uniform(-9000, 9000), dice.uniform(-99, 99)) for rank in job.ranks}
    found = clocks(cli, *job.write(tmp_path, skewed(errors)))
    assert assert_within_uncertainty(found, job, skewed(errors)) < 200_000
    assert found["node1"]["uncertainty_ns"] * 5 < found["node11"]["uncertainty_ns"] < MS


def test_a_false_match_is_counted_and_does_not_sway_the_fit(cli, tmp_path):
    job = training_job(random.Random(2), 2, 100, ranks_a_host=1)
    numbered = [span[5] for span in job.ranks[1].spans if span[1] == "collective"]
    numbered[10]["sequence"], numbered[90]["sequence"] = 90, 10
    found = clocks(cli, *job.write(tmp_path, skewed({"node1": (50_000, 0)})))["node1"]
    assert corrected(found, (START + 450_000) * 1000) == pytest.approx(
        (START + 400_000) * 1000, abs=200_000
    )
    assert found["contradictions"] >= 2


def test_a_clock_that_jumps_is_admitted_in_the_uncertainty(cli, tmp_path):
    job = training_job(random.Random(2), 2, 100, ranks_a_host=1)
    middle = (job.ranks[1].spans[1][4] + job.ranks[1].now) // 2

    def clock(rank, time):
        return time + rank.number * (50_000 + 8000 * (time > middle))

    paths = job.write(tmp_path, clock)
    assert clocks(cli, *paths)["node1"]["uncertainty_ns"] > 2 * MS
    assert "still out of order" in cli("convert", *paths, "-o", "once.ops").stderr
    assert "No host's times were moved" in cli("convert", "once.ops", "-o", "twice.ops").stderr


def test_ranks_whose_host_has_no_name_have_a_clock_each(cli, tmp_path):
    job = training_job(random.Random(2), 3, 20)
    for rank in job.ranks:
        rank.host = ""
    paths = job.write(tmp_path, lambda rank, time: time + 50_000 * (rank.number == 1))
    assert moved(clocks(cli, *paths)) == {"rank 1"}
    assert "Moved the times of rank 1" in cli("convert", *paths, "-o", "merged.json").stderr


def test_files_that_count_from_their_own_starts_lose_nothing(cli, tmp_path):
    job = training_job(random.Random(2), 2, 20, ranks_a_host=1)
    del job.ranks[0].spans[:2]
    first = min(span[3] for span in job.ranks[0].spans)
    paths = job.write(tmp_path, lambda rank, time: time - (START if rank.number else first))
    cli("convert", *paths, "-o", "merged.json")
    merged, own = timeline(tmp_path / "merged.json")[1], timeline(paths[1])[1]
    assert [end - start for start, end, _ in merged] == [end - start for start, end, _ in own]


# ---- Merging ----


@pytest.fixture
def hosts(tmp_path):
    """The files of three hosts, all with pid 100, and their true timeline."""
    job = training_job(random.Random(7), 3, 100, ranks_a_host=1)
    truth = {}
    for path in job.write(tmp_path / "true"):
        truth |= timeline(path)
    return job.write(tmp_path, skewed({"node1": (50_000, 900)})), truth


@pytest.mark.parametrize("output", ["merged.json", "merged.ops"])
@pytest.mark.parametrize("kind", ["json", "ops", "mixed"])
def test_convert_writes_corrected_times_once(cli, tmp_path, hosts, kind, output):
    paths, truth = hosts
    if kind != "json":
        paths = as_ops(cli, paths) if kind == "ops" else [*as_ops(cli, paths[:1]), *paths[1:]]
    said = cli("convert", *paths, "-o", output).stderr
    assert "3 clocks. Moved the times of node1 by up to 50." in said
    assert "--no-align" in said
    once = timeline(tmp_path / output)
    assert greatest_distance(once, truth) < 100_000

    for again in ("again.json", "again.ops"):
        assert "Moved" not in cli("convert", output, "-o", again).stderr
        assert timeline(tmp_path / again) == once
    assert moved(clocks(cli, output)) == set()

    assert "clocks" not in cli("convert", "--no-align", *paths, "-o", output).stderr
    assert greatest_distance(timeline(tmp_path / output), truth) > 50 * MS


def test_a_correction_is_added_to_one_that_a_stream_has(cli, tmp_path, hosts):
    paths, truth = as_ops(cli, hosts[0]), hosts[1]
    stream = ops_reader.read(paths[1]).blocks[0].stream
    with paths[1].open("ab") as file:
        file.write(ops_builder.clock(5, 0, 7 * MS, 300_000, stream))
    for output in ("merged.ops", "merged.json"):
        cli("convert", *paths, "-o", output)
        assert greatest_distance(timeline(tmp_path / output), truth) < 100_000


def test_a_host_that_is_partly_reduced_stays_on_one_clock(cli, tmp_path):
    job = training_job(random.Random(7), 4, 30, ranks_a_host=2)
    paths = as_ops(cli, job.write(tmp_path, skewed({"node1": (50_000, 0)})))
    wanted = ask(cli, *paths)
    cli("reduce", paths[3], "-o", "reduced.ops")
    assert "Moved" not in cli("convert", *paths[:3], "reduced.ops", "-o", "mixed.ops").stderr
    assert ask(cli, "mixed.ops") == wanted
    assert "Moved" in cli("convert", *paths, "reduced.ops", "-o", "aligned.ops").stderr
    assert ask(cli, "aligned.ops")["ranks"] == wanted["ranks"]


def test_pipes_gzip_and_folders_are_aligned_too(cli, tmp_path, hosts):
    (first, second, third), truth = hosts
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "third.json.gz").write_bytes(gzip.compress(third.read_bytes()))
    for piped in (second, *as_ops(cli, [second])):
        cli("convert", first, "-", "more", "-o", "merged.ops", input=piped.read_bytes(), text=False)
        assert greatest_distance(timeline(tmp_path / "merged.ops"), truth) < 100_000


def test_a_cut_is_made_in_corrected_time(cli, tmp_path, hosts):
    cli("convert", *hosts[0], "--from", "300ms", "--to", "330ms", "-o", "cut.json")
    cut = timeline(tmp_path / "cut.json")
    assert len({sum(name == "mlp" for _, _, name in spans) // 3 for spans in cut.values()}) == 1
    assert moved(clocks(cli, "cut.json", "--from", "0s")) == set()


@pytest.mark.parametrize("output", ["merged.pftrace", "merged.json"])
def test_perfetto_has_hosts_with_equal_pids_apart_and_in_step(cli, tmp_path, hosts, output):
    cli("convert", *hosts[0], "-o", output)
    _, rows = viewers.perfetto_import(
        tmp_path / output,
        """select count(*), max(ts + dur) from slice join thread_track on track_id = thread_track.id
           join thread using (utid) where slice.name = 'all_reduce' group by upid""",
    )
    counts, ends = zip(*rows, strict=True)
    assert counts == (100, 100, 100)
    assert max(ends) - min(ends) < 100_000


@pytest.mark.parametrize("verb", [("why",), ("report", "-o", "page.html")])
def test_other_verbs_say_that_they_align(cli, hosts, verb):
    assert "Moved the times of node1" in cli(*verb, *hosts[0]).stderr
    assert "clocks" not in cli(*verb, "--no-align", *hosts[0]).stderr


def test_hosts_without_ranks_are_left_to_their_wall_clocks(cli, tmp_path):
    for host in ("left", "right"):
        named = {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "p", "host": host}}
        span = {"ph": "X", "name": "work", "pid": 1, "tid": 1, "ts": 5, "dur": 5}
        (tmp_path / f"{host}.json").write_text(json.dumps([named, span]))
    said = cli("convert", "left.json", "right.json", "-o", "merged.ops").stderr
    assert "No host's times were moved. The error of left and 1 more is unknown" in said


@pytest.mark.parametrize("ranks_a_host", [4, 1])
def test_only_several_hosts_cost_a_second_reading(run, prefix, tmp_path, ranks_a_host):
    paths = training_job(random.Random(0), 4, 600, ranks_a_host=ranks_a_host).write(tmp_path)

    def bytes_read(*options):
        """A shell is credited with what its children read, once it has reaped them."""
        script = '"$0" convert "$@" -o merged.pftrace && grep rchar /proc/$$/io'
        counted = run(["sh", "-c", script, prefix / "bin" / "opscope", *options, *paths])
        return int(counted.stdout.split()[1])

    extra = (bytes_read() - bytes_read("--no-align")) / sum(path.stat().st_size for path in paths)
    assert extra >= 1 if ranks_a_host == 1 else extra < 0.2, extra
