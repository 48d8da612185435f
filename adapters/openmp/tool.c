/* The entry point by which an OpenMP runtime takes in a tool that OMP_TOOL_LIBRARIES names. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "objects.h"
#include "regions.h"

static bool is_always_on;

/* Their regions are all within operators, and would take those operators' self time. */
static bool steps_back(void)
{
    return !is_always_on && operator_runtime_is_loaded();
}

static void on_parallel_begin(ompt_data_t *encountering, const ompt_frame_t *frame,
                              ompt_data_t *parallel, unsigned team_size, int flags,
                              const void *code)
{
    (void)frame, (void)team_size, (void)flags;
    if (steps_back())
        parallel->ptr = NULL;
    else
        region_begin(parallel, context_of(encountering), code);
}

static void on_sync_region_wait(ompt_sync_region_t kind, ompt_scope_endpoint_t endpoint,
                                ompt_data_t *parallel, ompt_data_t *data, const void *code)
{
    if (kind == ompt_sync_region_taskwait || kind == ompt_sync_region_taskgroup)
        on_wait_for_tasks(kind, endpoint, data, code);
    else if (kind != ompt_sync_region_reduction)
        on_barrier(endpoint, parallel, code);
}

static int initialize(ompt_function_lookup_t lookup, int device, ompt_data_t *tool_data)
{
    (void)device, (void)tool_data;
    ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
    ompt_get_task_info_t task_info = (ompt_get_task_info_t)lookup("ompt_get_task_info");
    if (!set || !task_info)
        return 0;
    places_init((const void *)lookup);
    tasks_init(task_info);
#define SET(event, type) set(ompt_callback_##event, (ompt_callback_t)(type){on_##event})
    SET(parallel_begin, ompt_callback_parallel_begin_t);
    SET(implicit_task, ompt_callback_implicit_task_t);
    SET(task_create, ompt_callback_task_create_t);
    SET(dependences, ompt_callback_dependences_t);
    SET(task_schedule, ompt_callback_task_schedule_t);
    SET(work, ompt_callback_work_t);
    SET(sync_region, ompt_callback_sync_region_t);
    SET(sync_region_wait, ompt_callback_sync_region_t);
    return 1;
}

static void finalize(ompt_data_t *tool_data)
{
    (void)tool_data;
}

__attribute__((visibility("default"))) ompt_start_tool_result_t *
ompt_start_tool(unsigned omp_version, const char *runtime_version)
{
    (void)omp_version, (void)runtime_version;
    static ompt_start_tool_result_t tool = {.initialize = initialize, .finalize = finalize};
    static atomic_bool is_taken; /* a second runtime's tasks would be mixed up with the first's */
    const char *choice = getenv("OPSCOPE_OPENMP");
    if (atomic_exchange(&is_taken, true))
        return NULL;
    is_always_on = choice && strcmp(choice, "always") == 0;
    if (choice && choice[0] && !is_always_on)
        fputs("opscope: ignoring OPSCOPE_OPENMP: its only value is 'always'\n", stderr);
    if (steps_back())
        return NULL;

    /* The runtime loads Archer only if no tool has started. Without it, races are made up. */
    bool is_sanitized = dlsym(RTLD_DEFAULT, "__tsan_init");
    dlerror(); /* our misses are not the program's */
    if (is_sanitized && !is_always_on) {
        fputs("opscope: ThreadSanitizer needs OpenMP's tool interface, so OpenMP will not be "
              "recorded\n",
              stderr);
        return NULL;
    }
    return &tool;
}
