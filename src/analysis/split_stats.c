#include "analysis/split_stats.h"

#include <stdlib.h>

#include "base/array.h"
#include "event/stream.h"

static const struct split_key empty_key = {"", "", "", "", "", 0, 0};

/* A thread may be renamed, but a track that is no thread has nothing else to tell it by. */
static const char *identifying_name(const struct split_key *key)
{
    return key->tid ? "" : key->thread_name;
}

static uint64_t hash_key(const struct split_key *key)
{
    uint64_t hash = hash_mix(hash_mix(0, (uint64_t)key->pid), (uint64_t)key->tid);
    const char *texts[] = {key->shapes, key->dtypes, key->host, identifying_name(key)};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        hash = hash_text(hash, text_of(texts[i]));
    return hash;
}

static bool keys_equal(const struct split_key *a, const struct split_key *b)
{
    return a->pid == b->pid && a->tid == b->tid && strcmp(a->shapes, b->shapes) == 0 &&
           strcmp(a->dtypes, b->dtypes) == 0 && strcmp(a->host, b->host) == 0 &&
           strcmp(identifying_name(a), identifying_name(b)) == 0;
}

static void free_group(struct split_group *group)
{
    const struct split_key *key = &group->key;
    const char *texts[] = {key->shapes, key->dtypes, key->host, key->process_name,
                           key->thread_name};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free((char *)texts[i]);
    free(group);
}

static struct split_group *find_group(const struct split_stats *stats, const struct split_key *key)
{
    struct hash_search search = hash_search_for(hash_key(key));
    for (uint32_t at; hash_index_next(&stats->group_index, &search, &at);)
        if (keys_equal(&stats->groups[at]->key, key))
            return stats->groups[at];
    return NULL;
}

static struct split_group *add_group(struct split_stats *stats, const struct split_key *key)
{
    struct split_group *group = calloc(1, sizeof *group);
    if (!group)
        return NULL;
    struct split_key *own = &group->key;
    *own = *key;
    const char **texts[] = {&own->shapes, &own->dtypes, &own->host, &own->process_name,
                            &own->thread_name};
    bool ok = true;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        stats->text_bytes += strlen(*texts[i]);
        *texts[i] = strdup(*texts[i]);
        ok &= *texts[i] != NULL;
    }
    if (ok && ARRAY_RESERVE(stats->groups, stats->group_capacity, stats->group_count + 1) &&
        hash_index_add(&stats->group_index, hash_key(key), (uint32_t)stats->group_count))
        return stats->groups[stats->group_count++] = group;
    free_group(group);
    return NULL;
}

static uint64_t hash_row(const struct split_group *group, const struct name *name)
{
    return hash_text(hash_text((uintptr_t)group, text_of(name->category)), text_of(name->name));
}

static struct stats_row *find_row(const struct split_stats *stats, const struct split_group *group,
                                  const struct name *name)
{
    struct hash_search search = hash_search_for(hash_row(group, name));
    for (uint32_t at; hash_index_next(&stats->row_index, &search, &at);) {
        struct stats_row *row = stats->rows[at].row;
        if (stats->rows[at].group == group && strcmp(row->name, name->name) == 0 &&
            strcmp(row->category, name->category) == 0)
            return row;
    }
    return NULL;
}

static struct stats_row *add_row(struct split_stats *stats, const struct split_group *group,
                                 const struct name *name)
{
    struct stats_row *row = stats_row_create(name->category, name->name);
    if (!row || !ARRAY_RESERVE(stats->rows, stats->row_capacity, stats->row_count + 1) ||
        !hash_index_add(&stats->row_index, hash_row(group, name), (uint32_t)stats->row_count)) {
        stats_row_destroy(row);
        return NULL;
    }
    stats->text_bytes += strlen(name->category) + strlen(name->name);
    stats->rows[stats->row_count++] = (struct split_row){row, group};
    return row;
}

static bool add_span(struct split_stats *stats, struct split_key key, const struct name *name,
                     const struct event *span)
{
    struct split_group *group = find_group(stats, &key);
    struct stats_row *row = find_row(stats, group, name);
    if (!row && (stats->row_count >= SPLIT_MAX_ROWS || stats->text_bytes >= SPLIT_MAX_TEXT_BYTES)) {
        key = empty_key;
        *(stats->split == SPLIT_BY_SHAPE ? &key.shapes : &key.thread_name) = NAME_FOLDED;
        group = find_group(stats, &key);
        row = find_row(stats, group, name);
        stats->folded_spans++;
    }
    group = group ? group : add_group(stats, &key);
    row = row || !group ? row : add_row(stats, group, name);
    if (!row || !group)
        return false;
    group->span_count++;
    saturating_add(&group->self_ns, MAX(span->span.self_ns, 0));
    return span_stats_add(&row->spans, span->span.start_ns, span->time_ns, span->span.self_ns);
}

static struct split_key shape_key(const struct name_table *names, const struct args *args)
{
    struct split_key key = empty_key;
    for (uint32_t i = 0; args && i < args->count; i++) {
        const struct arg *arg = &args->items[i];
        const char *what = arg->type == ARG_STRING ? names->names[arg->key].name : "";
        if (strcmp(what, "shapes") == 0)
            key.shapes = arg->string.data;
        else if (strcmp(what, "dtypes") == 0)
            key.dtypes = arg->string.data;
    }
    return key;
}

static struct split_key thread_key(const struct stream *stream, const struct track *track)
{
    struct split_key key = empty_key;
    key.host = stream->process.host;
    key.process_name = stream->process.name;
    key.thread_name = track->name ? track->name : "";
    key.pid = stream->process.pid;
    key.tid = track->tid;
    return key;
}

static void replace_name(const char **held, const char *name)
{
    char *copy = *name && strcmp(*held, name) != 0 ? strdup(name) : NULL;
    if (copy) {
        free((char *)*held);
        *held = copy;
    }
}

static void follow_names(struct split_stats *stats, const struct stream *stream,
                         const struct track *track)
{
    struct split_key key = thread_key(stream, track);
    struct split_group *group = stats->split == SPLIT_BY_THREAD ? find_group(stats, &key) : NULL;
    if (group) {
        replace_name(&group->key.process_name, key.process_name);
        replace_name(&group->key.thread_name, key.thread_name);
    }
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct split_stats *stats = CONTAINER_OF(sink, struct split_stats, sink);
    const struct name_table *names = stream->names;
    bool is_by_shape = stats->split == SPLIT_BY_SHAPE;
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind != EVENT_SPAN || event->name >= names->count)
            continue;
        struct split_key key =
            is_by_shape ? shape_key(names, event->span.args) : thread_key(stream, track);
        stats->has_shapes |= *key.shapes != '\0';
        if (!is_by_shape || *key.shapes ||
            name_role_of(&stats->roles, names, event->name) == ROLE_OPERATOR)
            stats->out_of_memory |= !add_span(stats, key, &names->names[event->name], event);
    }
    follow_names(stats, stream, track);
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    for (size_t i = 0; i < stream->track_count; i++)
        if (stream->tracks[i])
            follow_names(CONTAINER_OF(sink, struct split_stats, sink), stream, stream->tracks[i]);
}

void split_stats_init(struct split_stats *stats, enum split split)
{
    *stats =
        (struct split_stats){.sink = {.write = write_events, .end = end_stream}, .split = split};
}

void split_stats_free(struct split_stats *stats)
{
    for (size_t i = 0; i < stats->group_count; i++)
        free_group(stats->groups[i]);
    for (size_t i = 0; i < stats->row_count; i++)
        stats_row_destroy(stats->rows[i].row);
    free(stats->groups);
    free(stats->rows);
    hash_index_free(&stats->group_index);
    hash_index_free(&stats->row_index);
    name_roles_free(&stats->roles);
}
