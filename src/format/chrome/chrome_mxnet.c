#include "format/chrome/chrome_mxnet.h"

#include <stdio.h>
#include <stdlib.h>

enum { MXNET_PID = 1 };

/* The hashes are looked up as threads of the real process, and then given small numbers. */
void mxnet_threads_init(struct mxnet_threads *threads)
{
    struct chrome_trace *trace = threads->trace;
    size_t count = trace->thread_count;
    threads->moved = calloc(count + 1, sizeof *threads->moved);
    struct chrome_process *real = threads->moved ? chrome_trace_next_image(trace, MXNET_PID) : NULL;
    trace->out_of_memory |= !threads->moved;
    if (!real)
        return;
    for (struct chrome_process *process = trace->processes; process < real; process++)
        process->is_merged = process->latest_ns == INT64_MIN;
    chrome_trace_label(trace, &real->name, text_of("MXNet"));
    for (size_t i = 0; i < count; i++)
        threads->moved[i] = chrome_trace_thread(trace, real, trace->threads[i].tid, false) + 1;
    for (size_t i = count; i < trace->thread_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "thread %zu", i - count + 1);
        chrome_trace_label(trace, &trace->threads[i].name, text_of(name));
        trace->threads[i].tid = MXNET_PID + (int64_t)(i - count);
    }
}

void mxnet_threads_free(struct mxnet_threads *threads)
{
    free(threads->moved);
}

/* A custom operator's body is a Task, which is written once. */
static bool is_operator(const struct name *name)
{
    return strcmp(name->category, CATEGORY_OPERATOR) == 0 ||
           (strcmp(name->category, CATEGORY_CUSTOM_OPERATOR) == 0 &&
            !text_has_suffix(name->name, "::pure_python"));
}

bool mxnet_is_second_copy(const struct chrome_trace *trace, const struct chrome_item *item)
{
    return item->kind >= CHROME_ASYNC_BEGIN && is_operator(&trace->names.names[item->name]);
}

void mxnet_move(const struct mxnet_threads *threads, struct chrome_item *item)
{
    struct chrome_trace *trace = threads->trace;
    const struct name *name = &trace->names.names[item->name];
    const char *device = trace->processes[trace->threads[item->thread].process].name;
    if (item->kind <= CHROME_UNFINISHED && is_operator(name) && device)
        item->name =
            chrome_trace_name(trace, (struct name_key){text_of(name->category), text_of(name->name),
                                                       text_of(device), false});
    item->thread = threads->moved ? threads->moved[item->thread] - 1 : NO_THREAD;
}
