"""The OpenMP adapter, on LLVM's runtime, under programs that know nothing of it."""

import collections
import functools
import itertools
import os
import random
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from support import chrome, processes, viewers, why
from support.jobs import autostart, counts, stats_of, warnings_in
from support.paths import EXAMPLES, PROGRAMS
from support.why_answers import ARROWS

SCENES = PROGRAMS / "openmp_scenes.c"
QUIET = {"KMP_BLOCKTIME": 0, "OMP_CANCELLATION": "true"}  # spinning is ruinous on a busy machine
SEEDS = int(os.environ.get("OPSCOPE_TEST_SEEDS", "25"))


def short(name):
    """'task at a.c:3 in slow' is 'task slow'."""
    return re.sub(r" (at|near|under) .* in ", " ", name)


class Trace(NamedTuple):
    path: Path
    stdout: str
    events: list

    def named(self, name):
        return [span for span in chrome.spans(self.events) if short(span.name) == name]

    def runs(self):
        spans = chrome.spans(self.events)
        return [span for span in spans if "job_id" in span.args and span.category == "OpenMP"]


def causes(answer, call):
    """Those of the longest such wait that are not idle time, the greatest first."""
    wait = next(wait for wait in answer["waits"] if short(wait["name"]) == call)
    return [short(cause["name"]) for cause in wait["causes"] if cause["kind"] != "idle"]


@pytest.fixture(scope="module")
def adapter(prefix):
    path = prefix / "lib" / "libopscope_openmp.so"
    if not path.exists() or not shutil.which("clang"):
        pytest.skip("there is no clang, or opscope was built without omp-tools.h")
    return path


@pytest.fixture(scope="module")
def build(adapter, c_program):
    def build_program(source, flags="", compiler="clang", **options):
        return c_program(source, f"-fopenmp {flags}", compiler=compiler, link=False, **options)

    return build_program


@pytest.fixture(scope="module", params=["clang", "gcc", "newer runtime"])
def scenes(request, build):
    """The program, and its environment."""
    if request.param == "clang":
        return build(SCENES), QUIET
    if request.param == "gcc":
        return build(SCENES, compiler="gcc"), QUIET | {"LD_PRELOAD": "libomp.so.5"}
    if not (python := os.environ.get("OPSCOPE_TEST_CONDA_PYTHON")):
        pytest.skip("conda-forge's libomp is not installed: scripts/setup conda")
    return build(SCENES), QUIET | {"LD_PRELOAD": Path(python).parents[1] / "lib" / "libomp.so"}


@pytest.fixture(scope="module")
def record(prefix, scenes, tmp_path_factory):
    """record(scene) runs it, once."""

    @functools.cache
    def record_scene(scene, **options):
        path, (program, env) = tmp_path_factory.mktemp(scene) / "trace.json", scenes
        command = [prefix / "bin" / "opscope", "run", "-o", path, "--", program, scene]
        done = processes.run(command, cwd=path.parent, env=env, **options)
        return Trace(path, done.stdout, chrome.load_events(path))

    return record_scene


@pytest.fixture
def names_in(cli):
    """names_in(command) gives the OpenMP rows of its table, and how often each was met."""

    def run_command(*command, env=None):
        cli("run", "--", *command, env=QUIET | (env or {}))
        rows = stats_of(cli, "profile.ops")["spans"]
        return {row["name"]: row["count"] for row in rows if row["category"] == "OpenMP"}

    return run_command


# ---- Who is blamed ----


def test_why_names_the_planted_task_and_never_the_bystander(cli, record):
    trace = record("planted")
    answer = why.ask(cli, trace.path)
    assert causes(answer, "taskwait collect")[0] == "task slow"
    assert short(answer["waits"][0]["causes"][0]["name"]) == "task slow"
    assert "bystander" not in str(answer["waits"])
    assert answer["partial"] == []
    (wait,), (bystander,) = trace.named("taskwait collect"), trace.named("task bystander")
    assert bystander.start_ns < wait.start_ns
    assert bystander.duration_ns >= 200e6


@pytest.mark.parametrize(
    ("scene", "call"),
    [
        ("outlasted", "taskwait collect"),
        ("grouped", "taskgroup grouped"),
        ("selective", "taskwait"),
    ],
)
def test_a_wait_is_only_for_its_own_tasks(cli, record, scene, call):
    answer = why.ask(cli, record(scene).path)
    wait = next(short(w["name"]) for w in answer["waits"] if short(w["name"]).startswith(call))
    assert causes(answer, wait)[0] == "task slow"
    assert "task bystander" not in causes(answer, wait)
    assert answer["partial"] == []


def test_a_barrier_blames_the_late_thread_and_the_pool_is_not_blocked(cli, record):
    trace = record("late")
    late_tid = int(trace.stdout.split()[0])
    late_name = next(n for (_, t), n in chrome.thread_names(trace.events).items() if t == late_tid)
    answer = why.ask(cli, trace.path)
    assert sorted(short(wait["name"]) for wait in answer["waits"][:2]) == [
        "barrier late",
        "barrier meet",
    ]
    for wait in answer["waits"][:2]:
        cause = wait["causes"][0]
        assert (short(cause["name"]), cause["ways"][0]["place"]) == ("parallel late", late_name)
    assert late_name.startswith("OpenMP worker")

    regions = trace.named("region late")
    assert [region.args["threads"] for region in regions] == [3, 3]
    for span in trace.named("barrier late"):
        assert any(r.start_ns <= span.start_ns and span.end_ns <= r.end_ns for r in regions)
    assert len(trace.named("barrier late")) == 6
    assert chrome.spans(trace.events, unfinished=True) == []


def test_a_writer_follows_the_last_of_many_readers(cli, record):
    trace = record("readers")
    reader = max(trace.named("task readers"), key=lambda span: span.end_ns)
    assert [int(span.args["job_after"]) for span in trace.named("depend")] == [
        reader.args["job_id"]
    ]
    waits = why.ask(cli, trace.path)["waits"]
    wait = next(wait for wait in waits if short(wait["name"]) == "taskwait collect")
    found = {short(job["name"]) for job in wait["causes"] + wait["meanwhile"]}
    assert {"task readers", "task slow"} <= found


def test_a_task_that_the_waiting_thread_runs_is_not_blocked_time(cli, record):
    trace = record("helped")
    (span,), (task,) = trace.named("taskwait collect"), trace.named("task slow")
    wait = next(w for w in why.ask(cli, trace.path)["waits"] if w["name"] == span.name)
    assert wait["total_ns"] == span.duration_ns - task.duration_ns
    assert [(job["name"], job["ns"]) for job in wait["meanwhile"]] == [
        (task.name, task.duration_ns)
    ]
    _, arrows = viewers.perfetto_import(trace.path, ARROWS)
    assert [task.name, span.name, 1] in arrows


def test_a_hang_names_the_task_that_was_stuck(cli, record):
    answer = why.ask(cli, record("hung", check=False).path)
    assert causes(answer, "taskwait collect")[0] == "task slow"
    assert all(wait["unfinished"] for wait in answer["waits"])
    assert all(wait["causes"][0]["kind"] == "work" for wait in answer["waits"])


# ---- The graph ----


def predecessors(tasks):
    """By the standard's rules, with no edge that others imply through the same address."""
    history = collections.defaultdict(lambda: [(None, set()), (None, set())])
    for number, clauses in enumerate(tasks):
        found = set()
        for address, kind in clauses.items():
            runs = history[address]
            if kind == "out" or runs[-1][0] != kind:
                runs.append((kind, set()))
            runs[-1][1].add(number)
            found |= runs[-2][1]
        yield found


def test_edges_are_those_of_the_standard_even_from_finished_tasks(record):
    kinds, tasks, script = ["in", "out", "mutexinoutset"], [], ""
    for seed in range(SEEDS):
        chance = random.Random(seed)
        for _ in range(16):
            addresses = chance.sample(range(4 * seed, 4 * seed + 4), chance.randint(0, 3))
            tasks.append({address: chance.choice(kinds) for address in addresses})
            lists = [[a for a in addresses if tasks[-1][a] == kind] for kind in kinds]
            if chance.random() < 0.3:  # an address may be named twice
                lists[0] += lists[chance.randint(0, 1)][:1]
            script += " ".join(map(str, [*map(len, lists), *lists[0], *lists[1], *lists[2], "\n"]))
    trace = record("graph", input=script)
    submissions = sorted((span.args for span in trace.named("submit")), key=lambda a: a["job_id"])
    numbers = {args["job_id"]: number for number, args in enumerate(submissions)}
    after = [args.get("job_after", "").split(",") for args in submissions]
    assert [{numbers[int(i)] for i in ids if i} for ids in after] == list(predecessors(tasks))

    runs = {numbers[span.args["job_id"]]: span for span in trace.named("task graph")}
    expected = set()
    for address in range(4 * SEEDS):
        users = sorted((n for n in runs if address in tasks[n]), key=lambda n: runs[n].start_ns)
        for a, b in itertools.pairwise(users):
            if tasks[a][address] == tasks[b][address] == "mutexinoutset":
                expected.add((a, b))
    edges = [(int(span.args["job_after"]), span.args["job_id"]) for span in trace.named("depend")]
    assert {(numbers[a], numbers[b]) for a, b in edges} == expected


def test_every_kind_of_task_runs_and_ends(cli, record):
    trace = record("medley")
    assert trace.stdout == "146 320 7\n"
    submitted = {span.args["job_id"]: span.args["job_name"] for span in trace.named("submit")}
    tasks = {run.args["job_id"]: run.name for run in trace.runs() if run.name.startswith("task")}
    assert tasks == submitted
    made = collections.Counter(map(short, submitted.values()))
    assert (made["task wander"], made["task cancel"]) == (21, 20)
    assert made["taskloop loop"] >= 300  # and those that split it
    assert len(trace.named("region medley")) == 16
    assert len(trace.named("barrier meet")) + len(trace.named("barrier medley")) >= 60
    assert chrome.spans(trace.events, unfinished=True) == []
    assert why.ask(cli, trace.path)["partial"] == []


def test_perfetto_imports_the_arrows(cli, record, tmp_path):
    arrows = """select a.name, b.name, a.id = b.id from flow
        join slice a on a.id = slice_out join slice b on b.id = slice_in"""
    cli("convert", record("medley").path, record("awaited").path, "-o", "both.json")
    _, rows = viewers.perfetto_import(tmp_path / "both.json", arrows)
    assert not any(is_loop for _, _, is_loop in rows)
    found = {(short(start), short(end)) for start, end, _ in rows}
    assert {("submit", "task slow"), ("submit", "taskloop loop")} <= found
    assert ("task slow", "taskwait collect") in found


def test_a_forked_child_has_jobs_of_its_own(record):
    runs = record("forking").named("task follower")
    assert len({span.args["job_id"] for span in runs}) == 4
    assert len({span.pid for span in runs}) == 2


def test_memory_does_not_grow_with_regions_tasks_or_addresses(run, build, adapter):
    command = [build(SCENES), "endless"]
    alone, followed = (run(command, env={"OMP_TOOL_LIBRARIES": tool}) for tool in ("", adapter))
    assert 0 < int(followed.stdout) - int(alone.stdout) < 1 << 20


def test_recording_may_start_within_a_region(cli, run, c_program, adapter, tmp_path):
    source = """
        #include <opscope/opscope.h>
        #include <unistd.h>
        int main(void)
        {
            opscope_pause();
        #pragma omp parallel num_threads(2)
        #pragma omp single
            for (int round = 0; round < 3; round++) {
        #pragma omp task
                usleep(1000);
        #pragma omp taskwait
                opscope_resume();
            }
        }
    """
    env = QUIET | autostart("t.json", tmp_path) | {"OMP_TOOL_LIBRARIES": adapter}
    run([c_program(source, "-fopenmp", compiler="clang")], env=env)
    found = {short(name): count for name, count in counts(stats_of(cli, "t.json")).items()}
    assert (found["task main"], found["taskwait main"]) == (2, 2)
    viewers.perfetto_import(tmp_path / "t.json")


# ---- Names ----

NAMED = """
    #include <string>
    namespace space {
    template <class T> __attribute__((noinline)) static void work(T text)
    {
    #pragma omp task
        text += "a";
    #pragma omp task
        text += "b";
    #pragma omp taskwait
    }
    }
    struct Text { std::string held; void operator+=(const char *more) { held += more; } };
    int main()
    {
    #pragma omp parallel num_threads(2)
        space::work(Text());
    }
"""


@pytest.mark.parametrize(
    ("flags", "pattern"),
    [
        ("-gdwarf-5", r"at program\.cpp:[68] in void space::work<Text>\(Text\)"),
        ("-gdwarf-4 -gdwarf64 -no-pie", r"at program\.cpp:[68] in void space::work<Text>\(Text\)"),
        ("-g0", r"at program\+0x\w+ in void space::work<Text>\(Text\)"),
        ("-gz", r"at program\+0x\w+ in void space::work<Text>\(Text\)"),
        ("-s", r"at program\+0x\w+"),
    ],
)
def test_tasks_are_named_by_whatever_the_file_has(names_in, build, flags, pattern):
    names = names_in(build(NAMED, flags, "clang++", suffix=".cpp"))
    tasks = {name: count for name, count in names.items() if name.startswith("task ")}
    assert list(tasks.values()) == [2, 2]
    assert all(re.fullmatch(f"task {pattern}", name) for name in tasks), tasks


def test_gccs_tasks_stay_apart_though_their_lines_are_loose(names_in, build):
    names = names_in(build(NAMED, "-O2", "g++", suffix=".cpp"), env={"LD_PRELOAD": "libomp.so.5"})
    pattern = r"task near \S+:\d+ \(0x\w+\) in void space::work<Text>\(Text\)"
    assert [count for name, count in names.items() if re.fullmatch(pattern, name)] == [2, 2]


def test_damaged_tables_cost_only_names(run, c_program, build):
    """Reads a program's own file with random bytes changed, under AddressSanitizer."""
    source = """
        #include <stdio.h>
        #include "elf_file.c"
        #include "line_table.c"
        #include "objects.c"
        int main(void)
        {
            struct object object;
            struct elf_file file;
            if (!object_at(main, &object) || !elf_open(&file, &object))
                return 1;
            uint64_t address = (uintptr_t)main - object.bias;
            int line = (int)line_table_find(&file, address).number;
            printf("%s %d", elf_function_at(&file, address), line);
            uint8_t *copy = memcpy(malloc(file.whole.size), file.whole.data, file.whole.size);
            file.section_headers.data = copy + (file.section_headers.data - file.whole.data);
            file.whole.data = copy;
            struct bytes lines = elf_section(&file, ".debug_line");
            struct bytes parts[] = {lines, {lines.data, 120}, file.section_headers};
            for (int round = 0; round < 3000; round++, file.identity++) {
                struct bytes part = parts[round % 3];
                uint8_t *at = (uint8_t *)part.data + rand() % (part.size - 4), saved[4];
                memcpy(saved, at, sizeof saved);
                for (int i = rand() % 4; i >= 0; i--)
                    at[i] = (uint8_t)(round % 2 ? rand() : 0xff);
                const char *texts[] = {line_table_find(&file, address).file,
                                       elf_function_at(&file, address)};
                for (int i = 0; i < 2; i++)
                    if (texts[i] && strlen(texts[i]) > file.whole.size)
                        return 1;
                memcpy(at, saved, sizeof saved);
            }
            free(copy);
        }
    """
    flags = [f"-I{EXAMPLES.parent}/adapters/openmp", "-fsanitize=address,undefined"]
    program = c_program(source, [*flags, "-fno-sanitize-recover=all"], link=False)
    assert run([program]).stdout == "main 7"


LIBRARY = """
    #include <stdatomic.h>
    static atomic_int total;
    __attribute__((constructor)) void start(void)
    {
    #pragma omp parallel num_threads(2)
        {
    #pragma omp task
            total++;
            total++;
        }
        total++;
    }
"""
LOADER = """
    #include <dlfcn.h>
    #include <stdatomic.h>
    int main(int argc, char **argv)
    {
        static atomic_int total;
    #pragma omp parallel num_threads(2)
        total++;
        return !dlopen(argv[argc - 1], RTLD_NOW);
    }
"""


def test_a_region_in_a_librarys_constructor_is_named(names_in, build):
    """The loader's lock is held all the while."""
    names = names_in(build(LOADER), build(LIBRARY, "-shared -fPIC"))
    assert names["task at program.c:8 in start"] == 2


# ---- Keeping out of the way ----


def test_it_steps_back_once_an_operator_runtime_is_loaded(names_in, build, tmp_path):
    library = shutil.copy(build(LIBRARY, "-shared -fPIC"), tmp_path / "libtorch_cpu.so")
    assert {name.split()[-1] for name in names_in(build(LOADER), library)} == {"main"}
    asked = names_in(build(LOADER), library, env={"OPSCOPE_OPENMP": "always"})
    assert {name.split()[-1] for name in asked} == {"main", "start"}


def test_pytorchs_table_is_unchanged_unless_asked(names_in, adapter, python_script):
    if not (python := os.environ.get("OPSCOPE_TEST_CONDA_PYTHON")):
        pytest.skip("conda-forge's PyTorch is not installed: scripts/setup conda")
    script = python_script("import torch; torch.set_num_threads(2); torch.ones(1 << 20).exp()")
    assert names_in(python, script) == {}
    asked = names_in(python, script, env={"OPSCOPE_OPENMP": "always"})
    assert any(name.startswith("region ") and "libtorch_cpu" in name for name in asked)


def test_the_users_own_tool_keeps_its_place(cli, build, c_program):
    source = """
        #include <omp-tools.h>
        #include <stdio.h>
        static int start(ompt_function_lookup_t lookup, int device, ompt_data_t *data)
        {
            return (void)lookup, (void)device, (void)data, puts("mine") >= 0;
        }
        static void stop(ompt_data_t *data) { (void)data; }
        ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime)
        {
            static ompt_start_tool_result_t tool = {start, stop, {0}};
            return (void)version, (void)runtime, &tool;
        }
    """
    tool = c_program(source, "-shared -fPIC", compiler="clang", link=False)
    for variable in ("OMP_TOOL_LIBRARIES", "LD_PRELOAD"):
        done = cli("run", "--", build(LOADER), "libm.so.6", env=QUIET | {variable: tool})
        assert done.stdout == "mine\n"
        assert stats_of(cli, "profile.ops")["spans"] == []


def test_threadsanitizer_keeps_archer(cli, build):
    program = build(LOADER, "-fsanitize=thread")
    env = QUIET | {"ARCHER_OPTIONS": "verbose=1", "TSAN_OPTIONS": "report_bugs=0"}
    env["LD_LIBRARY_PATH"] = Path(shutil.which("clang")).resolve().parents[1] / "lib"
    done = cli("run", "--", "setarch", "-R", program, "libm.so.6", env=env)
    assert "Archer detected" in done.stdout
    assert "ThreadSanitizer" in warnings_in(done.stderr)[0]


def test_libgomp_is_left_alone_and_explained(cli, build, tmp_path):
    done = cli("run", "--", build(LOADER, compiler="gcc"), "libm.so.6")
    assert stats_of(cli, "profile.ops")["spans"] == []
    assert sum("LD_PRELOAD=libomp.so.5" in line for line in warnings_in(done.stderr)) == 1
    done = cli(
        "run", "--", build(LOADER, compiler="gcc"), "libm.so.6", env={"LD_PRELOAD": "libomp.so.5"}
    )
    assert "libgomp" not in done.stderr
    assert "libgomp" not in cli("run", "--", "true").stderr

    # As in conda-forge's environments.
    libraries = Path(shutil.which("clang")).resolve().parents[1] / "lib"
    (tmp_path / "libgomp.so.1").symlink_to(libraries / "libomp.so.5")
    env = {"LD_LIBRARY_PATH": tmp_path}
    done = cli("run", "--", build(LOADER, compiler="gcc"), "libm.so.6", env=env)
    assert "region near" in done.stderr
    assert "reports nothing" not in done.stderr
