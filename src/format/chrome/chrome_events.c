#include "format/chrome/chrome_events.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "event/job.h"
#include "format/chrome/json_time.h"
#include "format/timeline/slices.h"

enum { PIECE_BYTES = 32 };

struct chrome_place chrome_place(int64_t pid, int64_t tid, int64_t origin_ns)
{
    struct chrome_place place = {.pid = pid, .tid = tid, .origin_ns = origin_ns};
    place.size = (size_t)snprintf(place.text, sizeof place.text,
                                  "\"pid\":%" PRId64 ",\"tid\":%" PRId64 ",\"ts\":", pid, tid);
    return place;
}

static void put_time(struct buffer *out, int64_t ns)
{
    char *end = buffer_reserve(out, JSON_TIME_MAX_BYTES);
    if (end)
        out->size += (size_t)(json_put_microseconds(end, ns) - end);
}

static void put_opening(struct buffer *out, char phase, const char *category, const char *name)
{
    buffer_put_text(out, ",\n{\"ph\":\"");
    buffer_put_char(out, phase);
    buffer_put_text(out, "\",\"cat\":");
    buffer_put_json_string(out, category);
    buffer_put_text(out, ",\"name\":");
    buffer_put_json_string(out, name);
    buffer_put_char(out, ',');
}

static void put_place(struct buffer *out, const struct chrome_place *place, int64_t time_ns)
{
    buffer_append(out, place->text, place->size);
    put_time(out, time_ns - place->origin_ns);
}

static void put_key(struct buffer *out, const char *key, bool *is_first)
{
    buffer_put_text(out, *is_first ? ",\"args\":{" : ",");
    *is_first = false;
    buffer_put_json_string(out, key);
    buffer_put_char(out, ':');
}

/* `unfinished_on` points to the tid that began an unfinished span, or is NULL. */
static void put_ending(struct buffer *out, const struct name *name, const struct name_table *names,
                       const struct args *args, const int64_t *unfinished_on)
{
    bool is_first = true;
    if (unfinished_on) {
        put_key(out, "category", &is_first);
        buffer_put_json_string(out, name->category);
        buffer_printf(out, ",\"unfinished\":true,\"tid\":%" PRId64, *unfinished_on);
    }
    if (name->device[0]) {
        put_key(out, "device", &is_first);
        buffer_put_json_string(out, name->device);
    }
    if (name->symbolic) {
        put_key(out, "mode", &is_first);
        buffer_put_text(out, "\"symbolic\"");
    }
    for (uint32_t i = 0; args && i < args->count; i++) {
        const char *key = names->names[args->items[i].key].name;
        char renamed[SLICE_RENAMED_KEY_BYTES];
        if (slice_key_is_taken(key, name, unfinished_on))
            key = slice_rename_key(key, renamed);
        put_key(out, key, &is_first);
        arg_put_json(&args->items[i], out);
    }
    buffer_put_text(out, is_first ? "}" : "}}");
}

/* Copies whole pieces, which is quicker than a call. Both sides need a piece to spare. */
static ALWAYS_INLINE char *put_in_pieces(char *at, const char *text, size_t size)
{
    for (size_t done = 0; done < size; done += PIECE_BYTES)
        memcpy(at + done, text + done, PIECE_BYTES);
    return at + size;
}

bool chrome_name_init(struct chrome_name *cached, const struct name *name)
{
    struct buffer text = {0};
    put_opening(&text, 'X', name->category, name->name);
    size_t opening_size = text.size;
    put_ending(&text, name, NULL, NULL, NULL);
    size_t ending_size = text.size - opening_size;
    buffer_repeat(&text, ' ', PIECE_BYTES);
    char *both = buffer_take(&text);
    if (both)
        *cached = (struct chrome_name){both, opening_size, both + opening_size, ending_size};
    return both != NULL;
}

void chrome_name_free(struct chrome_name *cached)
{
    free(cached->opening);
    *cached = (struct chrome_name){0};
}

void chrome_put_span(struct buffer *out, const struct chrome_place *place,
                     const struct chrome_name *cached, const struct name_table *names,
                     const struct event *event)
{
    static const char duration_key[] = ",\"dur\":";
    char *at = buffer_reserve(out, cached->opening_size + sizeof place->text + sizeof duration_key +
                                       (size_t)2 * JSON_TIME_MAX_BYTES + cached->ending_size +
                                       PIECE_BYTES);
    if (!at)
        return;
    at = put_in_pieces(at, cached->opening, cached->opening_size);
    at = put_in_pieces(at, place->text, place->size);
    at = json_put_microseconds(at, event->span.start_ns - place->origin_ns);
    at = mempcpy(at, duration_key, sizeof duration_key - 1);
    at = json_put_microseconds(at, event->time_ns - event->span.start_ns);
    if (!event->span.args)
        at = put_in_pieces(at, cached->ending, cached->ending_size);
    out->size = (size_t)(at - out->data);
    if (event->span.args)
        put_ending(out, &names->names[event->name], names, event->span.args, NULL);
}

void chrome_put_unfinished(struct buffer *out, const struct chrome_place *place,
                           const struct stream *stream, int64_t tid, const struct open_span *span,
                           int64_t until_ns)
{
    const struct name *name = &stream->names->names[span->name];
    put_opening(out, 'X', CATEGORY_UNFINISHED, name->name);
    put_place(out, place, span->start_ns);
    buffer_put_text(out, ",\"dur\":");
    put_time(out, MAX(until_ns - span->start_ns, 0));
    put_ending(out, name, stream->names, span->args, &tid);
}

/* Beside "args", where viewers would draw each of these as a series. */
static void put_block(struct buffer *out, const struct name_table *names,
                      const struct allocation *block)
{
    buffer_put_text(out, ",\"block\":{\"address\":\"0x");
    buffer_put_hex(out, block->address);
    buffer_put_text(out, block->is_free ? "\",\"freed\":" : "\",\"bytes\":");
    buffer_put_decimal(out, block->bytes);
    if (block->actual_bytes != block->bytes) {
        buffer_put_text(out, ",\"actual\":");
        buffer_put_decimal(out, block->actual_bytes);
    }
    if (block->scope != NO_NAME) {
        buffer_put_text(out, ",\"scope\":");
        buffer_put_json_string(out, names->names[block->scope].name);
    }
    if (block->label != NO_NAME) {
        buffer_put_text(out, ",\"label\":");
        buffer_put_json_string(out, names->names[block->label].name);
    }
    buffer_put_text(out, block->is_reused ? ",\"reused\":true}" : "}");
}

void chrome_put_counter(struct buffer *out, const struct chrome_place *place,
                        const struct name_table *names, const struct event *event)
{
    const struct name *name = &names->names[event->name];
    bool is_first = true;
    put_opening(out, 'C', name->category, name->name);
    put_place(out, place, event->time_ns);
    put_key(out, name->name, &is_first);
    if (event->counter.is_double)
        buffer_put_json_double(out, event->counter.real);
    else
        buffer_put_decimal(out, event->counter.integer);
    buffer_put_char(out, '}');
    if (event->allocation)
        put_block(out, names, event->allocation);
    buffer_put_char(out, '}');
}

/* The id is a string, as JavaScript cannot hold so large a number. Without "bp", an end would be
 * bound to the next span instead of the one around it. */
void chrome_put_flow(struct buffer *out, const struct chrome_place *place, const struct name *name,
                     const struct event *event)
{
    static const char phases[FLOW_PHASES] = {'s', 't', 'f'};
    put_opening(out, phases[event->flow.phase], name->category, name->name);
    put_place(out, place, event->time_ns);
    buffer_printf(out, ",\"id\":\"0x%" PRIx64 "\"%s}", event->flow.id,
                  event->flow.phase == FLOW_END ? ",\"bp\":\"e\"" : "");
}

/* Perfetto ties a point to the top of its thread's stack, where a whole span stays after its end
 * until another begins. An empty begin and end clear it away. Our reader drops them. */
void chrome_put_wake(struct buffer *out, const struct chrome_place *place, const struct name *flow,
                     int64_t time_ns)
{
    if (strcmp(flow->category, CATEGORY_JOB) != 0 || strcmp(flow->name, NAME_JOB_ARROW) != 0)
        return;
    for (const char *phase = "BE"; *phase; phase++) {
        put_opening(out, *phase, CATEGORY_PROFILER, NAME_WAKE);
        put_place(out, place, time_ns);
        buffer_put_char(out, '}');
    }
}

void chrome_put_instant(struct buffer *out, const struct chrome_place *place,
                        const struct name_table *names, const struct event *event)
{
    /* Chrome has three scopes. MXNet draws its other two across the process. */
    static const char letters[SCOPES] = {'g', 'p', 't', 'p', 'p'};
    const struct name *name = &names->names[event->name];
    const struct args *args = event->instant_args;
    bool is_first = true;
    put_opening(out, 'i', name->category, name->name);
    put_place(out, place, event->time_ns);
    buffer_put_text(out, ",\"s\":\"");
    buffer_put_char(out, letters[event->scope]);
    buffer_put_char(out, '"');
    put_key(out, "scope", &is_first);
    buffer_put_json_string(out, instant_scope_name(event->scope));
    for (uint32_t i = 0; args && i < args->count; i++) {
        const char *key = names->names[args->items[i].key].name;
        char renamed[SLICE_RENAMED_KEY_BYTES];
        put_key(out, strcmp(key, "scope") == 0 ? slice_rename_key(key, renamed) : key, &is_first);
        arg_put_json(&args->items[i], out);
    }
    buffer_put_text(out, "}}");
}

void chrome_put_gap(struct buffer *out, const struct chrome_place *place, int64_t from_ns,
                    int64_t to_ns, uint64_t dropped)
{
    put_opening(out, 'i', CATEGORY_PROFILER, NAME_GAP);
    put_place(out, place, to_ns);
    buffer_printf(out, ",\"s\":\"p\",\"args\":{\"dropped\":%" PRIu64 ",\"since_ts\":", dropped);
    put_time(out, from_ns - place->origin_ns);
    buffer_put_text(out, "}}");
}

static void put_metadata(struct buffer *out, const char *kind, int64_t pid, int64_t tid,
                         const char *name)
{
    buffer_printf(out,
                  ",\n{\"ph\":\"M\",\"name\":\"%s\",\"pid\":%" PRId64 ",\"tid\":%" PRId64
                  ",\"args\":{\"name\":",
                  kind, pid, tid);
    buffer_put_json_string(out, name);
}

void chrome_put_process_name(struct buffer *out, const struct process *process, int64_t pid,
                             const char *name)
{
    put_metadata(out, "process_name", pid, pid, name);
    buffer_put_text(out, ",\"host\":");
    buffer_put_json_string(out, process->host);
    if (process->rank.is_known)
        buffer_printf(out, ",\"rank\":%" PRIu32, process->rank.number);
    if (process->rank.world_size)
        buffer_printf(out, ",\"world_size\":%" PRIu32, process->rank.world_size);
    if (process->has_slow_clock)
        buffer_put_text(out, ",\"clock\":\"monotonic\"");
    buffer_put_text(out, "}}");
}

void chrome_put_thread_name(struct buffer *out, int64_t pid, int64_t tid, const char *name)
{
    put_metadata(out, "thread_name", pid, tid, name);
    buffer_put_text(out, "}}");
}
