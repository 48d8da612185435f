#include "event/fork.h"

#include "base/compiler.h"

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct sink **branches = CONTAINER_OF(sink, struct fork, sink)->branches;
    branches[0]->write(branches[0], stream, track, events, count);
    branches[1]->write(branches[1], stream, track, events, count);
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct sink **branches = CONTAINER_OF(sink, struct fork, sink)->branches;
    branches[0]->end(branches[0], stream);
    branches[1]->end(branches[1], stream);
}

void fork_init(struct fork *fork, struct sink *first, struct sink *second)
{
    *fork = (struct fork){{.write = write_events,
                           .end = end_stream,
                           .ignores_args = first->ignores_args && second->ignores_args},
                          {first, second}};
}
