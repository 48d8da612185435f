#include "format/writer.h"

#include "base/text.h"

const struct format *const formats[FORMAT_COUNT] = {&chrome_format, &ops_format, &perfetto_format};

const struct format *format_for_path(const char *path, bool *is_gzip, struct error *error)
{
    *is_gzip = text_has_suffix(path, ".gz");
    if (text_has_suffix(path, ".pftrace.gz") || text_has_suffix(path, ".ops.gz")) {
        error_set(error,
                  "cannot write '%s': the formats are .ops and .pftrace, which are compressed "
                  "already, .json and .json.gz",
                  path);
        return NULL;
    }
    for (size_t i = 0; i < FORMAT_COUNT; i++)
        if (text_has_suffix(path, formats[i]->extension))
            return formats[i];
    return &chrome_format;
}

struct writer *writer_create(const struct format *format, struct output *output,
                             const char *journal, struct writer_state state)
{
    struct writer *writer = format->create();
    if (writer) {
        writer->format = format;
        writer->output = output;
        writer->journal = journal;
        writer->names_journal = true;
        writer->state = state;
    }
    return writer;
}

void writer_count_loss(struct writer_state *state, uint64_t events, int64_t from_ns, int64_t to_ns)
{
    if (!state->loss.events)
        state->loss.from_ns = MIN(from_ns, to_ns);
    state->loss.to_ns = to_ns;
    state->loss.events += events;
    state->ever_lost += events;
}
