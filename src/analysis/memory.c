/* The sink. It notes who allocated each block, which only the order of a track can tell. */
#include <stdlib.h>

#include "analysis/memory_state.h"
#include "analysis/saturate.h"
#include "base/array.h"
#include "base/text.h"

#define SORTER_BUDGET_BYTES (16 * MIB)

/* ---- Names, devices and accounts ---- */

static uint32_t own_name(struct memory *memory, const char *category, const char *name)
{
    uint32_t id = name_table_intern(
        &memory->names, (struct name_key){.category = text_of(category), .name = text_of(name)});
    memory->out_of_memory |= id == NO_NAME;
    return id;
}

static NOINLINE struct name_use *learn_name(struct memory *memory, const struct name_table *names,
                                            uint32_t id)
{
    if (id >= names->count) {
        memory->report.damaged = true;
        return NULL;
    }
    if (!ARRAY_RESERVE(memory->uses, memory->use_capacity, (size_t)id + 1)) {
        memory->out_of_memory = true;
        return NULL;
    }
    const char *category = names->names[id].category, *name = names->names[id].name;
    struct name_use *use = &memory->uses[id];
    use->is_memory_counter =
        strcmp(category, CATEGORY_MEMORY) == 0 && text_has_prefix(name, NAME_MEMORY_PREFIX);
    use->role = span_role_of(category, &name);
    use->as_span = own_name(memory, category, name);
    return use;
}

/* NULL on failure. The next call may move it. */
static struct name_use *use_of(struct memory *memory, const struct stream *stream, uint32_t name)
{
    if (LIKELY(name < memory->use_capacity && memory->uses[name].role != SPAN_IS_UNKNOWN))
        return &memory->uses[name];
    return learn_name(memory, stream->names, name);
}

static uint32_t scope_of(struct memory *memory, const struct stream *stream, uint32_t name)
{
    struct name_use *use = name == NO_NAME ? NULL : use_of(memory, stream, name);
    if (use && !use->as_scope_plus_one) {
        const char *text = stream->names->names[name].name;
        bool is_named = *text && strcmp(text, MEMORY_NO_SCOPE) != 0;
        use->as_scope_plus_one = is_named ? own_name(memory, "", text) + 1 : 0;
    }
    return use ? use->as_scope_plus_one - 1 : NO_NAME;
}

static bool find_device(struct memory *memory, uint32_t name, uint32_t *at)
{
    uint64_t hash = hash_mix(0, name);
    struct hash_search search = hash_search_for(hash);
    while (hash_index_next(&memory->device_index, &search, at))
        if (memory->devices[*at].name == name)
            return true;
    *at = (uint32_t)memory->device_count;
    if (name == NO_NAME ||
        !ARRAY_RESERVE(memory->devices, memory->device_capacity, memory->device_count + 1) ||
        !hash_index_add(&memory->device_index, hash, *at))
        return false;
    memory->devices[memory->device_count++].name = name;
    return true;
}

/* The account for a memory counter of the stream that is being read. NULL if there is no memory. */
static struct account *account_for(struct memory *memory, const struct stream *stream,
                                   const struct event *sample, struct name_use *use)
{
    /* Streams may share their names, so the use may be from an earlier one. */
    if (LIKELY(use->account_plus_one > memory->first_account))
        return &memory->accounts[use->account_plus_one - 1];
    const char *device_name = stream->names->names[sample->name].name + strlen(NAME_MEMORY_PREFIX);
    uint32_t device;
    if (!find_device(memory, own_name(memory, stream->process.host, device_name), &device) ||
        !ARRAY_RESERVE(memory->accounts, memory->account_capacity, memory->account_count + 1))
        return NULL;
    size_t *latest = &memory->devices[device].latest_account_plus_one;
    if (*latest <= memory->first_account) {
        memory->accounts[memory->account_count] = (struct account){
            .process = (uint32_t)memory->process_count, .device = device, .first_ns = INT64_MAX};
        *latest = ++memory->account_count;
    }
    use->account_plus_one = (uint32_t)*latest;
    return &memory->accounts[*latest - 1];
}

/* ---- Events ---- */

static int64_t whole_bytes(struct number value)
{
    if (!value.is_double)
        return MAX(value.integer, 0);
    return value.real >= 0x1p63 ? INT64_MAX : (int64_t)MAX(value.real, 0);
}

static void add_sample(struct memory *memory, const struct stream *stream,
                       const struct track *track, const struct event *sample, struct name_use *use)
{
    struct account *account = account_for(memory, stream, sample, use);
    if (!account) {
        memory->out_of_memory = true;
        return;
    }
    account->first_ns = MIN(account->first_ns, sample->time_ns);
    account->last_ns = MAX(account->last_ns, sample->time_ns);
    struct memory_record record = {.time_ns = sample->time_ns,
                                   .kind = RECORD_TOTAL,
                                   .account = (uint32_t)(account - memory->accounts),
                                   .total_bytes = whole_bytes(sample->counter),
                                   .tid = track->tid,
                                   .context = context_tracker_now(&memory->tracker, track)};
    const struct allocation *block = sample->allocation;
    if (block) {
        record.kind = block->is_free ? RECORD_FREE : RECORD_ALLOCATION;
        record.bytes = block->bytes;
        record.address = block->address;
        record.scope = scope_of(memory, stream, block->is_free ? NO_NAME : block->scope);
    }
    sorter_add(memory->sorter, &record);
}

static void add_frame(struct memory *memory, const struct stream *stream, const struct event *span,
                      uint32_t name)
{
    struct memory_record record = {.time_ns = span->span.start_ns,
                                   .kind = RECORD_FRAME,
                                   .process = (uint32_t)memory->process_count,
                                   .frame = {span->time_ns, -1, name}};
    for (uint32_t i = 0; span->span.args && i < span->span.args->count; i++) {
        const struct arg *arg = &span->span.args->items[i];
        if (arg->type == ARG_INTEGER && arg->key < stream->names->count &&
            strcmp(stream->names->names[arg->key].name, "frame") == 0)
            record.frame.number = arg->integer;
    }
    sorter_add(memory->sorter, &record);
}

static void add_event(struct memory *memory, const struct stream *stream, const struct track *track,
                      const struct event *event)
{
    if (event->kind == EVENT_GAP) {
        saturating_add(&memory->report.dropped, saturated(event->gap.dropped));
        saturating_add(&memory->report.gap_count, 1);
    }
    bool is_end = event->kind == EVENT_SPAN || event->kind == EVENT_ABANDON;
    if (!is_end && event->kind != EVENT_BEGIN && event->kind != EVENT_COUNTER)
        return;
    struct name_use *use = use_of(memory, stream, event->name);
    if (!use)
        return;
    if (is_end) {
        context_tracker_end(&memory->tracker, track, event, use->role);
        if (use->role == SPAN_IS_FRAME && event->kind == EVENT_SPAN)
            add_frame(memory, stream, event, use->as_span);
    } else if (event->kind == EVENT_BEGIN) {
        memory->out_of_memory |=
            !context_tracker_begin(&memory->tracker, track, event, use->role, use->as_span);
    } else if (use->is_memory_counter) {
        add_sample(memory, stream, track, event, use);
    }
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct memory *memory = CONTAINER_OF(sink, struct memory, sink);
    if (memory->uses_names_uid != stream->names->uid) {
        free(memory->uses);
        memory->uses = NULL;
        memory->use_capacity = 0;
        memory->uses_names_uid = stream->names->uid;
    }
    for (size_t i = 0; i < count; i++)
        add_event(memory, stream, track, &events[i]);
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct memory *memory = CONTAINER_OF(sink, struct memory, sink);
    struct memory_report *report = &memory->report;
    if (stream->from_ns <= stream->to_ns) {
        report->from_ns = MIN(report->from_ns, MAX(stream->from_ns, 0));
        report->to_ns = MAX(report->to_ns, stream->to_ns);
    }
    saturating_add(&report->folded_names, saturated(stream->folded_names));
    report->damaged |= stream->damaged;

    if (ARRAY_RESERVE(memory->processes, memory->process_capacity, memory->process_count + 1))
        memory->processes[memory->process_count++] =
            (struct process_state){.pid = stream->process.pid,
                                   .name = own_name(memory, "", stream->process.name),
                                   .to_ns = stream->to_ns,
                                   .frame.end_ns = -1};
    else
        memory->out_of_memory = true;
    memory->first_account = memory->account_count;
    context_tracker_free(&memory->tracker);
}

/* ---- After the last stream ---- */

static int compare_accounts(const void *left, const void *right, void *processes)
{
    const struct account *a = *(struct account *const *)left, *b = *(struct account *const *)right;
    const struct process_state *of = processes;
    int order = COMPARE(a->device, b->device);
    order = order ? order : COMPARE(of[a->process].pid, of[b->process].pid);
    order = order ? order : COMPARE(a->first_ns, b->first_ns);
    return order ? order : COMPARE(a, b);
}

/* An account ends with its process's recording, or where the same pid's next one takes over. */
static bool add_account_ends(struct memory *memory)
{
    size_t count = memory->account_count;
    struct account **sorted = calloc(count + 1, sizeof(struct account *));
    if (!sorted)
        return false;
    for (size_t i = 0; i < count; i++)
        sorted[i] = &memory->accounts[i];
    qsort_r(sorted, count, sizeof(struct account *), compare_accounts, memory->processes);
    for (size_t i = 0; i < count; i++) {
        struct account *account = sorted[i], *next = sorted[i + 1];
        const struct process_state *process = &memory->processes[account->process];
        int64_t end_ns = MAX(process->to_ns, account->last_ns);
        account->is_superseded = i + 1 < count && next->device == account->device &&
                                 memory->processes[next->process].pid == process->pid &&
                                 next->first_ns > account->last_ns;
        if (account->is_superseded)
            end_ns = MIN(end_ns, next->first_ns - 1);
        else
            memory->devices[account->device].result->process_count++;
        memory->report.from_ns = MIN(memory->report.from_ns, account->first_ns);
        memory->report.to_ns = MAX(memory->report.to_ns, end_ns);
        sorter_add(memory->sorter,
                   &(struct memory_record){.time_ns = end_ns,
                                           .kind = RECORD_ACCOUNT_END,
                                           .account = (uint32_t)(account - memory->accounts)});
    }
    free(sorted);
    return true;
}

static bool add_results(struct memory *memory)
{
    struct memory_report *report = &memory->report;
    report->devices = calloc(memory->device_count + 1, sizeof *report->devices);
    if (!report->devices)
        return false;
    for (; report->device_count < memory->device_count; report->device_count++) {
        struct device_state *device = &memory->devices[report->device_count];
        device->result = &report->devices[report->device_count];
        device->result->name = memory->names.names[device->name].name;
        device->result->host = memory->names.names[device->name].category;
    }
    return true;
}

static int compare_devices(const void *left, const void *right)
{
    const struct memory_device *a = left, *b = right;
    int order = strverscmp(a->host, b->host);
    return order ? order : strverscmp(a->name, b->name);
}

const struct memory_report *memory_finish(struct memory *memory, struct error *error)
{
    struct memory_report *report = &memory->report;
    bool ok = !memory->out_of_memory && add_results(memory) && add_account_ends(memory) &&
              memory_replay(memory) && memory_list_holders(memory);
    if (!sorter_check(memory->sorter, error))
        return NULL;
    if (!ok) {
        error_no_memory(error);
        return NULL;
    }
    report->from_ns = MIN(report->from_ns, report->to_ns);
    qsort(report->devices, report->device_count, sizeof *report->devices, compare_devices);
    return report;
}

/* ---- The whole ---- */

struct memory *memory_create(void)
{
    struct memory *memory = calloc(1, sizeof *memory);
    if (!memory)
        return NULL;
    memory->sink = (struct sink){.write = write_events, .end = end_stream};
    memory->report.from_ns = INT64_MAX;
    name_table_init(&memory->names);
    context_tracker_init(&memory->tracker);
    memory->sorter = sorter_create(sizeof(struct memory_record), 1, SORTER_BUDGET_BYTES);
    if (memory->sorter)
        return memory;
    free(memory);
    return NULL;
}

static void free_result(struct memory_device *device)
{
    for (size_t moment = 0; moment < MEMORY_MOMENTS; moment++)
        for (size_t grouping = 0; grouping < MEMORY_GROUPINGS; grouping++)
            free(device->holders[moment][grouping].items);
    free(device->points);
}

void memory_destroy(struct memory *memory)
{
    if (!memory)
        return;
    for (size_t i = 0; i < memory->report.device_count; i++)
        free_result(&memory->report.devices[i]);
    for (size_t i = 0; i < memory->account_count; i++)
        live_blocks_free(&memory->accounts[i].blocks);
    sorter_destroy(memory->sorter);
    name_table_free(&memory->names);
    context_tracker_free(&memory->tracker);
    hash_index_free(&memory->device_index);
    hash_index_free(&memory->holder_index);
    free(memory->report.devices);
    free(memory->uses);
    free(memory->processes);
    free(memory->accounts);
    free(memory->devices);
    free(memory->holders);
    free(memory);
}

struct sink *memory_sink(struct memory *memory)
{
    return &memory->sink;
}
