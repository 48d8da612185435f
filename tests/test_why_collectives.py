"""`opscope why` on collectives: the late rank's work first, and then the communication itself."""

import json
import random

import pytest

from support import launchers
from support.foreign import naming
from support.rank_simulation import START, STYLES, Job, training_job
from support.why import ask, causes_us, reasons


def late_job():
    """Rank 2 comes 3 ms after the others: 2 ms of `load`, and then 1 ms in no span."""
    job = Job(3, ranks_a_host=1)
    for _ in range(10):
        with job.step():
            job.work("multiply", 1000)
            job.work("load", 2000, [2])
            job.work(None, 1000, [2])
            job.collective("all_reduce")
    return job


def test_the_late_ranks_work_is_blamed_and_then_the_communication(cli, tmp_path):
    paths = late_job().write(tmp_path)
    answer = ask(cli, *paths)
    assert causes_us(answer) == {"all_reduce": {"load": 40_000, "step": 20_000, "all_reduce": 3000}}
    assert (answer["partial"], answer["jobs"], answer["busy"]) == ([], 0, [])
    load, _, exchange = (cause["ways"] for cause in answer["waits"][0]["causes"])
    assert [(way["how"], way["place"]) for way in load] == [("late", "rank 2")]
    assert {way["how"] for way in exchange} == {"exchange"}
    path = [cause["name"] for cause in answer["critical_path"]["causes"]]
    assert path == ["multiply", "load", "step", "all_reduce"]
    table = cli("why", *paths).stdout
    assert "rank 2 was in it, and had yet to come" in table
    assert "the communication itself" in table


def test_a_wrong_clock_does_not_change_the_answer(cli, tmp_path):
    job = late_job()
    true = causes_us(ask(cli, *job.write(tmp_path)))["all_reduce"]
    paths = job.write(tmp_path, lambda rank, time: time - 50_000 * (rank.number == 2))
    assert causes_us(ask(cli, *paths))["all_reduce"] == pytest.approx(true, abs=50)
    assert causes_us(ask(cli, "--no-align", *paths))["all_reduce"] != pytest.approx(true, abs=5000)


def test_what_a_missing_rank_did_is_unknown(cli, tmp_path):
    first, _, late = late_job().write(tmp_path)
    alone = ask(cli, first)
    assert causes_us(alone) == {"all_reduce": {"(other ranks)": 31_000}}
    assert alone["waits"][0]["causes"][0]["kind"] == "unknown"
    assert reasons(alone) == {"other_rank"}
    assert causes_us(ask(cli, first, late)) == {
        "all_reduce": {"load": 20_000, "step": 10_000, "(other ranks)": 2000}
    }


def test_a_group_needs_only_its_members(cli, tmp_path):
    job = Job(4)
    job.work("load", 700, [2])
    job.collective("all_reduce", [0, 2], "even")
    first, _, third, _ = job.write(tmp_path)
    assert causes_us(ask(cli, first, third)) == {"all_reduce": {"load": 700, "all_reduce": 200}}


def test_blame_passes_through_a_rank_that_was_kept_waiting(cli, tmp_path):
    job = Job(3)
    job.work("load", 5000, [2])
    job.collective("barrier", [1, 2], "first")
    job.work("multiply", 300, [1])
    job.collective("all_gather", [0, 1], "second")
    causes = causes_us(ask(cli, *job.write(tmp_path)))["all_gather"]
    assert causes == {"load": 5000, "barrier": 100, "multiply": 300, "all_gather": 200}


def test_a_broadcast_waits_for_its_root_and_a_receive_for_its_sender(cli, tmp_path):
    job = Job(3)
    job.work("load", 400, [0])
    job.work("elsewhere", 9000, [2])
    job.collective("broadcast", root=0)
    job.work("pack", 250, [1])
    job.exchange([(1, 0)])
    causes = causes_us(ask(cli, *job.write(tmp_path)))
    assert causes["broadcast"] == {"load": 400, "broadcast": 300}
    assert causes["receive"] == {"pack": 250, "receive": 20}


def test_an_asynchronous_collective_is_a_job(cli, tmp_path):
    job = Job(2)
    job.work("backward", lambda rank: 1000 + 4000 * rank)
    pending = job.start("all_reduce")
    job.work("overlapped", 1000, [0])
    job.wait(pending)
    paths = job.write(tmp_path)
    answer = ask(cli, *paths)
    assert causes_us(answer) == {"wait": {"backward": 3000, "all_reduce": 200}}
    assert answer["jobs"] == 2
    assert causes_us(ask(cli, paths[0])) == {"wait": {"(other ranks)": 3100}}


def test_a_hang_is_blamed_on_what_the_absent_rank_was_in(cli, tmp_path):
    job = Job(3)
    job.work("multiply", 1000)
    job.collective("barrier")
    job.stop(1, inside="load")
    job.ranks[1].now += 4000  # its trace ends before the others'
    job.hang("all_reduce", 5000)
    answer = ask(cli, *job.write(tmp_path))
    assert causes_us(answer)["all_reduce"] == {"load": 8000, "(other ranks)": 2000}
    assert "unfinished_wait" in reasons(answer)


@pytest.mark.parametrize("slow", range(4))
def test_a_wait_for_several_messages_is_held_by_the_one_met_last(cli, tmp_path, slow):
    job = Job(4)
    for _ in range(5):
        job.work("multiply", 1000)
        job.work("load", 50_000, [slow])
        job.halo()
    (causes,) = causes_us(ask(cli, *job.write(tmp_path))).values()
    # Its neighbours wait five times, and the rank beyond them four.
    assert causes["load"] == pytest.approx(14 * 50_000, rel=0.01)
    assert sum(causes.values()) == pytest.approx(14 * 50_000, rel=0.01)


def test_a_hang_in_a_wait_for_several_is_traced_to_the_rank_that_stopped(cli, tmp_path):
    job = Job(4)
    job.stop(1, inside="load")
    job.halo()
    job.halo()
    for rank in job.ranks:
        rank.now = START + 100_000
    (causes,) = causes_us(ask(cli, *job.write(tmp_path))).values()
    assert causes["load"] == pytest.approx(3 * 100_000, rel=0.01)


def test_a_wait_for_several_is_unknown_if_one_of_their_senders_is(cli, tmp_path):
    job = Job(4)
    job.work("load", 5000, [1])
    job.halo()
    first, _, _, last = job.write(tmp_path)
    (causes,) = causes_us(ask(cli, first, last)).values()
    assert max(causes, key=causes.get) == "(other ranks)"


def test_a_request_moves_only_once_the_other_rank_waits_too(cli, tmp_path):
    job = Job(3)
    job.halo(meanwhile=("solve", lambda rank: 50_000 if rank == 2 else 1000))
    (causes,) = causes_us(ask(cli, *job.write(tmp_path))).values()
    assert causes["solve"] == 2 * 49_000


def test_an_uneven_scatter_waits_for_its_root_though_another_rank_is_later(cli, tmp_path):
    job = Job(3)
    job.work("read", 400, [0])
    job.work("elsewhere", 9000, [2])
    job.collective("other", root=0)
    assert causes_us(ask(cli, *job.write(tmp_path))) == {"other": {"read": 400, "other": 300}}


def test_ranks_in_different_collectives_exchange_nothing(cli, tmp_path):
    job = Job(3)
    job.hang("barrier", 1000, [0])
    job.sequences.clear()
    job.hang("all_reduce", 1000)
    job.ranks[0].spans[0][-1].pop("group_ranks")
    assert causes_us(ask(cli, *job.write(tmp_path))) == {
        "all_reduce": {"(other ranks)": 2000},
        "barrier": {"(other ranks)": 1000},
    }


def test_a_job_that_a_late_rank_awaited_is_placed_on_that_rank(cli, tmp_path):
    job = Job(2)
    late = job.ranks[1]
    late.span("data", "decode", late.now, late.now + 900, thread=9, job_id=1)
    late.span("data", "next", late.now, late.now + 900, waits_for=1)
    late.now += 900
    job.collective("all_reduce")
    first, second = job.write(tmp_path)
    trace = json.loads(second.read_text())
    trace["traceEvents"].append(naming("thread", "loader", 100, tid=9))
    second.write_text(json.dumps(trace))
    (wait,) = ask(cli, first, second, "--name", "all_reduce")["waits"]
    assert wait["causes"][0]["explanation"] == "ran on loader of rank 1"


def test_a_message_to_itself_needs_no_other_rank(cli, tmp_path):
    job = Job(2)
    job.exchange([(0, 0), (1, 1)])
    answer = ask(cli, *job.write(tmp_path))
    assert (causes_us(answer)["receive"], answer["partial"]) == ({"receive": 40}, [])


@pytest.mark.parametrize("style", STYLES)
def test_the_time_before_the_last_entry_is_what_the_simulation_waited(cli, tmp_path, style):
    job = training_job(random.Random(4), 4, 25, style, noise=0.5)
    answer = ask(cli, *job.write(tmp_path))
    assert answer["partial"] == []
    total = sum(wait["total_ns"] for wait in answer["waits"])
    late = sum(
        way["ns"]
        for wait in answer["waits"]
        for cause in wait["causes"]
        for way in cause["ways"]
        if way["how"] == "late"
    )
    waited = sum(rank.waited for rank in job.ranks) * 1000
    assert late <= waited < total
    # In the others a late rank may itself have been in an exchange.
    assert late == waited if style == "blocking" else late > 0.9 * waited


def test_a_real_mpi_job_blames_the_slow_ranks_operator(cli, run, prefix, c_program, tmp_path):
    launcher = launchers.mpirun(4)
    program = c_program("mpi_job.c", compiler="mpicc")
    said = run([*launcher, prefix / "bin" / "opscope", "run", "--", program, 10, "slow"]).stderr
    assert "opscope why" in said
    files = sorted(tmp_path.glob("profile.rank*.ops"))
    (wait,) = ask(cli, "--name", "MPI_Allreduce", *files)["waits"]
    assert (wait["count"], wait["causes"][0]["name"]) == (40, "load")
    assert "rank 2" in wait["causes"][0]["explanation"]
    assert "unknown" not in json.dumps(wait)
