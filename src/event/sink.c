#include "event/sink.h"

void sink_ignore_events(struct sink *sink, const struct stream *stream, const struct track *track,
                        const struct event *events, size_t count)
{
    (void)sink, (void)stream, (void)track, (void)events, (void)count;
}

void sink_ignore_end(struct sink *sink, const struct stream *stream)
{
    (void)sink, (void)stream;
}

bool sink_ignore_summary(struct sink *sink, struct cursor encoded)
{
    (void)sink, (void)encoded;
    return true;
}
