"""Unmodified llama.cpp and ggml under `opscope run`: conda-forge's build, and a tiny model."""

import collections
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from support import chrome
from support.jobs import counts, stats_of, warnings_in

# Decodes a prompt and two tokens, and prints a hash of the logits. With "watch", its own callback
# prints each node that it is asked about, and the contents of those that it asks to see.
DECODER = r"""
    #include <llama.h>
    #include <stdio.h>
    #include <string.h>

    static unsigned hash(const void *bytes, size_t size)
    {
        unsigned sum = 0;
        for (size_t i = 0; i < size; i++)
            sum = sum * 31 + ((const unsigned char *)bytes)[i];
        return sum;
    }

    static bool watch(struct ggml_tensor *node, bool is_asking, void *out)
    {
        if (!is_asking)
            return fprintf(out, "saw|%s|%u\n", node->name, hash(node->data, ggml_nbytes(node)));
        fprintf(out, "asked|%s|%s|", ggml_op_desc(node), node->name);
        for (int i = 0; i < ggml_n_dims(node); i++)
            fprintf(out, "%s%ld", i ? ", " : "[", node->ne[i]);
        fprintf(out, "]\n");
        return strncmp(node->name, "l_out", 5) == 0 || strstr(node->name, "Qcur-1 (view)");
    }

    static void be_quiet(enum ggml_log_level level, const char *text, void *data)
    {
        (void)level, (void)text, (void)data;
    }

    int main(int argc, char **argv)
    {
        llama_log_set(be_quiet, NULL);
        struct llama_model *model =
            llama_model_load_from_file(argv[1], llama_model_default_params());
        struct llama_context_params params = llama_context_default_params();
        params.n_threads = params.n_threads_batch = 1;
        params.cb_eval = argc > 2 ? watch : NULL;
        params.cb_eval_user_data = stdout;
        struct llama_context *context = llama_init_from_model(model, params);
        llama_token tokens[] = {1, 2, 3, 5, 8};
        size_t size = llama_vocab_n_tokens(llama_model_get_vocab(model)) * sizeof(float);
        for (int step = 0; step < 3; step++) {
            if (llama_decode(context, llama_batch_get_one(tokens, step ? 1 : 5)))
                return 1;
            printf("logits|%u\n", hash(llama_get_logits_ith(context, -1), size));
        }
        llama_free(context);
        llama_model_free(model);
    }
"""

# Computes the graph (x + x) -> custom -> squared once for each letter of `plan`: plainly (p), or
# with a callback that cancels (c) or throws (t) after the first node. It prints what came of it.
SMALL_GRAPH = r"""
    #include <cstdio>
    #include <ggml-backend.h>
    #include <ggml-cpu.h>
    #ifdef MARKED
    #include <opscope/opscope.h>
    #endif

    static int custom_calls;

    static void custom(ggml_tensor *out, const ggml_tensor *in, int, int, void *)
    {
    #ifdef MARKED
        OPSCOPE_SCOPE("test", "inside");
    #endif
        custom_calls++;
        *(float *)out->data = *(const float *)in->data + 1;
    }

    static bool interrupt(ggml_tensor *, bool is_asking, void *letter)
    {
        if (!is_asking && *(const char *)letter == 't')
            throw 7;
        return is_asking;
    }

    extern "C" int compute(const char *plan)
    {
        ggml_backend_t cpu = ggml_backend_cpu_init();
        ggml_backend_cpu_set_n_threads(cpu, 1);
        ggml_backend_sched_t sched = ggml_backend_sched_new(&cpu, NULL, 1, 64, false, false);
        ggml_context *context = ggml_init({1 << 20, NULL, true});
        ggml_tensor *x = ggml_new_tensor_1d(context, GGML_TYPE_F32, 1);
        ggml_set_input(x);
        ggml_tensor *y = ggml_map_custom1(context, ggml_add(context, x, x), custom, 1, NULL);
        y = ggml_sqr(context, y);
        ggml_cgraph *graph = ggml_new_graph_custom(context, 16, false);
        ggml_build_forward_expand(graph, y);
        ggml_backend_sched_alloc_graph(sched, graph);
        for (; *plan; plan++) {
            *(float *)x->data = 3;
            custom_calls = 0;
            ggml_backend_sched_set_eval_callback(sched, *plan == 'p' ? NULL : interrupt,
                                                 (void *)plan);
            try {
                int status = ggml_backend_sched_graph_compute(sched, graph);
                printf("%d %g\n", status, custom_calls ? *(float *)y->data : 0);
            } catch (int thrown) {
                printf("caught %d\n", thrown);
            }
        }
        ggml_backend_sched_free(sched);
        ggml_free(context);
        ggml_backend_free(cpu);
        return fflush(stdout);
    }

    int main(int, char **argv) { return compute(argv[1]); }
"""

# A ggml of which nothing is known but the scheduler, whose constructor has gained parameters.
STRANGE_GGML = r"""
    #include <stdio.h>
    static long total;
    void *ggml_backend_sched_new(long a, long b, long c, long d, long e, long f, long g, long h)
    {
        total = a + b + c + d + e + f + g + h;
        return &total;
    }
    void ggml_backend_sched_set_eval_callback(void) {}
    int ggml_backend_sched_graph_compute(long *sched) { return (int)*sched; }
    int compute(void)
    {
        long *sched = ggml_backend_sched_new(1, 2, 3, 4, 5, 6, 7, 8);
        printf("strange %d\n", ggml_backend_sched_graph_compute(sched));
        return fflush(stdout);
    }
"""


@pytest.fixture(scope="module")
def llama():
    """The prefix that llama.cpp is installed in."""
    bench = os.environ.get("OPSCOPE_TEST_LLAMA_BENCH")
    if not bench:
        pytest.skip("needs llama.cpp: scripts/setup llama")
    return Path(bench).parents[1]


@pytest.fixture(scope="module")
def tiny():
    pytest.importorskip("gguf")
    from support import tiny_llama

    return tiny_llama


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiny.gguf"
    tiny.write(path)
    return path


def flags_for(llama, *libraries):
    search = [f"-L{llama}/lib", f"-Wl,-rpath,{llama}/lib", "-Wl,--allow-shlib-undefined"]
    return ["-isystem", f"{llama}/include", *search, *libraries]


@pytest.fixture(scope="module")
def decoder(c_program, llama):
    return c_program(DECODER, flags_for(llama, "-lllama", "-lggml-base"), link=False)


@pytest.fixture(scope="module")
def small_graph(c_program, llama):
    flags = flags_for(llama, "-lggml-cpu", "-lggml-base", "-DMARKED")
    return c_program(SMALL_GRAPH, flags, suffix=".cpp")


def spans_in(path, category):
    events = chrome.load_events(path)
    spans = [event for event in events if event["ph"] == "X" and event["cat"] == category]
    return sorted(spans, key=lambda span: span["ts"])


def encloses(outer, inner):
    return outer["ts"] <= inner["ts"] and inner["ts"] + inner["dur"] <= outer["ts"] + outer["dur"]


def lines_of(kind, stdout):
    rows = (line.split("|") for line in stdout.splitlines())
    return [row[1:] for row in rows if row[0] == kind]


def test_llama_bench_shows_each_node_with_its_type_name_and_shape(
    cli, llama, model, tiny, tmp_path
):
    options = ["-p", 8, "-n", 0, "-r", 2, "-t", 2, "--no-warmup", "-o", "json"]
    result = cli("run", "--", llama / "bin" / "llama-bench", "-m", model, *options)
    assert json.loads(result.stdout)[0]["n_prompt"] == 8
    assert "MUL_MAT" in result.stderr
    assert "run again with --set profile_layers=true" in result.stderr
    stats = stats_of(cli, "profile.ops")
    assert (stats["complete"], stats["dropped"], stats["unfinished"]) == (True, 0, [])
    assert counts(stats)["graph"] == 2
    assert counts(stats)["SWIGLU"] == 2 * tiny.BLOCKS
    assert {row["category"] for row in stats["spans"]} == {"operator", "ggml"}
    by_shape = cli("stats", "--by", "shape", "profile.ops").stdout
    assert f"MUL_MAT [{tiny.WIDTH},{tiny.HIDDEN}] [{tiny.WIDTH},8] f16,f32" in by_shape

    cli("convert", "profile.ops", "-o", "profile.json")
    nodes = spans_in(tmp_path / "profile.json", "operator")
    gate = next(node for node in nodes if node["args"]["tensor"] == "ffn_gate-1")
    assert gate["name"] == "MUL_MAT"
    assert gate["args"] == {
        "device": "cpu/0",
        "mode": "symbolic",
        "tensor": "ffn_gate-1",
        "shape": f"[{tiny.HIDDEN}, 8]",
        "shapes": f"[[{tiny.WIDTH}, {tiny.HIDDEN}], [{tiny.WIDTH}, 8]]",
        "dtypes": "[f16, f32]",
    }


def test_the_nodes_are_those_that_ggml_shows_the_programs_own_callback(
    cli, run, decoder, model, tiny, tmp_path
):
    alone = run([decoder, model, "watch"]).stdout
    recorded = cli("run", "-o", "out.json", decoder, model, "watch").stdout
    assert recorded == alone
    assert len(lines_of("saw", alone)) > 3 * tiny.BLOCKS
    nodes = spans_in(tmp_path / "out.json", "operator")
    described = [[node["name"], node["args"]["tensor"], node["args"]["shape"]] for node in nodes]
    assert described == lines_of("asked", alone)


@pytest.mark.parametrize("output", ["out.ops", "out.pftrace", "/dev/null"])
def test_run_leaves_layers_to_stats_if_that_can_read_the_file(cli, decoder, model, output):
    summary = cli("run", "-o", output, "--set", "profile_layers=true", decoder, model).stderr
    assert "MUL_MAT" in summary
    assert "run again" not in summary
    assert ("opscope stats out.ops --by layer" in summary) == (output == "out.ops")
    assert ("blk.0" in summary) == (output != "out.ops")


def test_results_are_unchanged_and_each_node_is_in_its_layer(
    cli, run, decoder, model, tiny, tmp_path
):
    recorded = cli("run", "-o", "out.json", "--set", "profile_layers=true", decoder, model).stdout
    assert recorded == run([decoder, model]).stdout
    assert len({hashed for (hashed,) in lines_of("logits", recorded)}) == 3

    layers = spans_in(tmp_path / "out.json", "layer")
    paths = [f"blk.{n}{part}" for n in range(tiny.BLOCKS) for part in ["", ".attn", ".ffn"]]
    assert [layer["name"] for layer in layers] == 3 * ["model", *paths, "output"]
    homes = collections.defaultdict(set)
    for node in spans_in(tmp_path / "out.json", "operator"):
        path = tuple(layer["name"] for layer in layers if encloses(layer, node))
        homes[node["args"]["tensor"]].add(path)
    assert homes["embd"] == {("model",)}
    assert homes["Kcur-1"] == homes["cache_k_l1 (view)"] == {("model", "blk.1", "blk.1.attn")}
    assert homes["ffn_up-2"] == {("model", "blk.2", "blk.2.ffn")}
    assert homes["result_output"] == {("model", "output")}


@pytest.mark.parametrize("option", ["--set=profile_symbolic=false", "--paused", "--no-ggml"])
def test_a_graph_is_left_whole_unless_its_nodes_are_wanted(cli, c_program, small_graph, option):
    counter = """
        #include <dlfcn.h>
        #include <unistd.h>
        int ggml_backend_graph_compute_async(void *backend, void *graph)
        {
            int (*real)(void *, void *) = dlsym(RTLD_NEXT, __func__);
            return write(1, "piece\\n", 6) == 6 ? real(backend, graph) : -1;
        }
    """
    env = {"LD_PRELOAD": c_program(counter, "-shared -fPIC", link=False)}
    assert cli("run", small_graph, "p", env=env).stdout.count("piece") == 3
    assert cli("run", option, small_graph, "p", env=env).stdout.count("piece") == 1
    assert set(counts(stats_of(cli, "profile.ops"))) <= {"inside"}


def test_a_nodes_work_is_in_its_span_whether_a_callback_cancels_or_throws(
    cli, run, small_graph, tmp_path
):
    recorded = cli("run", "-o", "out.json", small_graph, "pctp").stdout
    assert recorded == run([small_graph, "pctp"]).stdout == "0 49\n0 0\ncaught 7\n0 49\n"
    stats = stats_of(cli, "out.json")
    assert counts(stats) == {"graph": 4, "ADD": 4, "MAP_CUSTOM1": 2, "SQR": 2, "inside": 2}
    assert stats["unfinished"] == []
    nodes = spans_in(tmp_path / "out.json", "operator")
    for work in spans_in(tmp_path / "out.json", "test"):
        assert [node["name"] for node in nodes if encloses(node, work)] == ["MAP_CUSTOM1"]


def test_private_copies_of_ggml_each_get_their_own_calls(
    cli, c_program, python_script, llama, tmp_path_factory
):
    flags = flags_for(llama, "-lggml-cpu", "-lggml-base", "-shared", "-fPIC")
    first = c_program(SMALL_GRAPH, flags, suffix=".cpp", link=False)
    strange = c_program(STRANGE_GGML, "-shared -fPIC -O0 -fsemantic-interposition", link=False)
    twins = tmp_path_factory.mktemp("twins")
    for original in [first, llama / "lib/libggml-base.so.0", llama / "lib/libggml-cpu.so.0"]:
        renamed = original.read_bytes().replace(b"libggml-", b"libtwin-")
        (twins / original.name.replace("libggml-", "libtwin-")).write_bytes(renamed)
    script = python_script("""
        import _ctypes, ctypes, sys
        libraries = [ctypes.CDLL(path) for path in sys.argv[1:]]
        for library in libraries:
            library.compute(b"p")
        _ctypes.dlclose(libraries[0]._handle)
        ctypes.CDLL(sys.argv[1]).compute(b"p")
    """)
    command = [sys.executable, script, first, strange, twins / first.name]
    result = cli("run", *command, env={"LD_LIBRARY_PATH": f"{twins}:{llama}/lib"})
    assert result.stdout == "0 49\nstrange 36\n0 49\n0 49\n"
    assert counts(stats_of(cli, "profile.ops"))["SQR"] == 3
    assert "runs unrecorded, as opscope cannot find ggml_op_desc" in warnings_in(result.stderr)[0]


def test_a_prefix_that_the_loader_could_not_name(prefix, decoder, model, run, tmp_path):
    moved = tmp_path / "a b:c$LIB"
    for folder in ["bin", "lib"]:
        shutil.copytree(prefix / folder, moved / folder)
    command = [moved / "bin" / "opscope", "run", "--malloc", decoder, model]
    result = run(command, env={"OPSCOPE_CACHE_DIR": tmp_path / "cache"})
    assert "MUL_MAT" in result.stderr
    assert "Memory: cpu/0" in result.stderr
    assert "LD_PRELOAD" not in result.stderr
