/* Events of kind "M", which name processes and threads. */
#include "format/chrome/chrome_meaning.h"

/* Our writer lists a process's unfinished spans when it is over. To be named again after that, or
 * on another host, is to be another process: one that followed an exec, or shares a number. */
static bool is_next_image(const struct chrome_process *process, struct text host)
{
    return (process->name && process->is_over) ||
           (process->host && host.size && !text_is(host, process->host));
}

static void name_process(struct chrome_meaning *meaning, struct chrome_process *process)
{
    struct chrome_trace *trace = meaning->trace;
    struct parsed_members *args = chrome_meaning_args(meaning);
    struct text name = parsed_member_text(args, "name"), host = parsed_member_text(args, "host");
    if (is_next_image(process, host) && !(process = chrome_trace_next_image(trace, process->pid)))
        return;
    meaning->thread_plus_one = 0;
    chrome_trace_label(trace, &process->name, name);
    chrome_trace_label(trace, &process->host, host);
    int64_t rank, world_size = 0;
    parsed_member_integer(args, "world_size", &world_size);
    if (parsed_member_integer(args, "rank", &rank))
        process->rank = rank_of(rank, world_size);
    trace->is_mxnet |= text_is(name, "cpu pinned/") || text_is(name, "cpu shared/");
}

void chrome_meaning_add_metadata(struct chrome_meaning *meaning)
{
    struct chrome_trace *trace = meaning->trace;
    struct parsed_event *event = &meaning->event;
    struct text what = json_text(&event->name);
    struct chrome_process *process = chrome_trace_process(trace, event->pid.number);
    if (!process)
        return;
    if (text_is(what, "process_name")) {
        name_process(meaning, process);
    } else if (text_is(what, "process_labels")) {
        chrome_trace_label(trace, &process->label,
                           parsed_member_text(chrome_meaning_args(meaning), "labels"));
    } else if (text_is(what, "thread_name")) {
        uint32_t thread = chrome_trace_thread(trace, process, event->tid.number, false);
        struct text name = parsed_member_text(chrome_meaning_args(meaning), "name");
        while (name.size && name.data[name.size - 1] == ' ' && !trace->is_ours)
            name.size--; /* PyTorch's "stream 7 " */
        if (thread != NO_THREAD)
            chrome_trace_label(trace, &trace->threads[thread].name, name);
    }
}
