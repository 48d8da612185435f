#include "event/resumption.h"

#include <stdlib.h>

#include "base/array.h"

struct forgotten_span {
    struct track *track;
    struct open_span span;
};

static void remember(struct resumption *resumption, struct stream *stream, struct track *track)
{
    if (!ARRAY_RESERVE(resumption->spans, resumption->span_capacity,
                       resumption->span_count + track->open_count)) {
        stream->out_of_memory = true;
        return;
    }
    for (size_t i = 0; i < track->open_count; i++)
        if (track->open[i].state != OPEN_ENDED)
            resumption->spans[resumption->span_count++] =
                (struct forgotten_span){track, track->open[i]};
}

void resumption_start(struct resumption *resumption, struct stream *stream)
{
    resumption->span_count = resumption->restored_count = 0;
    for (size_t slot = 0; stream->open_count && slot < stream->track_count; slot++)
        if (stream->tracks[slot] && stream->tracks[slot]->open_count)
            remember(resumption, stream, stream->tracks[slot]);
    stream_forget_open_spans(stream);
}

bool resumption_restore(struct resumption *resumption, struct stream *stream, struct track *track,
                        struct open_span span)
{
    if (!stream_restore_open_span(stream, track, span))
        return false;
    if (track->open_count > 1)
        return true;
    if (!ARRAY_RESERVE(resumption->restored, resumption->restored_capacity,
                       resumption->restored_count + 1))
        return false;
    resumption->restored[resumption->restored_count++] = track;
    track->announced_count = 0;
    return true;
}

static bool is_same(const struct open_span *a, const struct open_span *b)
{
    return a->id == b->id && a->name == b->name && a->start_ns == b->start_ns;
}

void resumption_finish(struct resumption *resumption, struct stream *stream)
{
    const struct track *parted = NULL; /* its two lists have begun to differ */
    for (size_t i = 0; i < resumption->span_count; i++) {
        struct track *track = resumption->spans[i].track;
        const struct open_span *span = &resumption->spans[i].span;
        if (track != parted && track->announced_count < track->open_count &&
            is_same(span, &track->open[track->announced_count])) {
            track->announced_count++;
        } else {
            parted = track;
            stream_announce(stream, track, EVENT_ABANDON, span);
        }
    }
    for (size_t i = 0; i < resumption->restored_count; i++) {
        struct track *track = resumption->restored[i];
        for (size_t at = track->announced_count; at < track->open_count; at++)
            stream_announce(stream, track, EVENT_BEGIN, &track->open[at]);
    }
}

void resumption_free(struct resumption *resumption)
{
    free(resumption->spans);
    free(resumption->restored);
}
