"""`opscope ranks` on simulated jobs, whose lateness is known."""

import csv
import io
import json
import os
import random
import resource
import shutil

import pytest

from support.rank_simulation import OPERATORS, STYLES, Job, ask, training_job

SEEDS = range(int(os.environ.get("OPSCOPE_TEST_SEEDS", "25")))


def column_us(answer, key):
    return [row[key] / 1000 for row in answer["ranks"]]


def reasons(answer):
    return [note["reason"] for note in answer["partial"]]


def slowed(ranks, operator="mlp", by=5000, steps=None):
    return lambda rank, step, name: (
        by * (rank in ranks and name == operator and (steps is None or step in steps))
    )


@pytest.fixture
def ranks(cli, tmp_path):
    return lambda job, *options: ask(cli, *job.write(tmp_path / "job"), *options)


@pytest.fixture
def straggling():
    return training_job(random.Random(0), 4, 30, extra=slowed([2]))


# ---- Waiting, and who is to blame ----


@pytest.mark.parametrize("seed", SEEDS)
def test_a_planted_straggler_is_named_with_its_operator(ranks, seed):
    chance = random.Random(seed)
    size, style = chance.choice([2, 4, 6, 8]), STYLES[seed % len(STYLES)]
    rank, operator = chance.randrange(size), chance.choice(list(OPERATORS))
    extra = slowed([rank], operator, chance.randrange(3000, 30000))
    job = training_job(chance, size, chance.randrange(15, 40), style, extra=extra, ranks_a_host=2)
    answer = ranks(job)
    assert answer["stragglers"] == [rank]
    assert answer["ranks"][rank]["causes"][0]["name"] == operator
    assert column_us(answer, "waited_ns") == [each.waited for each in job.ranks]
    if style == "blocking":
        assert column_us(answer, "caused_ns") == [each.caused for each in job.ranks]
    assert (answer["complete"], answer["partial"], answer["stuck"]) == (True, [], [])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_balanced_job_has_no_straggler_however_noisy(ranks, seed):
    chance = random.Random(seed)
    size, style = chance.choice([2, 4, 6, 8]), STYLES[seed % len(STYLES)]

    def stall(rank, step, name):
        return chance.paretovariate(1) * 4000 * (chance.random() < 0.03)

    noise = chance.choice([0, 0.1, 1, 5])
    job = training_job(chance, size, chance.randrange(3, 40), style, noise, stall)
    answer = ranks(job)
    assert answer["stragglers"] == []
    assert column_us(answer, "waited_ns") == [each.waited for each in job.ranks]


def test_a_rank_that_was_itself_kept_waiting_passes_the_blame_on(ranks):
    job = Job(4)
    for _ in range(10):
        job.work("mm", lambda rank: 5000 if rank == 2 else 1000)
        job.collective("all_reduce", [0, 1], "left")
        job.collective("all_reduce", [2, 3], "right")
        job.work("add", lambda rank: 101 if rank == 3 else 100)
        job.collective("all_reduce")
    answer = ranks(job)
    assert [each.caused for each in job.ranks] == [0, 0, 40000, 80030]
    assert answer["stragglers"] == [2]
    assert column_us(answer, "caused_ns") == pytest.approx([0, 0, 120000, 30], abs=3)


def test_one_stall_is_a_delay_and_not_a_straggler(ranks):
    extra = slowed([1], "loss", 2_000_000, steps=[7])
    answer = ranks(training_job(random.Random(0), 4, 20, extra=extra))
    delay = answer["delays"][0]
    assert answer["stragglers"] == []
    assert (delay["rank"], delay["step"], delay["sequence"]) == (1, 7, 8)
    assert delay["causes"][0]["name"] == "loss"


def test_a_great_stall_hides_neither_a_straggler_nor_its_operator(ranks):
    def extra(*where):
        return slowed([2])(*where) + slowed([0, 2], "loss", 9_000_000, [where[0] + 3])(*where)

    answer = ranks(training_job(random.Random(0), 4, 30, extra=extra))
    assert answer["stragglers"] == [2]
    assert [cause["name"] for cause in answer["ranks"][2]["causes"]] == ["mlp"]


@pytest.mark.parametrize(
    ("size", "steps", "extra", "expected"),
    [
        (16, 30, slowed([4, 5, 6, 7]), [4, 5, 6, 7]),
        (4, 60, slowed([3], by=20000, steps=range(0, 60, 5)), [3]),
        (4, 5, slowed([1], by=20000), [1]),
        (2, 5, slowed([0], by=20000), [0]),
    ],
    ids=["a whole node", "every fifth step", "a short run", "two ranks"],
)
def test_other_patterns_of_lateness(ranks, size, steps, extra, expected):
    job = training_job(random.Random(0), size, steps, noise=0.05, extra=extra)
    assert ranks(job)["stragglers"] == expected


def test_lateness_too_small_to_matter_makes_no_straggler(ranks):
    answer = ranks(training_job(random.Random(0), 4, 50, noise=0, extra=slowed([1], by=50)))
    assert (answer["stragglers"], column_us(answer, "late_ns")) == ([], [0, 2500, 0, 0])


def test_being_woken_late_is_not_straggling(ranks):
    job = Job(4)
    for _ in range(50):
        job.work("mm", 1000)
        job.collective("all_reduce", transfer=lambda rank: 4000 if rank == 3 else 100)
    answer = ranks(job)
    assert (answer["stragglers"], column_us(answer, "late_ns")) == ([], [0] * 4)


def test_an_operator_that_is_slow_elsewhere_is_not_the_cause(ranks):
    job = Job(3)
    job.work("load_checkpoint", lambda rank: 10**6 if rank == 1 else 10)
    for _ in range(10):
        job.collective("barrier")
        job.work("mm", 9000)
        job.work(None, lambda rank: 2000 if rank == 1 else 0)
    job.collective("barrier")
    job.work("save_checkpoint", 10**6, ranks=[1])
    row = ranks(job)["ranks"][1]
    assert row["stretches"] == 10
    assert row["causes"] == [
        {"category": "", "name": "(outside any span)", "self_ns": 20_000_000, "others_ns": 0}
    ]


def test_only_the_root_of_a_reduce_waits(ranks):
    job = Job(3)
    job.work("mm", lambda rank: 1000 * (rank + 1))
    job.collective("reduce", root=0)
    answer = ranks(job)
    assert column_us(answer, "waited_ns") == [2000, 0, 0]
    assert column_us(answer, "caused_ns") == [0, 0, 2000]


def test_shares_of_compute_communication_and_overlap(ranks):
    job = Job(2)
    job.work("start-up", 5000)
    with job.step():
        job.work("forward", 1000)
        bucket = job.start("all_reduce", transfer=700)
        job.work("backward", 400)
        job.wait(bucket)
        job.work(None, 300)
    keys = ("total_ns", "compute_ns", "communication_ns", "overlap_ns", "waited_ns")
    assert [ranks(job)["ranks"][0][key] / 1000 for key in keys] == [2000, 1400, 700, 400, 0]


@pytest.mark.parametrize("slow", range(6))
def test_a_delay_that_spreads_through_neighbours_is_charged_to_its_source(ranks, slow):
    job = Job(6)
    for _ in range(20):
        job.work("multiply", 1000)
        job.work("load", 50_000, [slow])
        job.halo()
    answer = ranks(job)
    caused = column_us(answer, "caused_ns")
    assert answer["stragglers"] == [slow]
    assert caused[slow] == pytest.approx(sum(caused), rel=0.01)


@pytest.mark.parametrize("name", ["solve", None])
def test_a_rank_that_posts_requests_and_works_on_is_late_for_them(ranks, name):
    job = Job(4)
    for _ in range(20):
        job.halo(meanwhile=(name, lambda rank: 50_000 if rank == 2 else 1000))
    answer = ranks(job)
    waited, caused = column_us(answer, "waited_ns"), column_us(answer, "caused_ns")
    assert (answer["stragglers"], waited[2]) == ([2], 0)
    assert waited[1] == pytest.approx(20 * 49_000, rel=0.01)
    assert caused[2] == pytest.approx(sum(caused), rel=0.01)
    assert [cause["name"] for cause in answer["ranks"][2]["causes"]] == ([name] if name else [])


@pytest.mark.parametrize("work", [0, 1000])
def test_a_wait_for_several_is_charged_to_the_last_to_come_alone(ranks, work):
    job = Job(3)
    for _ in range(20):
        job.collective("barrier", transfer=1000)
        job.halo(meanwhile=("solve", [work, 38_000, 40_000].__getitem__))
    caused = column_us(ranks(job), "caused_ns")
    assert caused == [0, 0, pytest.approx(20 * (42_000 - work), rel=0.01)]


@pytest.mark.parametrize("planning", [0, 18_000])
@pytest.mark.parametrize("slow", [None, 1, 2, 3])
def test_a_master_makes_no_ordinary_worker_a_straggler(ranks, slow, planning):
    job, workers = Job(4), [1, 2, 3]
    for _ in range(30):
        job.work("plan", planning, [0])
        job.exchange([(0, worker) for worker in workers])
        job.work("task", lambda rank: 150_000 if rank == slow else 30_000, workers)
        job.exchange([(worker, 0) for worker in workers])
    assert ranks(job)["stragglers"] == ([slow] if slow else [])


@pytest.mark.parametrize("hidden", [50_000, 60_000])
def test_a_slow_worker_is_not_excused_by_another_that_it_hides(ranks, hidden):
    job, workers = Job(8), range(1, 8)
    for _ in range(30):
        job.exchange([(0, worker) for worker in workers])
        job.work("task", lambda rank: {2: 60_000, 5: hidden}.get(rank, 10_000), workers)
        job.exchange([(worker, 0) for worker in workers])
    assert ranks(job)["stragglers"] == [2]


def test_a_rank_that_sends_often_does_not_outvote_the_workers(ranks):
    job, workers, logger = Job(8), range(1, 7), 7
    for _ in range(30):
        job.work("plan", 8000, [0])
        job.exchange([(0, worker) for worker in workers])
        job.work("task", 10_000, workers)
        job.exchange([(worker, 0) for worker in workers])
        for _ in range(12):
            job.exchange([(0, logger)], tag=1)
            job.work("write", 100, [logger])
    assert ranks(job)["stragglers"] == []


@pytest.mark.parametrize(
    ("size", "slowness", "noise"), [(4, {1: 3, 3: 2.8}, 0.02), (8, {1: 1.5}, 0.2)]
)
def test_a_stencils_stragglers_are_hidden_by_neither_each_other_nor_noise(
    ranks, size, slowness, noise
):
    chance, job = random.Random(0), Job(size)
    for _ in range(40):
        job.work(
            "solve",
            lambda rank: 10_000 * (1 + noise * chance.expovariate(1)) * slowness.get(rank, 1),
        )
        job.halo()
        job.collective("all_reduce")
    assert ranks(job)["stragglers"] == list(slowness)


@pytest.mark.parametrize("kind", ["scatter", "other"])
def test_a_slow_root_is_late_and_a_slower_rank_that_nobody_awaits_is_not(ranks, kind):
    job = Job(4)
    for _ in range(20):
        job.work("read", 40_000, [0])
        job.work("compute", 70_000, [3])
        job.collective(kind, root=0)
    answer = ranks(job)
    assert answer["stragglers"] == [0]
    assert column_us(answer, "caused_ns") == [job.ranks[0].caused, 0, 0, 0]


def test_steps_can_be_selected(ranks):
    job = training_job(random.Random(0), 4, 40, extra=slowed([1], by=20000, steps=range(20)))
    assert ranks(job)["stragglers"] == [1]
    for options in (["--skip-steps", "20"], ["--steps", "25-35"]):
        answer = ranks(job, *options)
        assert (answer["stragglers"], answer["stuck"]) == ([], [])


# ---- Hangs, deaths and missing files ----


def stuck_in(answer):
    return [
        (each["collective"], each["sequence"], each["entered"], [a["rank"] for a in each["absent"]])
        for each in answer["stuck"]
    ]


def test_a_hang_names_the_collective_and_the_rank_that_never_came(cli, tmp_path, straggling):
    straggling.stop(1, inside="read_batch")
    straggling.hang("all_gather", 30_000_000)
    paths = straggling.write(tmp_path)
    answer = ask(cli, *paths)
    assert stuck_in(answer) == [("all_gather", 31, [0, 2, 3], [1])]
    assert answer["stuck"][0]["absent"][0]["inside"] == "read_batch"
    table = cli("ranks", *paths).stdout
    assert "Rank 1 never entered all_gather #31 of group world." in table
    assert "Ranks 0, 2, 3 entered it, and waited up to 30.0 s" in table

    answer = ask(cli, paths[0], *paths[2:])
    assert answer["stuck"][0]["absent"] == [
        {"rank": 1, "trace": "missing", "inside": None, "after": None}
    ]


@pytest.mark.parametrize("options", [[], ["--skip-steps=2"], ["--from=300ms"]])
def test_survivors_that_leave_with_an_error_still_name_the_dead_rank(ranks, straggling, options):
    straggling.stop(3)
    straggling.collective("all_reduce")
    straggling.collective("barrier")
    answer = ranks(straggling, *options)
    assert stuck_in(answer) == [("all_reduce", 31, [0, 1, 2], [3])]
    assert answer["stuck"][0]["absent"][0]["after"] == "optimizer"


@pytest.mark.parametrize("style", STYLES)
def test_no_selection_makes_a_sound_job_look_stuck(cli, tmp_path, style):
    paths = training_job(random.Random(1), 4, 6, style, noise=0.5).write(tmp_path)
    times = [f"--{edge}=-{us}us" for edge in ("from", "to") for us in range(100, 9000, 450)]
    for option in [*times, *(f"--skip-steps={n}" for n in range(1, 6)), "--steps=2-3"]:
        assert ask(cli, *paths, option)["stuck"] == [], option


def test_a_deadlock_between_groups_shows_both_sides(ranks):
    job = Job(4)
    job.collective("barrier")
    job.stop(1, inside="other")
    job.hang("all_reduce", 1000, [0, 1], "left")
    job.stop(2)
    job.hang("barrier", 1000, [2, 3], "right")
    assert stuck_in(ranks(job)) == [("all_reduce", 0, [0], [1]), ("barrier", 0, [3], [2])]


def test_a_rank_in_another_collective_of_the_same_number_never_came(ranks):
    job = Job(3)
    job.hang("broadcast", 1000, [0])
    job.sequences.clear()
    job.hang("all_reduce", 1000)
    job.ranks[0].spans[0][-1].pop("group_ranks")
    answer = ranks(job)
    assert stuck_in(answer) == [("all_reduce", 0, [1, 2], [0])]
    assert answer["stuck"][0]["absent"][0]["inside"] == "broadcast"


def test_a_restart_and_child_processes_belong_to_their_rank(cli, tmp_path):
    first, second, children = Job(3), Job(3), Job(3)
    children.work("decode", lambda rank: 10**6 * rank)
    second.work(None, 10**6)
    for attempt, job in enumerate([first, second]):
        for _ in range(10):
            job.work("mm", lambda rank: 3000 if rank == 1 else 1000)
            job.collective("all_reduce", group=f"attempt {attempt}")
    for name, job in {"first": first, "second": second, "children": children}.items():
        job.write(tmp_path / name)
    answer = ask(cli, "first", "second", "children")
    assert column_us(answer, "caused_ns") == [0, 80000, 0]
    assert [cause["name"] for cause in answer["ranks"][1]["causes"]] == ["mm"]
    assert (answer["stragglers"], answer["stuck"], answer["complete"]) == ([1], [], True)
    assert reasons(answer) == ["several_runs"]
    assert "Ranks 0-2 ran more than once" in cli("ranks", "first", "second").stdout
    assert reasons(ask(cli, "second", "children")) == []


def test_a_dead_ranks_last_span_is_not_a_collective_that_ran_beside_it(ranks):
    job = Job(3)
    job.start("all_reduce", transfer=900)
    job.work("load", 500)
    job.stop(1)
    job.hang("barrier", 5000)
    assert [rank["after"] for rank in ranks(job)["stuck"][0]["absent"]] == ["load"]


def test_a_receive_that_nobody_sends_to(cli, ranks):
    job = Job(3)
    job.exchange([(0, 1)])
    args = {"collective": "receive", "group": "world", "peer": 0, "tag": 8, "sequence": 1}
    job.ranks[1].span("collective", "receive", job.ranks[1].now, None, **args)
    assert stuck_in(ranks(job)) == [("receive", 1, [1], [0])]
    assert (
        "Rank 0 never entered the other side of receive #1 with tag 8" in cli("ranks", "job").stdout
    )


def test_a_rank_that_stopped_recording_is_not_taken_for_dead(ranks, straggling):
    straggling.stop(0)
    for _ in range(10):
        straggling.collective("all_reduce")
    answer = ranks(straggling)
    assert (answer["stuck"], reasons(answer), answer["complete"]) == ([], ["unmatched"], False)


def test_a_missing_file_gives_a_partial_answer(cli, tmp_path, straggling):
    paths = straggling.write(tmp_path)
    answer = ask(cli, *paths[1:])
    assert (answer["stragglers"], answer["missing_ranks"]) == ([2], [0])
    assert (answer["complete"], reasons(answer)) == (False, ["missing_ranks"])
    assert "partial.\nThere is no trace of rank 0." in cli("ranks", *paths[1:]).stdout


@pytest.mark.parametrize("suffix", [".json", ".ops"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.9])
def test_a_cut_file_gives_a_partial_answer(cli, tmp_path, straggling, suffix, kept):
    paths = straggling.write(tmp_path)
    cli("convert", paths[0], "-o", cut := tmp_path / f"cut{suffix}")
    cut.write_bytes(cut.read_bytes()[: int(cut.stat().st_size * kept)])
    answer = ask(cli, cut, *paths[1:])
    assert (answer["stragglers"], answer["complete"], answer["stuck"]) == ([2], False, [])
    assert {"damaged", "missing_ranks"} & set(reasons(answer))


def test_a_selection_does_not_go_back_to_a_pipe_that_it_has_read(cli, spawn, tmp_path, straggling):
    first, *others = straggling.write(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    spawn(["cp", first, "pipe"])
    result = cli("ranks", "pipe", *others, "absent.json", "--skip-steps=1", check=False)
    assert (result.returncode, "cannot read 'absent.json'" in result.stderr) == (2, True)


def test_a_copy_of_a_file_counts_once(cli, tmp_path, straggling):
    paths = straggling.write(tmp_path)
    answer = ask(cli, *paths, shutil.copy(paths[2], tmp_path / "copy.json"))
    assert column_us(answer, "caused_ns") == [each.caused for each in straggling.ranks]
    assert (answer["stragglers"], reasons(answer)) == ([2], ["repeated"])


def test_a_trace_with_no_ranks_says_how_to_get_them(cli, tmp_path):
    (tmp_path / "alone.json").write_text('[{"ph": "X", "name": "a", "ts": 1, "dur": 1}]')
    assert "no process in the trace has a rank" in cli("ranks", "alone.json").stderr
    assert ask(cli, "alone.json")["ranks"] == []
    assert cli("ranks", "absent.json", "absent.ops", check=False).returncode == 2


# ---- Formats and scale ----


@pytest.mark.parametrize("style", STYLES)
def test_the_answer_depends_on_neither_the_format_nor_the_order(cli, tmp_path, style):
    job = training_job(random.Random(1), 4, 12, style, extra=slowed([1]), ranks_a_host=2)
    paths = job.write(tmp_path / "job")
    answer = ask(cli, *paths)
    assert ask(cli, *reversed(paths)) == answer
    for merged in ("all.ops", "all.json"):
        cli("convert", tmp_path / "job", "-o", merged)
        assert ask(cli, merged) == answer


@pytest.mark.parametrize("spell", [float, str])
def test_numbers_may_be_spelled_otherwise(ranks, straggling, spell):
    answer = ranks(straggling)
    for *_, args in straggling.ranks[1].spans:
        args |= {key: spell(args[key]) for key in ("sequence", "bytes") if key in args}
    assert ranks(straggling) == answer


def test_the_table_and_the_csv_agree_with_the_json(cli, tmp_path, straggling):
    paths = straggling.write(tmp_path)[:3]
    rows = list(csv.DictReader(io.StringIO(cli("ranks", "-f", "csv", *paths).stdout)))
    for row, expected in zip(rows, ask(cli, *paths)["ranks"], strict=False):
        numbers = {key: value for key, value in expected.items() if key.endswith("_ns")}
        assert {key: int(row[key]) for key in numbers} == numbers
    assert [row["straggler"] for row in rows] == ["false", "false", "true", ""]
    assert (rows[2]["cause"], rows[3]["trace"], rows[3]["never_entered"]) == ("mlp", "missing", "")
    table = cli("ranks", *paths).stdout
    assert "Rank 2 is a straggler." in table
    assert "\nmlp " in table


@pytest.mark.parametrize("seed", SEEDS)
def test_nonsense_in_the_arguments_does_no_harm(cli, tmp_path, seed):
    chance = random.Random(seed)
    job = training_job(chance, 4, 6, chance.choice(STYLES))
    values = [-1, 0, 1, 2, 2**31, 2**63 - 1, 1.5, "", "\x1b[2J", "0-9999999999:0,,", "send", True]
    keys = ["collective", "group", "group_ranks", "sequence", "peer", "bytes", "failed", "job_id"]
    for rank in job.ranks:
        for at, (thread, category, name, start, end, args) in enumerate(rank.spans):
            if "collective" in args and chance.random() < 0.4:
                args = args | {chance.choice(keys): chance.choice(values)}
                end = chance.choice([end, end, None, start, 4 * 10**15])
                rank.spans[at] = (thread, category, name + "\x1b", start, end, args)
    paths = job.write(tmp_path / "job")
    assert len(json.loads(cli("ranks", "-f", "json", *paths).stdout)["ranks"]) == 4
    assert "\x1b" not in cli("ranks", *paths).stdout


def test_a_thousand_files_need_few_descriptors(cli, tmp_path):
    training_job(random.Random(0), 1024, 6, noise=0.02, extra=slowed([777])).write(tmp_path / "job")

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    table = cli("ranks", "job", preexec_fn=limit).stdout
    assert "Rank 777 is a straggler." in table
    assert "1,008 more" in table
