#include "record/host/names.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/hash.h"
#include "event/event.h"
#include "opscope/adapter.h"
#include "record/host/lock.h"
#include "record/host/session.h"
#include "record/host/switches.h"

#define HOST_DEVICE "cpu/0"

/* A request is a class, or this, which lets the category choose. */
enum { CLASS_BY_CATEGORY = 0 };
enum { FIRST_TABLE_SLOTS = 512, ENTRIES_STEP_BYTES = 64 * KIB, JOINED_BYTES = KIB };
enum { MAX_INPUTS = 8192, MAX_INPUTS_BYTES = 256 };

_Static_assert(2 * JOURNAL_MAX_NAMES <= 1 << OPSCOPE_INPUTS_BITS, "with the built-in names");

struct request {
    struct text category;
    struct text name;
    struct text device;
    uint32_t class;
};

/* Read without a lock. A slot is a hash above an entry's offset plus one. A table that is
 * outgrown is left in place, as a reader may still be in it. */
struct table {
    size_t capacity;
    _Atomic uint64_t slots[]; /* then half as many entries' offsets, by their numbers */
};

struct builtin_names builtin_names;

static _Atomic(struct table *) table;
static char *entries;
static _Atomic uint32_t entries_size;
static _Atomic uint32_t count;
static uint32_t builtin_count;
static _Atomic uint64_t limit = JOURNAL_MAX_NAMES;
static _Atomic uint64_t folded_before_journal;

static _Atomic(struct journal *) journal;
static size_t journal_reserved;

static void *map_private(size_t size, int access)
{
    void *start = mmap(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    madvise(start, size, MADV_NOHUGEPAGE);
    return start;
}

static uint32_t hash_request(const struct request *request)
{
    uint64_t hash = hash_text(request->class, request->name);
    return (uint32_t)hash_text(hash_text(hash, request->category), request->device);
}

static struct name_key key_of(const struct name_entry *entry)
{
    struct text category = {(const char *)(entry + 1), entry->category_size};
    struct text name = {category.data + category.size, entry->name_size};
    struct text device = {name.data + name.size, entry->device_size};
    return (struct name_key){category, name, device, entry->is_symbolic};
}

static bool matches(const struct name_entry *entry, const struct request *request)
{
    struct name_key key = key_of(entry);
    return entry->request == request->class && text_equal(key.name, request->name) &&
           text_equal(key.category, request->category) && text_equal(key.device, request->device);
}

static uint32_t *offsets_of(struct table *within)
{
    return (uint32_t *)(void *)&within->slots[within->capacity];
}

struct name_key names_text(opscope_name name)
{
    if ((name & NAME_INDEX_MASK) >= count)
        return (struct name_key){text_of(""), text_of(""), text_of(""), false};
    return key_of((const void *)(entries + offsets_of(table)[name & NAME_INDEX_MASK]));
}

static opscope_name find(const struct request *request, uint32_t hash)
{
    struct table *current = atomic_load_explicit(&table, memory_order_acquire);
    for (size_t at = hash; current; at++) {
        /* Acquire: pairs with the release in place(), which follows the writing of the entry. */
        uint64_t slot = atomic_load_explicit(&current->slots[at & (current->capacity - 1)],
                                             memory_order_acquire);
        if (!slot)
            break;
        const struct name_entry *entry = (const void *)(entries + (uint32_t)slot - 1);
        if (slot >> 32 == hash && matches(entry, request))
            return entry->result;
    }
    return 0;
}

static void place(struct table *into, uint64_t slot)
{
    size_t at = slot >> 32;
    while (into->slots[at & (into->capacity - 1)])
        at++;
    atomic_store_explicit(&into->slots[at & (into->capacity - 1)], slot, memory_order_release);
}

static bool make_table_room(void)
{
    struct table *old = table;
    if (old && (size_t)count * 2 < old->capacity)
        return true;
    size_t capacity = old ? old->capacity * 2 : FIRST_TABLE_SLOTS;
    struct table *grown = map_private(sizeof *grown + capacity * sizeof *grown->slots +
                                          capacity / 2 * sizeof(uint32_t),
                                      PROT_READ | PROT_WRITE);
    if (!grown)
        return false;
    grown->capacity = capacity;
    if (old)
        memcpy(offsets_of(grown), offsets_of(old), count * sizeof(uint32_t));
    for (size_t i = 0; old && i < old->capacity; i++)
        if (old->slots[i])
            place(grown, old->slots[i]);
    atomic_store_explicit(&table, grown, memory_order_release);
    return true;
}

static void copy_to_journal(void)
{
    struct journal *target = journal;
    uint32_t size = entries_size;
    if (!target || !size || !journal_extend(target, JOURNAL_NAMES_AT, &journal_reserved, size))
        return;
    uint32_t copied = target->header->names_size;
    memcpy(journal_at(target, JOURNAL_NAMES_AT + copied), entries + copied, size - copied);
    atomic_store_explicit(&target->header->names_size, size, memory_order_release);
}

static uint32_t class_of(const struct request *request)
{
    if (request->class != CLASS_BY_CATEGORY)
        return request->class;
    if (text_equal(request->category, text_of(CATEGORY_OPERATOR)) ||
        text_equal(request->category, text_of(CATEGORY_CUSTOM_OPERATOR)))
        return CLASS_IMPERATIVE;
    if (text_equal(request->category, text_of(CATEGORY_API)))
        return CLASS_API;
    return text_equal(request->category, text_of(CATEGORY_MEMORY)) ? CLASS_MEMORY : CLASS_USER;
}

static bool has_room(const struct request *request)
{
    size_t size = request->category.size + request->name.size + request->device.size;
    return count - builtin_count < limit &&
           size + 2 * sizeof(struct name_entry) <= JOURNAL_NAMES_BYTES - entries_size;
}

/* Opened up only as it is needed, or a host that calls mlockall() would fill all of it. */
static bool make_entry_room(const struct request *request)
{
    static size_t usable;
    size_t needed = entries_size + 2 * sizeof(struct name_entry) + request->category.size +
                    request->name.size + request->device.size;
    size_t wanted = (needed + ENTRIES_STEP_BYTES - 1) / ENTRIES_STEP_BYTES * ENTRIES_STEP_BYTES;
    if (wanted > usable && mprotect(entries, wanted, PROT_READ | PROT_WRITE) != 0)
        return false;
    usable = MAX(usable, wanted);
    return true;
}

/* 0 if there is no room. */
static opscope_name add(const struct request *request, uint32_t hash)
{
    if (!entries || !has_room(request) || !make_entry_room(request) || !make_table_room())
        return 0;
    uint32_t offset = entries_size;
    struct name_entry *entry = (void *)(entries + offset);
    *entry = (struct name_entry){(uint32_t)request->category.size,
                                 (uint32_t)request->name.size,
                                 (uint32_t)request->device.size,
                                 request->class == CLASS_SYMBOLIC,
                                 request->class,
                                 class_of(request) << NAME_INDEX_BITS | count};
    char *text = mempcpy(entry + 1, request->category.data, request->category.size);
    text = mempcpy(text, request->name.data, request->name.size);
    memcpy(text, request->device.data, request->device.size);
    entries_size += (uint32_t)name_entry_bytes(entry);
    offsets_of(table)[count] = offset;
    count++;
    copy_to_journal();
    place(table, (uint64_t)hash << 32 | (offset + 1));
    return entry->result;
}

static opscope_name add_builtin_as(const char *category, const char *name, uint32_t class)
{
    struct request request = {text_of(category), text_of(name), text_of(""), class};
    return add(&request, hash_request(&request));
}

static opscope_name add_builtin(const char *category, const char *name)
{
    return add_builtin_as(category, name, CLASS_BY_CATEGORY);
}

void names_init(void)
{
    entries = map_private(JOURNAL_NAMES_BYTES, PROT_NONE);
    add_builtin("", "");
    add_builtin(CATEGORY_PROFILER, NAME_FOLDED);
    add_builtin(CATEGORY_PROFILER, "journal full");
    add_builtin("", "shapes");
    add_builtin("", "dtypes");
    builtin_names.job_arrow = add_builtin(CATEGORY_JOB, NAME_JOB_ARROW);
    for (int key = 0; key < JOB_KEYS; key++)
        builtin_names.job_keys[key] = add_builtin("", job_keys[key]);
    builtin_names.job_submit = add_builtin(CATEGORY_JOB, NAME_JOB_SUBMIT);
    builtin_names.job_depend = add_builtin(CATEGORY_JOB, NAME_JOB_DEPEND);
    builtin_names.job_more = add_builtin(CATEGORY_JOB, NAME_JOB_MORE);
    builtin_names.default_stream = add_builtin(job_keys[JOB_KEY_POOL], "device");
    builtin_names.frame_number = add_builtin("", "frame");
    builtin_names.frame_rate = add_builtin("", "fps");
    builtin_names.api_calls = add_builtin(CATEGORY_API, "MXNet C API Calls");
    builtin_names.api_concurrency = add_builtin(CATEGORY_API, "MXNet C API Concurrency");
    builtin_names.optimizer_step =
        add_builtin_as(CATEGORY_OPTIMIZER_STEP, NAME_OPTIMIZER_STEP, CLASS_LAYER);
    builtin_names.steps_track = add_builtin("", "optimizer steps");
    builtin_count = count;
}

void names_attach(struct journal *target)
{
    journal_reserved = 0;
    journal = target;
    if (target)
        target->header->folded_names += atomic_exchange(&folded_before_journal, 0);
    copy_to_journal();
}

void names_set_limit(uint64_t max_names)
{
    limit = max_names;
}

static NOINLINE opscope_name intern_new(const struct request *request, uint32_t hash)
{
    struct process_guard guard;
    int saved_errno = errno;
    opscope_name name = 0;
    session_init();
    if (has_room(request) && process_lock(&guard)) {
        name = find(request, hash);
        name = name ? name : add(request, hash);
        session_note_ordinary_signals(&guard.signals);
        process_unlock(&guard);
    }
    errno = saved_errno;
    /* An allocator's events cannot start the drain, so its names do. */
    if (session_has_journal() || (class_of(request) == CLASS_MEMORY &&
                                  is_routed_to_journal(CLASS_MEMORY << NAME_INDEX_BITS)))
        session_settle();
    name = name ? name : find(request, hash); /* another thread may have taken the last room */
    if (name)
        return name;
    struct journal *target = journal;
    *(target ? &target->header->folded_names : &folded_before_journal) += 1;
    return class_of(request) << NAME_INDEX_BITS | NAME_INDEX_FOLDED;
}

static opscope_name intern_request(const struct request *request)
{
    uint32_t hash = hash_request(request);
    opscope_name found = find(request, hash);
    return LIKELY(found) ? found : intern_new(request, hash);
}

static opscope_name intern(const char *category, const char *name, const char *device,
                           uint32_t class)
{
    return intern_request(
        &(struct request){text_of(category), text_of(name), text_of(device), class});
}

opscope_name names_intern_joined(const char *category, const struct text *parts, size_t part_count,
                                 struct text device, uint32_t class)
{
    char joined[JOINED_BYTES];
    size_t size = 0;
    for (size_t i = 0; i < part_count; i++) {
        /* Room is kept for the parts to come, which tell such names apart. */
        size_t room = sizeof joined - size - (part_count - 1 - i) * (sizeof joined / 4);
        size_t taken = utf8_prefix(parts[i], room);
        memcpy(joined + size, parts[i].data, taken);
        size += taken;
    }
    return intern_request(&(struct request){text_of(category), {joined, size}, device, class});
}

opscope_name opscope_intern(const char *category, const char *name)
{
    return intern(category, name, NULL, CLASS_BY_CATEGORY);
}

opscope_name opscope_intern_operator(const char *name, const char *device,
                                     opscope_operator_mode mode)
{
    return intern(CATEGORY_OPERATOR, name, device,
                  mode == OPSCOPE_SYMBOLIC ? CLASS_SYMBOLIC : CLASS_IMPERATIVE);
}

opscope_name opscope_intern_api(const char *category, const char *name)
{
    return intern(category ? category : CATEGORY_API, name, NULL, CLASS_API | CLASS_COUNTED);
}

opscope_name opscope_intern_layer(const char *path, opscope_pass pass)
{
    return intern(pass == OPSCOPE_BACKWARD ? CATEGORY_LAYER_BACKWARD : CATEGORY_LAYER, path, NULL,
                  CLASS_LAYER);
}

static _Atomic bool is_malloc_recorded;

opscope_name opscope_adapter_intern_malloc(void)
{
    is_malloc_recorded = true;
    return opscope_intern(CATEGORY_MEMORY, NAME_MEMORY_PREFIX HOST_DEVICE);
}

/* An allocator's blocks most likely lie within malloc()'s, so one counter cannot hold both. */
opscope_name opscope_intern_memory(const char *device)
{
    device = device ? device : HOST_DEVICE;
    bool is_apart = is_malloc_recorded && strcmp(device, HOST_DEVICE) == 0;
    const struct text parts[] = {text_of(NAME_MEMORY_PREFIX), text_of(device),
                                 text_of(is_apart ? " (own allocator)" : "")};
    return names_intern_joined(CATEGORY_MEMORY, parts, COUNT_OF(parts), text_of(""),
                               CLASS_BY_CATEGORY);
}

/* Shapes that vary without end must not use up the room for real names. */
opscope_name opscope_adapter_intern_inputs(const char *shapes, const char *dtypes)
{
    static _Atomic uint32_t taken;
    struct request request = {text_of(""), text_of(shapes), text_of(dtypes), CLASS_USER};
    uint32_t hash = hash_request(&request);
    opscope_name name = find(&request, hash) & NAME_INDEX_MASK;
    if (name || taken >= MIN(MAX_INPUTS, limit / 8) || !has_room(&request) ||
        request.name.size + request.device.size > MAX_INPUTS_BYTES)
        return name;
    taken++;
    name = intern_new(&request, hash) & NAME_INDEX_MASK;
    return name == NAME_INDEX_FOLDED ? 0 : name;
}
