"""The MPI adapter, in real jobs under Open MPI's mpirun."""

import shutil
import sys
from collections import Counter
from typing import NamedTuple

import pytest

from support import chrome, processes, rank_simulation, why
from support.jobs import counts, files_in, stats_of
from support.launchers import mpirun

RANKS = 4
EACH_RANK = range(RANKS)

SCENES = "blocking immediate in_place neighbours messages shift probes persistent completions"
SCENES += " either cancelled refused truncated communicators sides"

pytestmark = pytest.mark.skipif(not shutil.which("mpicc"), reason="needs scripts/setup mpi")


@pytest.fixture(scope="module")
def opscope(prefix):
    return prefix / "bin" / "opscope"


@pytest.fixture
def launch(run, opscope, tmp_path_factory):
    """launch(*command) runs it on each rank, under `opscope run`."""

    def launch_job(*command, ranks=RANKS, is_outside=False, options=(), **keywords):
        inner = [opscope, "run", *options, "--"]
        start = [*inner, *mpirun(ranks)] if is_outside else [*mpirun(ranks), *inner]
        journals = {"OPSCOPE_JOURNAL_DIR": tmp_path_factory.mktemp("journals")}
        return run([*start, *command], env=journals, **keywords)

    return launch_job


def spans_by_rank(opscope, folder):
    """{rank: its finished spans, in the order of their starts}"""
    processes.run([opscope, "convert", "profile.ops", "-o", "all.json"], cwd=folder)
    events = chrome.load_events(folder / "all.json")
    (folder / "all.json").unlink()
    names = [event for event in events if event["name"] == "process_name"]
    rank_of = {event["pid"]: event["args"].get("rank") for event in names}
    found = {}
    for span in sorted(chrome.spans(events), key=lambda span: span.start_ns):
        found.setdefault(rank_of[span.pid], []).append(span)
    return found


def calls_in(spans):
    return [span for span in spans if span.category == "collective"]


def rows(spans, *keys):
    return [(span.name[len("MPI_") :], *map(span.args.get, keys)) for span in calls_in(spans)]


def assert_whole(cli, trace):
    """Every collective and message met its other sides."""
    answer = rank_simulation.ask(cli, trace)
    assert (answer["stuck"], answer["partial"], answer["complete"]) == ([], [], True)
    assert why.reasons(why.ask(cli, trace)) == set()
    return answer


# ---- Whole jobs ----

BOTH_ORDERS = pytest.mark.parametrize("is_outside", [False, True], ids=["inside", "outside"])


@pytest.fixture(scope="module")
def job(c_program):
    return c_program("mpi_job.c", compiler="mpicc")


@BOTH_ORDERS
def test_a_straggler_is_named_with_its_operator(launch, cli, job, tmp_path, is_outside):
    result = launch(job, 25, "slow", is_outside=is_outside)
    assert result.stdout == f"{RANKS}\n"
    assert result.stderr.count("opscope: wrote") == result.stderr.count("\nMPI_Allreduce ") == 1
    each = [f"profile.rank{rank}.ops" for rank in EACH_RANK]
    assert files_in(tmp_path) == (["profile.ops"] if is_outside else each)

    answer = assert_whole(cli, "profile.ops")
    assert (answer["matched"], answer["stragglers"]) == (26, [2])
    assert answer["ranks"][2]["causes"][0]["name"] == "load"
    assert [rank["bytes"] for rank in answer["ranks"]] == [25 * 256 * 4] * RANKS
    blamed = why.causes_us(why.ask(cli, "profile.ops"))["MPI_Allreduce"]
    assert max(blamed, key=blamed.get) == "load"


def test_a_balanced_job_has_no_straggler(launch, cli, job):
    launch(job, 200, "none")
    answer = assert_whole(cli, "profile.ops")
    assert (answer["matched"], answer["stragglers"]) == (201, [])


@BOTH_ORDERS
def test_a_killed_rank_leaves_every_trace_and_is_named(launch, cli, job, is_outside):
    assert launch(job, 5, "die", is_outside=is_outside, check=False).returncode != 0
    cli("recover", "profile.ops")  # mpirun kills the other ranks, and any `run` among them
    answer = rank_simulation.ask(cli, "profile.ops")
    assert (answer["missing_ranks"], len(answer["ranks"])) == ([], RANKS)
    assert counts(stats_of(cli, "profile.ops"))["multiply"] == 5 * RANKS
    (stuck,) = answer["stuck"]
    assert (stuck["collective"], stuck["sequence"]) == ("MPI_Allreduce", 5)
    assert stuck["entered"] == [0, 1, 3]
    assert stuck["absent"] == [{"rank": 2, "trace": "whole", "inside": "load", "after": None}]


def test_two_jobs_share_no_group(launch, job, opscope, tmp_path):
    groups = set()
    for _ in range(2):
        launch(job, 1, ranks=2)
        spans = spans_by_rank(opscope, tmp_path)
        groups |= {span.args["group"] for span in calls_in(spans[0] + spans[1])}
    assert len(groups) == 2


# ---- Each call's span ----


class Played(NamedTuple):
    trace: object
    spans: dict
    answers: list
    plain_answers: list

    def scene(self, name, rank):
        (scene,) = [s for s in self.spans[rank] if (s.category, s.name) == ("scene", name)]
        return [s for s in self.spans[rank] if scene.start_ns < s.start_ns < scene.end_ns]


@pytest.fixture(scope="module")
def scenes(c_program):
    return c_program("mpi_scenes.c", compiler="mpicc")


@pytest.fixture(scope="module")
def play(scenes, opscope, tmp_path_factory):
    def answers_under(words, names):
        folder = tmp_path_factory.mktemp("scenes")
        processes.run([*mpirun(RANKS), *words, scenes, *names.split()], cwd=folder)
        return folder, [(folder / f"answers.{rank}").read_text() for rank in EACH_RANK]

    def play_scenes(names):
        folder, answers = answers_under([opscope, "run", "--"], names)
        spans = spans_by_rank(opscope, folder)
        return Played(folder / "profile.ops", spans, answers, answers_under([], names)[1])

    return play_scenes


@pytest.fixture(scope="module")
def played(play):
    return play(SCENES)


def test_results_and_errors_are_as_without_opscope(played):
    for answers, plain in zip(played.answers, played.plain_answers, strict=True):
        assert answers.splitlines() == plain.splitlines()
        assert "handler: 1 15\nwait_in_way(way, requests): 18," in answers  # a truncation


def test_every_call_of_every_scene_is_matched(cli, played):
    assert_whole(cli, played.trace)


def collectives_of(rank):
    """(call, kind, bytes, root), for the calls in call_collectives()"""
    own = rank + 1
    return [
        ("Barrier", "barrier", 0, None),
        ("Bcast", "broadcast", 12, 1),
        ("Reduce", "reduce", 20, 2),
        ("Allreduce", "all_reduce", 14, None),
        ("Scan", "other", 8, None),
        ("Exscan", "other", 12, None),
        ("Reduce_scatter_block", "reduce_scatter", 32, None),
        ("Reduce_scatter", "reduce_scatter", 40, None),
        ("Gather", "gather", 8, 3),
        ("Gatherv", "other", 4 * own, 3),
        ("Scatter", "scatter", 12 if rank else 48, 0),
        ("Scatterv", "other", 4 * own if rank else 40, 0),
        ("Allgather", "all_gather", 20, None),
        ("Allgatherv", "all_gather", 4 * own, None),
        ("Alltoall", "all_to_all", 48, None),
        ("Alltoallv", "other", 16 * own, None),
        ("Alltoallw", "other", 8 * own, None),
    ]


def immediate(expected):
    return [("I" + name.lower(), *rest) for name, *rest in expected]


@pytest.mark.parametrize(("scene", "named"), [("blocking", list), ("immediate", immediate)])
def test_collectives_have_group_sequence_and_bytes(played, scene, named):
    groups = set()
    for rank in EACH_RANK:
        calls = calls_in(played.scene(scene, rank))
        assert rows(calls, "collective", "bytes", "peer") == named(collectives_of(rank))
        assert [call.args["sequence"] for call in calls] == list(range(len(calls)))
        assert {"job_id" in call.args for call in calls} == {scene == "immediate"}
        groups |= {(call.args["group"], call.args.get("group_ranks")) for call in calls}
    assert [members for _, members in groups] == [None]


def test_a_wait_names_its_request_and_ends_it(played):
    spans = played.scene("immediate", 0)
    waits = [span for span in spans if span.name == "MPI_Wait"]
    for call, wait in zip(calls_in(spans), waits, strict=True):
        assert wait.args["waits_for"] == str(call.args["job_id"])
        assert call.start_ns < wait.start_ns < call.end_ns < wait.end_ns


def test_a_request_takes_nothing_from_the_self_time_around_it(cli, played):
    table = {row["name"]: row for row in stats_of(cli, played.trace)["spans"]}
    spans = [span for rank in EACH_RANK for span in played.scene("immediate", rank)]
    nested_ns = sum(span.duration_ns for span in spans if span.category != "collective")
    assert table["immediate"]["self_ns"] == table["immediate"]["total_ns"] - nested_ns


def test_arguments_that_mpi_ignores_are_not_read(played):
    for rank in EACH_RANK:
        own, is_root = 4 * (rank + 1), rank == 1
        assert rows(played.scene("in_place", rank), "bytes") == [
            ("Allreduce", 12),
            ("Allgather", 8),
            ("Allgatherv", own),
            ("Alltoall", 16),
            ("Alltoallv", 32),
            ("Gather", 20),
            ("Gatherv", own),
            ("Scatter", 32 if is_root else 8),
            ("Scatterv", 40 if is_root else own),
        ]


def test_neighbourhood_collectives_count_the_neighbours(played):
    sizes = {"allgather": 12, "allgatherv": 8, "alltoall": 24, "alltoallv": 16, "alltoallw": 8}
    expected = [(f"Neighbor_{name}", size) for name, size in sizes.items()]
    found = rows(played.scene("neighbours", 3), "bytes")
    assert found == [("Cart_create", None), *expected, *immediate(expected)]


MESSAGE = ("collective", "peer", "tag", "sequence", "bytes")
APART = ("group", "sequence", "bytes")


def test_messages_are_numbered_by_sender_and_tag_with_the_bytes_that_came(played):
    assert rows(played.scene("messages", 0), *MESSAGE) == [
        ("Send", "send", 1, 7, 0, 4),
        ("Ssend", "send", 1, 7, 1, 24),  # without its type's gaps
        ("Send", "send", 1, 8, 0, 12),
        ("Send", "send", 1, 7, 2, 16),
    ]
    *receives, fetch = calls_in(played.scene("messages", 1))
    assert rows(receives, *MESSAGE) == [
        ("Recv", "receive", 0, 7, 0, 4),
        ("Recv", "receive", 0, 7, 1, 24),  # from any source
        ("Recv", "receive", 0, 8, 0, 12),  # with any tag
        ("Mprobe", "receive", 0, 7, 2, 16),
    ]
    assert rows([fetch], *APART) == [("Mrecv", "probed", -1, 0)]


def test_an_exchange_is_two_messages_and_proc_null_is_none(played):
    for rank in EACH_RANK:
        sends, receives = [], []
        for number, size in enumerate([8, 12, 16]):
            sends += [("send", rank + 1, 1, number, size) if rank < 3 else (None,) * 5]
            receives += [("receive", rank - 1, 1, number, size) if rank else (None,) * 5]
        assert rows(played.scene("shift", rank), *MESSAGE) == [
            ("Sendrecv (send)", *sends[0]),
            ("Sendrecv", *receives[0]),
            ("Sendrecv_replace (send)", *sends[1]),
            ("Sendrecv_replace", *receives[1]),
            ("Irecv", *receives[2]),
            ("Isend", *sends[2]),
        ]


def test_an_exchange_blocks_once(cli, played):
    waits = why.causes_us(why.ask(cli, played.trace))
    assert {name for name in waits if "Sendrecv" in name} == {
        "MPI_Sendrecv",
        "MPI_Sendrecv_replace",
    }


def test_the_first_probe_of_a_message_stands_for_its_receive(played):
    found = rows(played.scene("probes", 1), *APART)
    group = calls_in(played.scene("probes", 0))[0].args["group"]
    assert found == [
        ("Probe", group, 0, 4),
        ("Recv", "refused", -1, 0),
        ("Recv", "probed", -1, 0),
        ("Probe", group, 1, 8),
        ("Probe", "probed", -1, 0),
        ("Recv", "probed", -1, 0),
        ("Probe", group, 2, 12),
        ("Recv", "probed", -1, 0),
        ("Recv", group, 3, 16),
    ]


def test_each_start_of_a_persistent_request_is_a_message(played):
    spans = played.scene("persistent", 1)
    room = 256  # MPI_Waitall cannot be asked for statuses that the program ignores
    assert rows(spans, *MESSAGE) == [
        row
        for number, size in enumerate([room, room, 24, 24])
        for row in [
            ("Recv_init", "receive", 0, 3, number, size),
            ("Send_init", "send", 2, 3, number, 24),
        ]
    ]
    ids = [str(call.args["job_id"]) for call in calls_in(spans)]
    waits = [span.args.get("waits_for") for span in spans if span.category == "mpi"]
    assert waits == [",".join(ids[:2]), ",".join(ids[2:4]), *ids[4:6], None, ",".join(ids[6:])]


def test_each_way_to_complete_requests_ends_them(played):
    spans = played.scene("completions", 1)
    assert rows(spans, *MESSAGE) == [
        ("Irecv", "receive", 0, tag, way, tag % 64 * 4) for way in range(7) for tag in range(150)
    ]
    ids = [str(call.args["job_id"]) for call in calls_in(spans)]
    named = ",".join(span.args["waits_for"] for span in spans if "waits_for" in span.args)
    assert Counter(named.split(",")) == Counter(ids[: 3 * 150])  # the tests are no waits


def test_a_wait_for_any_does_not_name_what_is_still_pending(played):
    waits = {span.name: span for span in played.scene("either", 0) if span.category == "mpi"}
    assert waits["MPI_Waitany"].args["waits_for"] == ""
    assert waits["MPI_Wait"].args["waits_for"] != ""


def test_a_cancelled_receive_gives_its_number_back(played):
    calls = calls_in(played.scene("cancelled", 0))
    assert rows(calls[:1], *APART) == [("Irecv", "cancelled", -1, 0)]
    assert rows(calls[-1:], *MESSAGE) == [("Sendrecv", "receive", 3, 2, 0, 4)]


def test_a_call_that_one_rank_gets_wrong_takes_no_number(played):
    calls, others = (calls_in(played.scene("refused", rank)) for rank in (0, 1))
    assert {call.args["group"] for call in calls[:8]} == {"refused"}
    assert calls[8].args == {"failed": True}  # it had no communicator
    assert rows(calls[9:], "group", "sequence") == rows(others, "group", "sequence")


def test_a_truncated_message_has_failed_but_is_matched(played):
    calls = calls_in(played.scene("truncated", 0))
    too_long = [call for call in calls if call.name == "MPI_Irecv" and call.args["tag"] == 0]
    assert [call.args["sequence"] for call in too_long] == list(range(0, 32, 2))
    assert all(call.args["failed"] for call in too_long)


def test_each_communicator_has_one_name_that_no_other_has(played):
    members = {}
    for rank in EACH_RANK:
        for call in played.scene("communicators", rank):
            if call.name == "MPI_Bcast":
                assert call.args["sequence"] == 0
                key = (call.args["group"], call.args.get("group_ranks"), call.args["peer"])
                members.setdefault(key, []).append(rank)
    assert len({name for name, _, _ in members}) == len(members)
    found = [(name.split("-")[0], *rest, ranks) for (name, *rest), ranks in members.items()]
    assert sorted(found) == [
        *[("dup", None, 0, [0, 1, 2, 3])] * 3,
        *[("group", "1-2", 2, [1, 2])] * 2,
        ("split", "0,2", 2, [0, 2]),
        ("split", "0-1,3", 3, [0, 1, 3]),
        ("split", "1,3", 3, [1, 3]),
    ]


def test_both_sides_of_an_inter_communicator_agree(played):
    sides = [calls_in(played.scene("sides", rank))[2:] for rank in EACH_RANK]
    assert len({call.args["group"] for calls in sides for call in calls}) == 1
    assert [rows(calls, "collective", "peer", "bytes")[0][1:] for calls in sides] == [
        ("other", 3, 8),
        ("other", 3, 8),
        ("other", None, 0),
        ("other", 3, 8),
    ]
    assert [calls[-1].args["peer"] for calls in sides] == [2, 3, 0, 1]


def test_threads_may_call_at_once_and_finish_each_others_requests(cli, play):
    played = play("threads")
    assert played.answers == played.plain_answers
    assert_whole(cli, played.trace)
    for rank in EACH_RANK:
        found = Counter(rows(played.scene("threads", rank), "tag", "sequence"))
        expected = [("Comm_dup", None, 2 * i) for i in range(3)]
        expected += [("Ibarrier", None, 2 * i + 1) for i in range(3)]
        for tag in range(3):
            expected += [(name, tag, i) for name in ("Irecv", "Issend") for i in range(20)]
            expected += [("Allreduce", None, i) for i in range(20)]
        assert found == Counter(expected)


# ---- Waits ----


def test_why_charges_each_kind_of_wait_to_what_the_late_rank_was_in(launch, cli, scenes):
    launch(scenes, "late")
    assert_whole(cli, "profile.ops")
    waits = why.causes_us(why.ask(cli, "profile.ops"))
    expected = {
        "MPI_Allreduce": "before_allreduce",
        "MPI_Wait": "before_iallreduce",
        "MPI_Waitany": "before_first",
        "MPI_Waitall": "before_second",
        "MPI_Probe": "before_probe",
        "MPI_Sendrecv": "before_sendrecv",
    }
    for wait, cause in expected.items():
        planted = {name: us for name, us in waits[wait].items() if name.startswith("before_")}
        assert max(planted, key=planted.get) == cause


def test_a_rank_that_dies_is_named_by_requests_that_never_end(launch, cli, scenes):
    launch(scenes, "deserted", check=False)
    cli("recover", "profile.ops")
    stuck = rank_simulation.ask(cli, "profile.ops")["stuck"]
    found = [(s["collective"], s["entered"], [gone["rank"] for gone in s["absent"]]) for s in stuck]
    receives = [("MPI_Irecv", [rank], [2]) for rank in (0, 1, 3)]
    assert sorted(found) == [("MPI_Ibarrier", [0, 1, 3], [2]), *receives]
    assert "load" in why.causes_us(why.ask(cli, "profile.ops"))["MPI_Waitall"]


# ---- Hosts ----


def test_ranks_that_start_to_record_apart_agree_on_numbers(run, c_program, prefix, tmp_path):
    source = """
        #include <mpi.h>
        #include <opscope/opscope.h>
        int main(void)
        {
            int rank;
            MPI_Init(NULL, NULL);
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            for (int step = 0; step < 3; step++) {
                if (step == rank + 1)
                    opscope_start();
                MPI_Barrier(MPI_COMM_WORLD);
            }
            return MPI_Finalize();
        }
    """
    settings = [f"LD_PRELOAD={prefix}/lib/libopscope_mpi.so", "OPSCOPE_FILENAME=%r.json"]
    run([*mpirun(2), "env", *settings, c_program(source, compiler="mpicc")])
    for rank, numbers in enumerate([[1, 2], [2]]):
        spans = chrome.spans(chrome.load_events(tmp_path / f"{rank}.json"))
        assert rows(spans, "sequence") == [("Barrier", number) for number in numbers]


def test_ranks_without_opscope_run_beside_those_with_it(run, cli, opscope, scenes):
    plain = [scenes, "blocking", "communicators"]
    run([*mpirun(1), opscope, "run", "--", *plain, ":", "-n", 3, *plain])
    assert rank_simulation.ask(cli, "profile.ops")["missing_ranks"] == [1, 2, 3]


def test_mpi4py_which_is_loaded_by_dlopen(launch, cli, python_script, opscope, tmp_path):
    pytest.importorskip("mpi4py", reason="needs scripts/setup mpi")
    script = """
        from array import array
        from mpi4py import MPI
        world, numbers = MPI.COMM_WORLD, array("i", [1, 2, 3])
        world.Iallreduce(MPI.IN_PLACE, numbers).Wait()
        if world.rank:
            world.send(list(numbers), 0, tag=4)
        else:
            print(world.recv())
    """
    assert launch(sys.executable, python_script(script), ranks=2).stdout == "[2, 4, 6]\n"
    assert assert_whole(cli, "profile.ops")["matched"] == 2
    spans = spans_by_rank(opscope, tmp_path)
    size = calls_in(spans[1])[1].args["bytes"]
    assert rows(spans[0], *MESSAGE)[:2] == [
        ("Iallreduce", "all_reduce", None, None, 0, 12),
        ("Mprobe", "receive", 1, 4, 0, size),
    ]


FORTRAN = """
program main
  {binding}
  {request} :: request
  integer :: rank, error, numbers(3) = [1, 2, 3]
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Allreduce(MPI_IN_PLACE, numbers, 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  if (rank == 1) call MPI_Send(numbers, 2, MPI_INTEGER, 0, 4, MPI_COMM_WORLD, error)
  if (rank == 0) then
    call MPI_Irecv(numbers, 3, MPI_INTEGER, MPI_ANY_SOURCE, 4, MPI_COMM_WORLD, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    print '(3i1)', numbers
  end if
  call MPI_Finalize(error)
end program
"""


@pytest.mark.skipif(not shutil.which("gfortran"), reason="needs scripts/setup mpi")
@pytest.mark.parametrize(
    ("binding", "handle"),
    [("include 'mpif.h'", "integer"), ("use mpi", "integer"), ("use mpi_f08", "type(MPI_Request)")],
)
def test_fortran(launch, run, opscope, tmp_path, binding, handle):
    (tmp_path / "main.f90").write_text(FORTRAN.format(binding=binding, request=handle))
    run(["mpifort", "main.f90", "-o", "main"])
    assert launch("./main", ranks=2).stdout == "246\n"
    assert rows(spans_by_rank(opscope, tmp_path)[0], *MESSAGE) == [
        ("Allreduce", "all_reduce", None, None, 0, 12),
        ("Irecv", "receive", 1, 4, 0, 8),
    ]


def test_an_error_handler_may_throw(launch, cli, c_program, opscope, tmp_path):
    source = """
        #include <cstdio>
        #include <mpi.h>
        #define TRY(call) try { call; } catch (int code) { std::printf("%d ", code); }
        static void throw_code(MPI_Comm *, int *code, ...) { throw *code; }
        int main()
        {
            MPI_Errhandler handler;
            MPI_Request request;
            MPI_Comm world = MPI_COMM_WORLD;
            int rank, numbers[2] = {};
            MPI_Init(nullptr, nullptr);
            MPI_Comm_rank(world, &rank);
            MPI_Comm_create_errhandler(throw_code, &handler);
            MPI_Comm_set_errhandler(world, handler);
            if (rank == 1) {
                MPI_Send(numbers, 2, MPI_INT, 0, 0, world);
            } else {
                TRY(MPI_Send(numbers, -1, MPI_INT, 1, 0, world))
                TRY(MPI_Isend(numbers, -1, MPI_INT, 1, 0, world, &request))
                MPI_Irecv(numbers, 1, MPI_INT, 1, 0, world, &request);
                TRY(MPI_Wait(&request, MPI_STATUS_IGNORE))
            }
            MPI_Barrier(world);
            return MPI_Finalize();
        }
    """
    program = c_program(source, "-DOMPI_SKIP_MPICXX", suffix=".cpp", compiler="mpicxx", link=False)
    assert launch(program, ranks=2).stdout == "2 2 15 "
    assert stats_of(cli, "profile.ops")["unfinished"] == []
    found = rows(spans_by_rank(opscope, tmp_path)[0], "failed")
    assert found == [("Send", True), ("Isend", True), ("Irecv", True), ("Barrier", None)]


def test_another_tool_still_sees_each_call(c_program, opscope, job, tmp_path):
    source = """
        #include <mpi.h>
        #include <stdio.h>
        int MPI_Barrier(MPI_Comm comm)
        {
            puts("tool");
            return PMPI_Barrier(comm) || PMPI_Barrier(comm);
        }
    """
    tool = c_program(source, "-shared -fPIC", compiler="mpicc", link=False)
    command = [*mpirun(2), "env", f"LD_PRELOAD={tool}", opscope, "run", "--", job, 1]
    assert sorted(processes.run(command, cwd=tmp_path).stdout.split()) == ["2", "tool", "tool"]
    found = rows(spans_by_rank(opscope, tmp_path)[1], "sequence")
    assert found == [("Barrier", 0), ("Allreduce", 1)]


@pytest.mark.parametrize("before", ["", "MPI_Init(NULL, NULL); MPI_Finalize();"])
def test_a_call_outside_mpis_life_is_reported_under_its_own_name(launch, c_program, before):
    source = f"""
        #include <mpi.h>
        int main(void)
        {{
            {before}
            return MPI_Bcast("", 1, MPI_CHAR, 0, MPI_COMM_WORLD);
        }}
    """
    result = launch(c_program(source, compiler="mpicc", link=False), ranks=1, check=False)
    assert "The MPI_Bcast() function was called" in result.stderr


def test_another_mpi_is_passed_through_untouched(cli, c_program):
    """As in MPICH, its handles are integers, which we must not take for pointers."""
    declarations = """
        int MPI_Init(int *, char ***);
        int MPI_Sendrecv(void *, int, int, int, int, void *, int, int, int, int, int, void *);
    """
    library = """
        #include <stdio.h>
        int PMPI_Init(int *argc, char ***argv) { return argc || argv ? -1 : 41; }
        int MPI_Init(int *argc, char ***argv) { return PMPI_Init(argc, argv); }
        int MPI_Sendrecv(void *a, int b, int c, int d, int e, void *f, int g, int h, int i, int j,
                         int k, void *l)
        {
            printf("%p %d %d %d %d %p %d %d %d %d %d %p", a, b, c, d, e, f, g, h, i, j, k, l);
            return 42;
        }
    """
    main = """
        #include <stdio.h>
        int main(void)
        {
            printf("%d ", MPI_Init(NULL, NULL));
            void *one = (void *)1;
            printf(" %d", MPI_Sendrecv(one, 2, 3, 4, 5, (void *)6, 7, 8, 9, 10, -11, one));
        }
    """
    other = c_program(declarations + library, "-shared -fPIC", link=False)
    result = cli("run", "--mpi", "--", c_program(declarations + main, [other], link=False))
    assert result.stdout == "41 0x1 2 3 4 5 0x6 7 8 9 10 -11 0x1 42"
    assert "MPI" not in result.stderr


def test_a_program_without_mpi_does_not_find_it_or_load_it(cli, c_program):
    source = """
        #include <dlfcn.h>
        #include <stdio.h>
        int main(void)
        {
            printf("%d\\n", dlsym(RTLD_DEFAULT, "MPI_Init") || dlsym(RTLD_DEFAULT, "PMPI_Init"));
            FILE *maps = fopen("/proc/self/maps", "r");
            for (int c; (c = getc(maps)) != EOF;)
                putchar(c);
        }
    """
    program = c_program(source, link=False)
    found, maps = cli("run", "--mpi", "--", program).stdout.split("\n", 1)
    assert found == "0"
    assert "libopscope_mpi.so" in maps
    assert "libopscope_mpi_tracer" not in maps
    assert "libmpi" not in maps
    assert "libopscope_mpi" not in cli("run", "--", program).stdout


def test_a_weak_reference_to_an_absent_mpi_gets_an_error_and_advice(cli, c_program):
    source = """
        #include <stdio.h>
        __attribute__((weak)) int MPI_Init(int *, char ***);
        int main(void) { printf("%d", MPI_Init ? MPI_Init(NULL, NULL) : -1); }
    """
    program = c_program(source, "-fPIE -pie", link=False)
    assert cli("run", "--", program).stdout == "-1"
    result = cli("run", "--mpi", "--", program)
    assert (result.stdout, "use `opscope run --no-mpi`" in result.stderr) == ("16", True)


def test_no_mpi_leaves_the_calls_out(launch, cli, job):
    launch(job, 2, ranks=2, options=["--no-mpi"])
    found = counts(stats_of(cli, "profile.ops"))
    assert (found["multiply"], [name for name in found if "MPI" in name]) == (4, [])
