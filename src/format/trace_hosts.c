#include "format/trace_hosts.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "format/input.h"
#include "format/ops/ops_reader.h"
#include "format/parts.h"
#include "format/trace_folder.h"
#include "format/trace_read.h"

enum { HEAD_BYTES = 32 * KIB, LEAST_READ = 4 };

/* What follows the first "KEY": in a text, or NULL. */
static const char *value_of(const char *text, const char *quoted_key)
{
    for (const char *at = text; at && (at = strstr(at, quoted_key));) {
        at += strlen(quoted_key);
        at += strspn(at, " \t\r\n");
        if (*at == ':')
            return at + 1 + strspn(at + 1, " \t\r\n");
    }
    return NULL;
}

/* torch.profiler's keys, or ours. A name with escapes in it is left for a real reading to find. */
static struct process process_in(const char *json)
{
    struct process process = {0};
    const char *named = value_of(json, "\"host_name\"");
    named = named ? named : value_of(strstr(json, "\"process_name\""), "\"host\"");
    size_t size = named && *named == '"' ? strcspn(named + 1, "\"\\") : 0;
    if (size && size < sizeof process.host && named[size + 1] == '"')
        memcpy(process.host, named + 1, size);
    const char *rank = value_of(json, "\"rank\"");
    process.rank = rank_of(rank ? strtoll(rank, NULL, 10) : -1, 0);
    return process;
}

/* Returns whether it is JSON. */
static bool read_head(const char *path, char *head)
{
    struct error ignored;
    int fd = open(trace_input_path(path), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct input *input = fd < 0 ? NULL : input_open(fd, path, &ignored);
    size_t size = 0;
    for (ssize_t more = 1; input && more > 0 && size + LEAST_READ < HEAD_BYTES;
         size += (size_t)MAX(more, 0))
        more = input_read(input, head + size, HEAD_BYTES - 1 - size);
    if (input)
        input_close(input);
    head[size] = '\0';
    char first = head[strspn(head, " \t\r\n")];
    return first == '{' || first == '[';
}

struct listing {
    struct corrections *hosts;
    struct corrections nameless;
};

static bool add_process(struct listing *listing, struct process process)
{
    struct clock_name name = clock_name_of(process.host, process.rank);
    return !*name.text || corrections_add(*process.host ? listing->hosts : &listing->nameless,
                                          name.text) != NO_NAME;
}

static bool add_stream(void *listing, const struct ops_stream_facts *facts)
{
    return add_process(listing, facts->process);
}

bool trace_list_hosts(const char *const *paths, size_t count, struct corrections *hosts,
                      size_t *clock_count, struct error *error)
{
    struct listing listing = {.hosts = hosts};
    corrections_init(&listing.nameless);
    struct path_list files = {0};
    struct error ignored;
    char *head = malloc(HEAD_BYTES);
    bool ok = head;
    warnings_mute(true);
    trace_paths_expand(paths, count, &files, &ignored);
    for (size_t i = 0; ok && i < files.count; i++) {
        const char *path = files.paths[i];
        struct ops_index index = {.skip_payload_check = true};
        bool is_json = read_head(path, head);
        if (!is_json || parts_exist(path))
            trace_index(path, (struct read_options){0}, &index, &ignored);
        ok = ops_list_streams(&index, add_stream, &listing) &&
             (!is_json || add_process(&listing, process_in(head)));
        ops_index_free(&index);
    }
    warnings_mute(false);
    *clock_count = hosts->clocks.count + listing.nameless.clocks.count;
    corrections_free(&listing.nameless);
    path_list_free(&files);
    free(head);
    return ok || error_no_memory(error);
}

static bool has_events(void *context, const struct ops_stream_facts *facts)
{
    (void)context;
    return !facts->is_only_reduced;
}

bool trace_lacks_events(const char *const *paths, size_t count)
{
    struct path_list files = {0};
    struct ops_index index = {.skip_payload_check = true};
    struct error ignored;
    warnings_mute(true);
    trace_paths_expand(paths, count, &files, &ignored);
    for (size_t i = 0; i < files.count; i++)
        trace_index(files.paths[i], (struct read_options){0}, &index, &ignored);
    bool lacks_events = !ops_list_streams(&index, has_events, NULL);
    warnings_mute(false);
    ops_index_free(&index);
    path_list_free(&files);
    return lacks_events;
}
