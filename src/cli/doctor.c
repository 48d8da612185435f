#include <stdarg.h>
#include <stdlib.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/codec.h"
#include "cli/prefix.h"
#include "cli/preload.h"
#include "cli/runtime_tools.h"
#include "cli/verb.h"
#include "opscope/opscope.h"
#include "record/journal.h"
#include "record/settings.h"
#include "record/tool_environment.h"
#include "render/units.h"

static void finding(bool is_well, const char *subject, const char *format, ...) PRINTF_LIKE(3, 4);

static void finding(bool is_well, const char *subject, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("  %-4s %-10s ", is_well ? "ok" : "no", subject);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

static bool check_file(const char *subject, const char *relative)
{
    char path[PATH_MAX];
    bool is_there =
        path_format(path, "%s/%s", install_prefix(), relative) && access(path, R_OK) == 0;
    finding(is_there, subject, "%s%s", path, is_there ? "" : " is missing: install opscope again");
    return is_there;
}

static void check_clock(void)
{
    if (cpu_counter_is_trusted())
        finding(true, "clock", "the processor's counter");
    else
        finding(false, "clock",
                "the kernel does not use the processor's counter, so spans are "
                "stamped by the monotonic clock, and cost more");
}

/* By making one, as a recording process would. */
static void check_journal(void)
{
    static struct settings settings;
    static struct journal_options options;
    struct journal journal;
    char folder[PATH_MAX];
    settings_set_defaults(&settings);
    settings_read_environment(&settings);
    memcpy(options.choices.folder, settings.journal_dir, sizeof options.choices.folder);
    text_copy(options.runtime_folder, PATH_MAX, text_of(getenv("XDG_RUNTIME_DIR")));
    options.choices.buffer_size = settings.buffer_size;
    fflush(stdout);
    if (!journal_create(&journal, &options) || !journal.path[0]) {
        finding(false, "journal",
                "no folder has room, so a kill loses the last events: set "
                "OPSCOPE_JOURNAL_DIR");
    } else {
        struct number size = {.integer =
                                  (int64_t)journal.chunk_capacity[CHUNK_LARGE] * LARGE_CHUNK_BYTES};
        path_folder(folder, journal.path);
        finding(true, "journal", "in %s, up to %s a process", folder, format_bytes(size).text);
        journal_remove(&journal);
    }
    journal_close(&journal);
}

static void count_orphan(const char *path, void *count)
{
    *(size_t *)count += !file_is_locked(path);
}

static void check_orphans(void)
{
    size_t count = 0;
    journal_for_each(NULL, count_orphan, &count);
    if (count)
        finding(false, "recovery",
                "journals of dead processes are waiting (%zu): run `opscope recover`", count);
    else
        finding(true, "recovery", "no journal is waiting");
}

static void check_codecs(void)
{
    bool has_zstd = zstd_load(), has_zlib = zlib_load();
    finding(
        has_zstd, "zstd", "%s",
        has_zstd
            ? ".ops files are compressed"
            : ".ops files are written uncompressed, and others' cannot be read: install libzstd1");
    finding(has_zlib, "zlib", "%s",
            has_zlib ? ".json.gz is read and written" : ".json.gz cannot be used: install zlib1g");
}

static void check_compiler(void)
{
    char first_word[PATH_MAX], path[PATH_MAX];
    const char *chosen = getenv("CXX");
    text_copy(first_word, sizeof first_word,
              (struct text){chosen ? chosen : "", chosen ? strcspn(chosen, " ") : 0});
    bool is_found = first_word[0] ? find_program(first_word, path)
                                  : find_program("c++", path) || find_program("g++", path) ||
                                        find_program("clang++", path);
    finding(is_found, "compiler", "%s",
            is_found
                ? path
                : "PyTorch's operators need a C++ compiler on first use: install g++, or set CXX");
}

/* Asks without importing the package, which takes seconds. Its distribution may have a suffix,
 * as mxnet-cu112 and onnxruntime-gpu do. */
static void check_package(const char *subject, const char *package)
{
    static const char probe[] = " -c 'import sys, importlib.metadata as m, importlib.util as u\n"
                                "name = sys.argv[1]\n"
                                "try: print(m.version(name))\n"
                                "except ImportError: u.find_spec(name) and print(\"installed\")' ";
    char python[PATH_MAX], version[64] = "";
    if (!find_program("python3", python) && !find_program("python", python)) {
        finding(false, subject, "there is no python in PATH; C programs need none");
        return;
    }
    struct buffer command = {0};
    put_shell_word(&command, python);
    buffer_printf(&command, "%s%s 2>/dev/null </dev/null", probe, package);
    FILE *answer = popen(buffer_text(&command), "re"); // NOLINT(cert-env33-c): the path is quoted
    if (answer && fgets(version, sizeof version, answer))
        version[strcspn(version, "\n")] = '\0';
    if (answer)
        pclose(answer);
    buffer_free(&command);
    if (version[0])
        finding(true, subject, "%s, in %s", version, python);
    else
        finding(false, subject, "%s has no %s: activate your job's environment, or pip install %s",
                python, package, package);
}

/* A missing bridge is no broken installation: it is built only where its headers are. */
static void check_bridge(const char *subject, enum tool tool, const char *remedy)
{
    char path[PATH_MAX];
    struct tool_hook hook = tool_hook_of(tool);
    if (!path_format(path, "%s/lib/%s", install_prefix(), hook.bridge) || access(path, R_OK) != 0)
        finding(false, subject, "%s was not built: %s", hook.bridge, remedy);
    else if (tool_is_attached(tool))
        finding(true, subject, "%s; it is on in this environment, as %s is set", path,
                hook.variable);
    else
        finding(true, subject, "%s", path);
}

/* Each is optional, so the installation is whole without it. */
static void check_runtime_tool(const struct runtime_tool *tool)
{
    char path[PATH_MAX];
    const char *chosen = getenv(tool->variable);
    if (!runtime_tool_path(tool, path))
        finding(false, tool->runtime, "left out of this build: %s", tool->advice);
    else if (chosen && !chosen[0])
        finding(false, tool->runtime, "%s is set and empty, which turns it off: unset it",
                tool->variable);
    else if (chosen && !tool->takes_list && !strstr(chosen, tool->library))
        finding(false, tool->runtime, "%s names another tool: unset it", tool->variable);
    else if (tool->takes_list && strchr(path, ':'))
        finding(false, tool->runtime,
                "%s cannot hold a path with a colon: install opscope elsewhere", tool->variable);
    else
        finding(true, tool->runtime, "%s", path);
}

static void check_mpi(void)
{
    char path[PATH_MAX];
    if (path_format(path, "%s/lib/" MPI_PRELOAD, install_prefix()) && access(path, R_OK) == 0)
        finding(true, "Open MPI", "%s", path);
    else
        finding(false, "Open MPI",
                "left out of this build: install its headers (libopenmpi-dev), and build opscope "
                "again");
}

static int examine(void)
{
    printf("opscope " OPSCOPE_VERSION "\n\nRecording\n");
    bool is_whole = check_file("library", "lib/libopscope.so");
    is_whole &= check_file("headers", "include/opscope/opscope.h");
    check_clock();
    check_journal();
    check_orphans();
    printf("\nFiles\n");
    check_codecs();
    printf("\nPyTorch\n");
    is_whole &= check_file("adapter", "share/opscope/pytorch/shim.cpp");
    check_compiler();
    check_package("pytorch", "torch");
    printf("\nMXNet and ONNX Runtime, under `opscope run`\n");
    is_whole &= check_file("adapter", "share/opscope/opscope_adapters/mxnet.py");
    check_package("mxnet", "mxnet");
    is_whole &= check_file("adapter", "share/opscope/opscope_adapters/onnx_runtime.py");
    check_package("onnx", "onnxruntime");
    printf("\nllama.cpp, and other programs with ggml as a shared library\n");
    is_whole &= check_file("hooks", "lib/" GGML_PRELOAD);
    is_whole &= check_file("tracer", "lib/" GGML_TRACER);
    printf("\nRuntimes and annotations that `opscope run` records\n");
    for (size_t i = 0; i < runtime_tool_count; i++)
        check_runtime_tool(&runtime_tools[i]);
    check_mpi();
    printf("\nAny program's memory, with `opscope run --malloc`\n");
    is_whole &= check_file("hooks", "lib/" MALLOC_PRELOAD);
    printf("\nShowing spans in another profiler\n");
    check_bridge("vtune", TOOL_VTUNE,
                 "set VTUNE_PROFILER_DIR, or `conda install -c conda-forge ittapi-static`, and "
                 "install opscope again");
    check_bridge("nsight", TOOL_NSIGHT,
                 "set CUDA_HOME, or `pip install nvidia-nvtx`, and install opscope again");
    return is_whole ? STATUS_OK : STATUS_FAILED;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"cflags", no_argument, NULL, 'c'},
                                            {"libs", no_argument, NULL, 'l'},
                                            {"prefix", no_argument, NULL, 'p'},
                                            {0}};
    bool wants_cflags = false, wants_libs = false, wants_prefix = false;
    for (int option; (option = verb_next_option(&doctor_verb, argc, argv, "", options)) != -1;)
        *(option == 'c' ? &wants_cflags : option == 'l' ? &wants_libs : &wants_prefix) = true;
    if (optind < argc)
        return verb_usage_error(&doctor_verb, "doctor takes no '%s'", argv[optind]);
    if (wants_prefix && (wants_cflags || wants_libs))
        return verb_usage_error(&doctor_verb, "--prefix goes alone");
    if (!wants_cflags && !wants_libs && !wants_prefix)
        return examine();
    const char *prefix = install_prefix();
    if (wants_prefix)
        fputs(prefix, stdout);
    if (wants_cflags)
        printf("-I%s/include%s", prefix, wants_libs ? " " : "");
    if (wants_libs)
        printf("-L%s/lib -Wl,-rpath,%s/lib -lopscope", prefix, prefix);
    putchar('\n');
    return STATUS_OK;
}

const struct verb doctor_verb = {
    .name = "doctor",
    .summary = "say what works on this machine, and how to get the rest",
    .help = "Usage: opscope doctor [OPTION...]\n"
            "\n"
            "Checks the installation, the clock, the journal's place and what each adapter needs.\n"
            "With an option, it prints how to build against this copy instead.\n"
            "\n"
            "      --cflags  the compiler's flags\n"
            "      --libs    the linker's flags\n"
            "      --prefix  the folder for CMAKE_PREFIX_PATH\n"
            "\n"
            "Examples:\n"
            "  cc app.c $(opscope doctor --cflags --libs) -o app\n"
            "  cmake -B build -DCMAKE_PREFIX_PATH=$(opscope doctor --prefix)\n",
    .run = run,
};
