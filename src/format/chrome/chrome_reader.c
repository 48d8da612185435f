#include "format/chrome/chrome_reader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "format/chrome/chrome_document.h"

static void list_skipped(struct buffer *list, uint64_t count, const char *what)
{
    if (count)
        buffer_printf(list, "%s%" PRIu64 " %s", list->size ? ", " : "", count, what);
}

static void warn_of_skipped(const struct chrome_trace *trace, const char *path)
{
    static const char *const reasons[SKIPS] = {
        [SKIPPED_MALFORMED] = "malformed",
        [SKIPPED_FOR_TIME] = "without a valid \"ts\" or \"dur\"",
        [SKIPPED_END] = "of kind \"E\" with no \"B\" to end",
        [SKIPPED_ASYNC_END] = "of kind \"e\" with no \"b\" to end",
        [SKIPPED_FLOW_END] = "of kind \"f\" with no span after them",
        [SKIPPED_WITHOUT_ID] = "without the \"id\" that their kind needs",
        [SKIPPED_COUNTER] = "of kind \"C\" without a number",
        [SKIPPED_PAST_LIMIT] = "past the limit on threads or on unfinished spans"};
    struct buffer list = {0};
    for (size_t phase = 1; phase < COUNT_OF(trace->skipped_by_phase); phase++) {
        char what[] = "of unsupported kind \"?\"";
        *strchr(what, '?') = (char)phase;
        list_skipped(&list, trace->skipped_by_phase[phase], what);
    }
    list_skipped(&list, trace->skipped_by_phase[0], "without a valid \"ph\"");
    for (size_t i = 0; i < SKIPS; i++)
        if (reasons[i])
            list_skipped(&list, trace->skipped[i], reasons[i]);
    if (list.size)
        warn("'%s': skipped events: %s", path, buffer_text(&list));
    if (trace->skipped[SKIPPED_ARGS])
        warn("'%s': events that lost arguments, which were malformed or past a limit: %" PRIu64,
             path, trace->skipped[SKIPPED_ARGS]);
    buffer_free(&list);
}

bool chrome_read(struct input *input, struct sink *sink, struct error *error)
{
    return chrome_read_corrected(input, NULL, sink, error);
}

bool chrome_read_corrected(struct input *input, const struct corrections *corrections,
                           struct sink *sink, struct error *error)
{
    struct chrome_trace trace;
    bool ok = chrome_trace_init(&trace) || error_no_memory(error);
    trace.corrections = corrections;
    trace.wants_args = !sink->ignores_args;
    ok = ok && chrome_document_read(input, &trace, error);
    if (ok)
        chrome_pair(&trace, input_path(input));
    ok = ok && chrome_trace_check(&trace, error);
    if (ok) {
        sorter_destroy(trace.unpaired);
        trace.unpaired = NULL;
        chrome_replay(&trace, sink, input_path(input));
    }
    ok = ok && chrome_trace_check(&trace, error);
    if (ok)
        warn_of_skipped(&trace, input_path(input));
    chrome_trace_free(&trace);
    return ok;
}
