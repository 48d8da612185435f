#include "cli/survey.h"

#include <stdlib.h>

#include "base/array.h"

struct renamed_track {
    uint64_t key;
    char *name;
};

/* Streams come in the same order again, but a job that is still running may have gained some. */
static uint64_t key_of(size_t stream_number, const struct stream *stream, const struct track *track)
{
    return hash_mix(hash_mix(hash_mix(0, stream_number), (uint64_t)stream->process.pid), track->id);
}

static struct renamed_track *find(const struct survey *survey, uint64_t key)
{
    struct hash_search search = hash_search_for(key);
    for (uint32_t at; hash_index_next(&survey->renamed_index, &search, &at);)
        if (survey->renamed[at].key == key)
            return &survey->renamed[at];
    return NULL;
}

static bool note_name(struct survey *survey, uint64_t key, const char *name)
{
    struct renamed_track *entry = find(survey, key);
    if (!entry) {
        if (!ARRAY_RESERVE(survey->renamed, survey->renamed_capacity, survey->renamed_count + 1) ||
            !hash_index_add(&survey->renamed_index, key, (uint32_t)survey->renamed_count))
            return false;
        entry = &survey->renamed[survey->renamed_count++];
        entry->key = key;
    }
    if (!entry->name || strcmp(entry->name, name) != 0) {
        free(entry->name);
        entry->name = strdup(name);
    }
    return entry->name != NULL;
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    (void)events, (void)count;
    struct survey *survey = CONTAINER_OF(sink, struct survey, sink);
    if (!sink->summary && track->name)
        survey->out_of_memory |=
            !note_name(survey, key_of(survey->stream_number, stream, track), track->name);
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct survey *survey = CONTAINER_OF(sink, struct survey, sink);
    survey->stream_number++;
    if (stream->from_ns > stream->to_ns)
        return;
    survey->earliest_ns = MIN(survey->earliest_ns, stream->from_ns);
    survey->interval.from_ns =
        MIN(survey->interval.from_ns, MAX(stream->from_ns, stream->kept_from_ns));
    survey->interval.to_ns = MAX(survey->interval.to_ns, stream->to_ns);
}

void survey_init(struct survey *survey, bool finds_names)
{
    *survey = (struct survey){.sink = {.write = write_events,
                                       .end = end_stream,
                                       .summary = finds_names ? NULL : sink_ignore_summary,
                                       .ignores_args = true},
                              .interval = {INT64_MAX, 0},
                              .earliest_ns = INT64_MAX};
}

void survey_free(struct survey *survey)
{
    for (size_t i = 0; i < survey->renamed_count; i++)
        free(survey->renamed[i].name);
    free(survey->renamed);
    hash_index_free(&survey->renamed_index);
}

const char *survey_track_name(const struct survey *survey, size_t stream_number,
                              const struct stream *stream, const struct track *track)
{
    const struct renamed_track *entry = find(survey, key_of(stream_number, stream, track));
    return entry ? entry->name : track->name;
}
