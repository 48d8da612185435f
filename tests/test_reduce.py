"""`opscope reduce`: its files answer as the originals do, however the work was shared out."""

import json
import random
import shutil

import pytest

from support import launchers, ops_builder, ops_reader
from support.large_jobs import answers, are_complete, as_ops, blocks_of, troubled_job, write_blocks
from support.ops_samples import record  # noqa: F401 - a fixture
from support.rank_simulation import STYLES, ask

SEAL = 1 << 62
VARIABLES = "RANK=$OMPI_COMM_WORLD_RANK WORLD_SIZE=$OMPI_COMM_WORLD_SIZE"


@pytest.fixture
def job(cli, tmp_path):
    """The folder `job`, half of it .ops and half JSON."""
    files = troubled_job().write(tmp_path / "job")
    return [as_ops(cli, path) if n % 2 else path for n, path in enumerate(files)]


def reduce_as(cli, rank, size, *words, **options):
    return cli("reduce", *words, env={"RANK": rank, "WORLD_SIZE": size}, **options)


def reduced_ids(path):
    return [block.stream for block in blocks_of(path) if block.sequence > SEAL]


def names_in(folder):
    return sorted(path.name for path in folder.glob("*.ops"))


# ---- The same answers ----


def test_a_name_with_the_rank_in_it_gets_no_other(cli, tmp_path, job):
    for rank in range(2):
        said = reduce_as(cli, rank, 2, "job", "-o", "part%r.ops", "--shared").stderr
        assert ("opscope ranks FILE..." in said) == (rank == 0)
    assert names_in(tmp_path) == ["part0.ops", "part1.ops"]
    assert answers(cli, "part0.ops", "part1.ops") == answers(cli, "job")


@pytest.mark.parametrize("style", STYLES)
def test_every_format_of_every_answer_is_the_same(cli, tmp_path, style):
    files = troubled_job(style=style).write(tmp_path / "job")
    as_ops(cli, files[2])
    assert "reduced 6 processes" in cli("reduce", "job", "-o", "small.ops").stderr
    formats = ("json", "table", "csv")
    assert answers(cli, "small.ops", formats=formats) == answers(cli, "job", formats=formats)
    answer = ask(cli, "small.ops")
    assert (answer["stragglers"], len(answer["stuck"])) == ([2], 1)


def test_recordings_that_were_killed_trimmed_or_lost_events(cli, record, tmp_path):  # noqa: F811
    (tmp_path / "rare.ops").write_bytes(ops_builder.every_rare_record())
    files = [
        record("plain.ops"),
        record("killed.ops", killed=True),
        record("trimmed.ops", rounds=40, burst=2000, keep_last="20kB"),
        record("plain.json"),
        tmp_path / "rare.ops",
    ]
    for given in [*([path] for path in files), files]:
        cli("reduce", *given, "-o", "small.ops")
        assert answers(cli, "small.ops") == answers(cli, *given)
    trimmed = json.loads(cli("stats", "-f", "json", files[2]).stdout)
    assert trimmed["timeline_from_ns"] > trimmed["from_ns"]


def test_an_output_never_hides_the_files_that_it_is_made_from(cli, job, tmp_path):
    reduce_as(cli, 0, 2, "job", "-o", "small.ops")
    refused = cli("convert", "small.ops", "-o", "small.ops", check=False)
    assert refused.returncode == 2 and "would hide them" in refused.stderr
    assert names_in(tmp_path) == ["small.rank0.ops"]


def test_reduced_files_are_joined_and_reduced_again(cli, job):
    cli("reduce", *job[:4], "-o", "a.ops")
    cli("reduce", *job[2:], "-o", "b.ops")
    cli("reduce", "a.ops", "b.ops", "-o", "again.ops")
    cli("convert", "a.ops", "b.ops", "-o", "joined.ops")
    for files in (["a.ops", "b.ops"], ["again.ops"], ["joined.ops"], ["b.ops", *job[:2], job[3]]):
        assert answers(cli, *files) == answers(cli, "job")


def test_events_that_go_further_than_their_reduction_are_used(cli, record, tmp_path):  # noqa: F811
    whole = record("whole.ops", rounds=6)
    cli("reduce", write_blocks(tmp_path / "start.ops", blocks_of(whole)[:3]), "-o", "early.ops")
    cli("reduce", whole, "-o", "late.ops")
    for files in (["early.ops", whole], ["late.ops", "early.ops"], ["late.ops", "start.ops"]):
        assert answers(cli, *files) == answers(cli, whole)
    assert cli("memory", "late.ops", whole).stdout == cli("memory", whole).stdout


def test_a_reader_that_knows_nothing_of_reductions_gets_the_statistics(cli, job, tmp_path):
    cli("reduce", "job", "-o", "small.ops")
    expected = ops_reader.comparable(json.loads(cli("stats", "-f", "json", "job").stdout))
    assert ops_reader.read(tmp_path / "small.ops").stats() == expected


# ---- Under a launcher ----


@pytest.mark.parametrize("options", [[], ["--shared"]], ids=" ".join)
def test_a_real_job_is_reduced_under_mpirun(cli, run, prefix, c_program, tmp_path, options):
    opscope, program = prefix / "bin" / "opscope", c_program("barrier_rank.c")
    script = 'exec "$@" $([ $OMPI_COMM_WORLD_RANK = 2 ] && echo slow || echo none)'
    recorded = [opscope, "run", "--", "sh", "-c", f"export {VARIABLES}; {script}", "sh"]
    run([*launchers.mpirun(4), *recorded, program, "arrivals", 30])
    result = run(
        [*launchers.mpirun(3), opscope, "reduce", "profile.ops", "-o", "job.ops", *options]
    )
    assert result.stderr.count("Next: opscope ranks job.ops") == 1
    assert answers(cli, "job.ops") == answers(cli, "profile.ops")
    assert ask(cli, "job.ops")["stragglers"] == [2]
    shares = [reduced_ids(tmp_path / f"job.rank{n}.ops") for n in range(3)]
    assert sum(map(len, shares)) == len(set().union(*shares)) * (1 if options else 3)


def test_each_node_reduces_its_own_disk(cli, job, tmp_path):
    job[3].write_bytes(job[3].read_bytes() + b"rubbish" * 10)
    for node in range(3):
        reduce_as(cli, node, 3, *job[2 * node : 2 * node + 2], "-o", "all.ops")
    assert names_in(tmp_path) == ["all.rank0.ops", "all.rank1.ops", "all.rank2.ops"]
    assert answers(cli, "all.ops") == answers(cli, "job")


def test_files_of_one_stream_go_to_one_reducer(cli, record, tmp_path):  # noqa: F811
    blocks = blocks_of(record("whole.ops", rounds=6))
    parts = {"a": blocks[4:], "b": blocks[:3], "c": blocks[2:5]}
    files = [write_blocks(tmp_path / f"{name}.ops", part) for name, part in parts.items()]
    for rank in range(3):
        reduce_as(cli, rank, 3, *files, "-o", "all.ops", "--shared")
    assert answers(cli, "all.ops") == answers(cli, "whole.ops")


def test_a_share_that_is_missing_or_of_other_files_is_noticed(cli, job):
    for rank in (0, 2):
        reduce_as(cli, rank, 3, "job", "-o", "all.ops", "--shared")
    assert are_complete(cli, "all.ops") == [False] * 3
    reduce_as(cli, 1, 3, *job[1:], "-o", "all.ops", "--shared")
    assert "another reducer's file" in cli("stats", "all.ops").stderr
    reduce_as(cli, 1, 3, "job", "-o", "all.ops", "--shared")
    assert answers(cli, "all.ops") == answers(cli, "job")


def test_an_earlier_reduction_is_not_read_with_this_one(cli, job):
    cli("reduce", "job", "-o", "all.ops")
    for rank in range(3):
        reduce_as(cli, rank, 3, job[rank], "-o", "all.ops")
    reduce_as(cli, 0, 2, job[5], "-o", "all.ops")
    assert reduce_as(cli, 1, 2, "absent.ops", "-o", "all.ops", check=False).returncode == 2
    assert answers(cli, "all.ops") == answers(cli, job[5])


# ---- Refusals and faults ----


@pytest.mark.parametrize("rank", [None, 0, 1])
def test_events_are_never_replaced_or_hidden(cli, job, tmp_path, rank):
    for n in range(2):
        shutil.copy(job[1 + 2 * n], tmp_path / f"profile.rank{n}.ops")
    environment = {} if rank is None else {"RANK": rank, "WORLD_SIZE": 2}
    for given, output, words in [
        ("profile.ops", "profile.ops", "also an input"),
        ("job", "profile.ops", "not a reduced file"),
        ("job", "profile.rank1.ops", "not a reduced file"),
        ("job", "job/small.ops", "another folder"),
        ("job", "small.json", "ends in .ops"),
    ]:
        result = cli("reduce", given, "-o", output, env=environment, check=False)
        assert (result.returncode, words in result.stderr) == (2, True), result.stderr
    assert names_in(tmp_path) == ["profile.rank0.ops", "profile.rank1.ops"]


def test_a_reducer_does_not_move_its_own_input_aside(cli, job, tmp_path):
    for rank in range(2):
        reduce_as(cli, rank, 2, job[rank], "-o", "small.ops")
    files = names_in(tmp_path)
    for rank in range(2):
        result = reduce_as(cli, rank, 2, *files, "-o", "small.ops", check=False)
        assert (result.returncode, "also an input" in result.stderr) == (2, True)
    assert names_in(tmp_path) == files


@pytest.mark.parametrize(
    "words",
    [
        "why",
        "memory",
        "stats --by thread",
        "stats --name mlp",
        "ranks --skip-steps 1",
        "ranks --from 1ms",
        "convert -o out.json",
        "report -o out.html",
        "diff small.ops",
    ],
)
def test_what_needs_events_says_that_there_are_none(cli, tmp_path, words):
    cli("reduce", *troubled_job(3, 3).write(tmp_path / "job"), "-o", "small.ops")
    result = cli(*words.split(), "small.ops", check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.count("'small.ops' is reduced, and has no events") == 1


def test_an_unreadable_file_is_left_out_as_ranks_leaves_it_out(cli, job):
    job[4].write_text("")
    assert "left out" in cli("reduce", *job, "-o", "small.ops").stderr
    assert ask(cli, "small.ops") == ask(cli, *job)
    assert are_complete(cli, "small.ops") == [False] * 3


def test_a_file_that_is_cut_between_blocks_is_incomplete(cli, tmp_path):
    cli("reduce", *troubled_job(3, 3).write(tmp_path / "job"), "-o", "small.ops")
    blocks = blocks_of(tmp_path / "small.ops")
    for count in range(1, len(blocks)):
        assert are_complete(cli, write_blocks(tmp_path / "cut.ops", blocks[:count])) == [False] * 3


def test_any_bytes_with_a_sound_checksum_are_survived(cli, tmp_path):
    cli("reduce", *troubled_job(4, 3).write(tmp_path / "job"), "-o", "small.ops")
    blocks, chance, refused = blocks_of(tmp_path / "small.ops"), random.Random(0), 0
    for _ in range(60):
        at = chance.randrange(1, len(blocks) - 1)
        payload = bytearray(blocks[at].payload)
        for _ in range(chance.randrange(1, 4)):
            payload[chance.randrange(len(payload))] = chance.choice([0, 1, 0x7F, 0x80, 0xFF])
        changed = [*blocks[:at], blocks[at]._replace(payload=bytes(payload)), *blocks[at + 1 :]]
        write_blocks(tmp_path / "bad.ops", changed)
        for words in (["ranks"], ["stats", "--by", "rank"]):
            result = cli(*words, "-f", "json", "bad.ops")
            refused += "is malformed" in result.stderr
            assert not (json.loads(result.stdout)["complete"] and "is malformed" in result.stderr)
    assert refused > 20
