#include "cli/runtime_tools.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "cli/prefix.h"
#include "cli/verb.h"

const struct runtime_tool runtime_tools[] = {
    {"OpenCL", "libopscope_opencl.so", "OPENCL_LAYERS", true,
     "install OpenCL's headers (opencl-c-headers), and build opscope again"},
    {"OpenMP", "libopscope_openmp.so", "OMP_TOOL_LIBRARIES", true,
     "install omp-tools.h (libomp-dev), and build opscope again"},
    {"CUDA", "libopscope_cuda.so", "CUDA_INJECTION64_PATH", false,
     "set CUDA_HOME to a toolkit that has CUPTI, and build opscope again"},
    {"ITT", "libopscope_from_itt.so", "INTEL_LIBITTNOTIFY64", false,
     "install ittnotify.h (conda-forge's ittapi-static), and build opscope again"},
    {"NVTX", "libopscope_from_nvtx.so", "NVTX_INJECTION64_PATH", false,
     "install NVTX's headers (PyPI's nvidia-nvtx), and build opscope again"},
};

const size_t runtime_tool_count = COUNT_OF(runtime_tools);

bool runtime_tool_path(const struct runtime_tool *tool, char path[PATH_MAX])
{
    return path_format(path, "%s/lib/%s", install_prefix(), tool->library) &&
           access(path, R_OK) == 0;
}

static bool export_tool(const struct runtime_tool *tool)
{
    char path[PATH_MAX];
    const char *earlier = getenv(tool->variable);
    if (!runtime_tool_path(tool, path) || (tool->takes_list && strchr(path, ':')) ||
        (earlier && (!earlier[0] || strstr(earlier, tool->library))))
        return true;
    if (earlier && !tool->takes_list) {
        say("%s names another tool, so %s will not be recorded", tool->variable, tool->runtime);
        return true;
    }
    struct buffer list = {0};
    buffer_printf(&list, "%s%s%s", earlier ? earlier : "", earlier ? ":" : "", path);
    bool ok = setenv(tool->variable, buffer_text(&list), 1) == 0 && !list.failed;
    buffer_free(&list);
    return ok;
}

/* By default oneDNN repeats a primitive's task on each of its workers, so that one call would count
 * as many. It reads this name last, and so the user's ONEDNN_ITT_TASK_LEVEL wins. */
static bool limit_onednn_tasks(void)
{
    const char *collector = getenv("INTEL_LIBITTNOTIFY64");
    return !collector || !strstr(collector, "libopscope_from_itt.so") ||
           setenv("DNNL_ITT_TASK_LEVEL", "1", 0) == 0;
}

bool runtime_tools_export(void)
{
    bool ok = true;
    for (size_t i = 0; i < runtime_tool_count; i++)
        ok &= export_tool(&runtime_tools[i]);
    return ok && limit_onednn_tasks();
}

static bool needs_libgomp(const char *program)
{
    return program_mentions(program, "libgomp.so.1") && program_mentions(program, "GOMP_parallel");
}

void runtime_tools_advise(const char *program)
{
    const char *preloads = getenv("LD_PRELOAD"), *tools = getenv("OMP_TOOL_LIBRARIES");
    bool is_swapped = preloads && (strstr(preloads, "libomp") || strstr(preloads, "libiomp"));
    if (!is_swapped && !(tools && !tools[0]) && needs_libgomp(program))
        say("gcc's libgomp reports nothing. To record this program's OpenMP, run it on LLVM's "
            "runtime: LD_PRELOAD=libomp.so.5 opscope run ...");
}
