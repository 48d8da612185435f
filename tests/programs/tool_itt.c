/* Stands in for VTune's collector. ittnotify loads it from INTEL_LIBITTNOTIFY64, and hands it a
 * table of function pointers to fill. Intel installs no header for that table, and so this file
 * uses none of theirs. */
#define TOOL "itt"
#include <pthread.h>
#include <string.h>

#include "tool_log.h"

struct entry {
    const char *name;
    void **function;
    void *initial, *idle;
    int group;
};

struct library { /* its beginning */
    char magic[8];
    long version[3], state[3];
    pthread_mutex_t mutex;
    void *handle, *error_handler, *paths;
    struct entry *entries;
};

struct domain {
    volatile int flags;
    const char *name;
    void *reserved[4];
};

struct id {
    unsigned long long words[3];
};

enum { MAX_EVENTS = 4096, TYPE_DOUBLE = 8 };

static const char *events[MAX_EVENTS];

static struct domain *domain_create(const char *name)
{
    struct domain *domain = calloc(1, sizeof *domain);
    *domain = (struct domain){.flags = 1, .name = strdup(name)};
    return domain;
}

static char *string_handle_create(const char *text)
{
    note("string\t%s", text);
    return strdup(text);
}

static void task_begin(struct domain *domain, struct id id, struct id parent, const char *name)
{
    (void)id, (void)parent;
    note("push\t%s\t%s", domain->name, name);
}

static void task_end(struct domain *domain)
{
    note("pop\t%s", domain->name);
}

static void task_begin_overlapped(struct domain *domain, struct id id, struct id parent,
                                  const char *name)
{
    (void)parent;
    note("start\t%s\t%s\t%llx.%llx", domain->name, name, id.words[0], id.words[1]);
}

static void task_end_overlapped(struct domain *domain, struct id id)
{
    note("end\t%s\t%llx.%llx", domain->name, id.words[0], id.words[1]);
}

static void frame_begin_v3(struct domain *domain, const struct id *id)
{
    note("frame_start\t%s\t\t%llx.%llx", domain->name, id->words[0], id->words[1]);
}

static void frame_end_v3(struct domain *domain, const struct id *id)
{
    note("frame_end\t%s\t%llx.%llx", domain->name, id->words[0], id->words[1]);
}

static int event_create(const char *name, int size)
{
    static atomic_int count;
    int event = ++count % MAX_EVENTS;
    events[event] = strndup(name, (size_t)size);
    return event;
}

static int event_start(int event)
{
    note("event_start\t\t%s", events[event]);
    return 0;
}

static int event_end(int event)
{
    note("event_end\t\t%s", events[event]);
    return 0;
}

static char *counter_create_typed(const char *name, const char *domain, int type)
{
    char *counter;
    if (type != TYPE_DOUBLE || asprintf(&counter, "%s\t%s", domain, name) < 0)
        abort();
    return counter;
}

static void counter_set_value(const char *counter, const double *value)
{
    note("counter\t%s\t%.17g", counter, *value);
}

static void marker(struct domain *domain, struct id id, const char *name, int scope)
{
    (void)id;
    note("mark\t%s\t%s\t%d", domain->name, name, scope);
}

static void thread_set_name(const char *name)
{
    note("thread\t%s", name);
}

static void pause_collection(void)
{
    note("pause");
}

static void resume_collection(void)
{
    note("resume");
}

#define FUNCTION(name)                 \
    {                                  \
        "__itt_" #name, (void *)(name) \
    }

static const struct {
    const char *name;
    void *function;
} functions[] = {FUNCTION(domain_create),
                 FUNCTION(string_handle_create),
                 FUNCTION(task_begin),
                 FUNCTION(task_end),
                 FUNCTION(task_begin_overlapped),
                 FUNCTION(task_end_overlapped),
                 FUNCTION(frame_begin_v3),
                 FUNCTION(frame_end_v3),
                 FUNCTION(event_create),
                 FUNCTION(event_start),
                 FUNCTION(event_end),
                 FUNCTION(counter_create_typed),
                 FUNCTION(counter_set_value),
                 FUNCTION(marker),
                 FUNCTION(thread_set_name),
                 {"__itt_pause", (void *)pause_collection},
                 {"__itt_resume", (void *)resume_collection}};

void __itt_api_init(struct library *library, int groups) // NOLINT: Intel's name
{
    (void)groups;
    open_log();
    for (struct entry *entry = library->entries; entry->name; entry++) {
        *entry->function = NULL;
        for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
            if (strcmp(entry->name, functions[i].name) == 0)
                *entry->function = functions[i].function;
    }
}
