#include "format/perfetto/perfetto_events.h"

#include <stdlib.h>

#include "base/array.h"
#include "event/job.h"
#include "format/perfetto/protobuf.h"

enum track_kind { TRACK_OF_PROCESS = 1, TRACK_OF_THREAD, TRACK_OF_LANE, TRACK_OF_COUNTER };

/* Each is 0 until the chunk has it. */
struct interned_name {
    uint64_t serial;
    uint32_t category;
    uint32_t name;
    uint32_t key;
    uint64_t counter_track;
};

void perfetto_events_free(struct perfetto_events *out)
{
    perfetto_chunk_free(&out->chunk);
    buffer_free(&out->description);
    free(out->interned);
}

/* ---- Tracks ---- */

/* A hash, so that a recovery arrives at the same number. It fills seven bytes of a varint. */
static uint64_t track_number(const struct perfetto_events *out, enum track_kind kind, uint64_t key)
{
    return hash_mix(hash_mix((uint64_t)kind << 32, (uint64_t)out->pid), key) >> 15 | 1ULL << 48;
}

struct description {
    uint64_t track;
    size_t packet;
    size_t descriptor;
};

static struct description open_description(struct perfetto_events *out, uint64_t track)
{
    struct buffer *text = &out->description;
    size_t packet = perfetto_open_packet(text);
    size_t descriptor = proto_open(text, PACKET_TRACK_DESCRIPTOR);
    proto_put_varint(text, DESCRIPTOR_UUID, track);
    return (struct description){track, packet, descriptor};
}

static uint64_t close_description(struct perfetto_events *out, struct description description)
{
    proto_close(&out->description, description.descriptor);
    proto_close(&out->description, description.packet);
    perfetto_chunk_describe(&out->chunk, description.track, &out->description);
    buffer_clear(&out->description);
    return description.track;
}

/* Perfetto keeps the first name that a descriptor gives, but the last that a process list does. */
static void put_process_list(struct buffer *text, int64_t pid, const char *name)
{
    size_t packet = perfetto_open_packet(text), list = proto_open(text, PACKET_PROCESS_TREE);
    size_t process = proto_open(text, TREE_PROCESS);
    proto_put_varint(text, TREE_PROCESS_PID, (uint64_t)pid);
    proto_put_bytes(text, TREE_PROCESS_COMMAND, text_of(name));
    proto_put_bytes(text, TREE_PROCESS_COMMAND, text_of("")); /* a lone word is cut at a space */
    proto_close(text, process);
    proto_close(text, list);
    proto_close(text, packet);
}

void perfetto_put_process(struct perfetto_events *out, const struct name_table *names, int64_t pid,
                          const char *name)
{
    out->chunk.serial += names->uid != out->names_uid || pid != out->pid;
    out->names = names;
    out->names_uid = names->uid;
    out->pid = pid;
    struct buffer *text = &out->description;
    put_process_list(text, pid, name);
    struct description description = open_description(out, track_number(out, TRACK_OF_PROCESS, 0));
    size_t process = proto_open(text, DESCRIPTOR_PROCESS);
    proto_put_varint(text, PROCESS_PID, (uint64_t)pid);
    proto_put_bytes(text, PROCESS_NAME, text_of(name));
    proto_close(text, process);
    out->process_track = close_description(out, description);
}

uint64_t perfetto_put_thread(struct perfetto_events *out, int64_t tid, const char *name)
{
    struct buffer *text = &out->description;
    struct description description =
        open_description(out, track_number(out, TRACK_OF_THREAD, (uint64_t)tid));
    size_t thread = proto_open(text, DESCRIPTOR_THREAD);
    proto_put_varint(text, THREAD_PID, (uint64_t)out->pid);
    proto_put_varint(text, THREAD_TID, (uint64_t)tid);
    if (name[0])
        proto_put_bytes(text, THREAD_NAME, text_of(name));
    proto_close(text, thread);
    return close_description(out, description);
}

static struct description open_child_of_process(struct perfetto_events *out, enum track_kind kind,
                                                uint64_t key, const char *name)
{
    struct description description = open_description(out, track_number(out, kind, key));
    proto_put_varint(&out->description, DESCRIPTOR_PARENT, out->process_track);
    proto_put_bytes(&out->description, DESCRIPTOR_NAME, text_of(name));
    return description;
}

uint64_t perfetto_put_lane(struct perfetto_events *out, uint64_t key, const char *name)
{
    return close_description(out, open_child_of_process(out, TRACK_OF_LANE, key, name));
}

static uint64_t hash_name(const struct name *name)
{
    return hash_text(hash_text(0, text_of(name->category)), text_of(name->name));
}

static uint64_t put_counter_track(struct perfetto_events *out, const struct name *name)
{
    struct description description =
        open_child_of_process(out, TRACK_OF_COUNTER, hash_name(name), name->name);
    size_t counter = proto_open(&out->description, DESCRIPTOR_COUNTER);
    if (strcmp(name->category, CATEGORY_MEMORY) == 0)
        proto_put_varint(&out->description, COUNTER_UNIT, COUNTER_UNIT_BYTES);
    proto_close(&out->description, counter);
    return close_description(out, description);
}

/* ---- Names and arguments ---- */

static uint32_t intern(struct perfetto_events *out, enum intern_kind kind, const char *text)
{
    return perfetto_chunk_intern(&out->chunk, kind, text_of(text));
}

/* NULL if there is no memory, which fails the chunk. */
static struct interned_name *interned_for(struct perfetto_events *out, uint32_t name)
{
    if (!ARRAY_RESERVE(out->interned, out->interned_capacity, (size_t)name + 1)) {
        out->chunk.bodies.failed = true;
        return NULL;
    }
    struct interned_name *interned = &out->interned[name];
    if (interned->serial != out->chunk.serial)
        *interned = (struct interned_name){.serial = out->chunk.serial};
    return interned;
}

static void put_name_numbers(struct perfetto_events *out, uint32_t category, uint32_t name)
{
    proto_put_varint(&out->chunk.bodies, TRACK_EVENT_CATEGORY, category);
    proto_put_varint(&out->chunk.bodies, TRACK_EVENT_NAME, name);
}

static void put_name(struct perfetto_events *out, uint32_t name)
{
    struct interned_name *interned = interned_for(out, name);
    if (interned && !interned->name) {
        interned->category = intern(out, INTERN_CATEGORY, out->names->names[name].category);
        interned->name = intern(out, INTERN_NAME, out->names->names[name].name);
    }
    if (interned)
        put_name_numbers(out, interned->category, interned->name);
}

static void put_annotation(struct perfetto_events *out, uint32_t key, const struct arg *value)
{
    struct buffer *body = &out->chunk.bodies;
    size_t annotation = proto_open(body, TRACK_EVENT_ANNOTATION);
    proto_put_varint(body, ANNOTATION_KEY, key);
    if (value->type == ARG_STRING)
        proto_put_varint(body, ANNOTATION_STRING,
                         perfetto_chunk_intern(&out->chunk, INTERN_STRING, value->string));
    else if (value->type == ARG_DOUBLE)
        proto_put_fixed64(body, ANNOTATION_DOUBLE, &value->real);
    else
        proto_put_varint(body, value->type == ARG_BOOL ? ANNOTATION_BOOL : ANNOTATION_INTEGER,
                         (uint64_t)value->integer);
    proto_close(body, annotation);
}

static void put_string(struct perfetto_events *out, const char *key, const char *value)
{
    put_annotation(out, intern(out, INTERN_KEY, key),
                   &(struct arg){.type = ARG_STRING, .string = text_of(value)});
}

static void put_integer(struct perfetto_events *out, const char *key, int64_t value)
{
    put_annotation(out, intern(out, INTERN_KEY, key),
                   &(struct arg){.type = ARG_INTEGER, .integer = value});
}

/* Perfetto takes an annotation with no name for a fault in the file. */
static uint32_t key_of(struct perfetto_events *out, uint32_t key, bool is_taken)
{
    const char *text = out->names->names[key].name;
    if (!text[0] || is_taken) {
        char renamed[SLICE_RENAMED_KEY_BYTES];
        return intern(out, INTERN_KEY, slice_rename_key(text, renamed));
    }
    struct interned_name *interned = interned_for(out, key);
    if (interned && !interned->key)
        interned->key = intern(out, INTERN_KEY, text);
    return interned ? interned->key : 0;
}

static void put_args(struct perfetto_events *out, const struct event *span, bool is_unfinished)
{
    const struct name *name = &out->names->names[span->name];
    const struct args *args = span->span.args;
    if (name->device[0])
        put_string(out, "device", name->device);
    if (name->symbolic)
        put_string(out, "mode", "symbolic");
    for (uint32_t i = 0; args && i < args->count; i++) {
        uint32_t key = args->items[i].key;
        bool is_taken = slice_key_is_taken(out->names->names[key].name, name, is_unfinished);
        put_annotation(out, key_of(out, key, is_taken), &args->items[i]);
    }
}

/* ---- Events ---- */

/* In JSON, arrows of different names may share an id, and PyTorch's do. */
static void put_flow(struct perfetto_events *out, const struct flow_point *point)
{
    uint64_t id = point->id + hash_name(&out->names->names[point->name]);
    proto_put_fixed64(&out->chunk.bodies,
                      point->phase == FLOW_END ? TRACK_EVENT_FLOW_END : TRACK_EVENT_FLOW, &id);
}

static bool is_wait(const struct perfetto_events *out, const struct args *args)
{
    for (uint32_t i = 0; args && i < args->count; i++)
        for (enum job_key key = JOB_KEY_WAITS_FOR; key <= JOB_KEY_WAITS_FOR_ALL; key++)
            if (strcmp(out->names->names[args->items[i].key].name, job_keys[key]) == 0)
                return true;
    return false;
}

/* Perfetto joins an arrow's points in the order in which it meets them. So they go with their
 * slices' begins, but for an end, and a step in a wait, which may have begun before its job did. */
static void put_flows(struct perfetto_events *out, const struct slice *slice, bool is_at_end)
{
    for (size_t i = 0; i < slice->point_count; i++) {
        const struct flow_point *point = &slice->points[i];
        bool is_late = point->phase == FLOW_END ||
                       (point->phase == FLOW_STEP && is_wait(out, slice->span.span.args));
        if (is_at_end == (is_late && point->time_ns > slice->span.span.start_ns))
            put_flow(out, point);
    }
}

void perfetto_put_begin(struct perfetto_events *out, uint64_t track, const struct slice *slice)
{
    perfetto_chunk_add(&out->chunk, TYPE_BEGIN, track, slice->span.span.start_ns);
    put_name(out, slice->span.name);
    put_args(out, &slice->span, false);
    put_flows(out, slice, false);
}

void perfetto_put_end(struct perfetto_events *out, uint64_t track, const struct slice *slice)
{
    perfetto_chunk_add(&out->chunk, TYPE_END, track, slice->span.time_ns);
    put_flows(out, slice, true);
}

void perfetto_put_unfinished(struct perfetto_events *out, uint64_t track, const struct slice *slice,
                             int64_t tid)
{
    const struct name *name = &out->names->names[slice->span.name];
    perfetto_chunk_add(&out->chunk, TYPE_BEGIN, track, slice->span.span.start_ns);
    uint32_t category = intern(out, INTERN_CATEGORY, CATEGORY_UNFINISHED);
    put_name_numbers(out, category, intern(out, INTERN_NAME, name->name));
    put_string(out, "category", name->category);
    put_integer(out, "tid", tid);
    put_args(out, &slice->span, true);
    put_flows(out, slice, false);
}

void perfetto_put_point(struct perfetto_events *out, uint64_t track, const struct flow_point *point)
{
    perfetto_chunk_add(&out->chunk, TYPE_INSTANT, track, point->time_ns);
    put_name(out, point->name);
    put_flow(out, point);
}

void perfetto_put_instant(struct perfetto_events *out, uint64_t track, const struct event *event)
{
    const struct args *args = event->instant_args;
    perfetto_chunk_add(&out->chunk, TYPE_INSTANT, track, event->time_ns);
    put_name(out, event->name);
    put_string(out, "scope", instant_scope_name(event->scope));
    for (uint32_t i = 0; args && i < args->count; i++) {
        uint32_t key = args->items[i].key;
        put_annotation(out, key_of(out, key, strcmp(out->names->names[key].name, "scope") == 0),
                       &args->items[i]);
    }
}

void perfetto_put_counter(struct perfetto_events *out, const struct event *event)
{
    struct interned_name *interned = interned_for(out, event->name);
    if (!interned)
        return;
    if (!interned->counter_track)
        interned->counter_track = put_counter_track(out, &out->names->names[event->name]);
    perfetto_chunk_add(&out->chunk, TYPE_COUNTER, interned->counter_track, event->time_ns);
    if (event->counter.is_double)
        proto_put_fixed64(&out->chunk.bodies, TRACK_EVENT_DOUBLE, &event->counter.real);
    else
        proto_put_varint(&out->chunk.bodies, TRACK_EVENT_INTEGER, (uint64_t)event->counter.integer);
}

void perfetto_put_gap(struct perfetto_events *out, int64_t from_ns, int64_t to_ns, uint64_t dropped)
{
    perfetto_chunk_add(&out->chunk, TYPE_INSTANT, out->process_track, to_ns);
    uint32_t category = intern(out, INTERN_CATEGORY, CATEGORY_PROFILER);
    put_name_numbers(out, category, intern(out, INTERN_NAME, NAME_GAP));
    put_integer(out, "dropped", (int64_t)MIN(dropped, INT64_MAX));
    put_integer(out, "length_ns", to_ns - from_ns);
}
