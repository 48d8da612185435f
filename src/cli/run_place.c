#include "cli/run_place.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "format/parts.h"
#include "format/trace_family.h"
#include "format/trace_file.h"
#include "format/trace_read.h"
#include "record/file_pattern.h"
#include "record/launcher.h"

/* Options are spelled with either of '-' and '_'. Returns what follows the name, or NULL. */
static const char *after_option(const char *word, const char *name)
{
    for (; *name; word++, name++)
        if (*word != *name && (*word != '_' || *name != '-'))
            return NULL;
    return !*word || *word == '=' ? word : NULL;
}

/* By torchrun's name for it, then Accelerate's, then torchrun's variable. */
static const char *launcher_option(char *const *command, const char *torchrun,
                                   const char *accelerate, const char *variable)
{
    for (; *command; command++) {
        const char *rest = after_option(*command, torchrun);
        if (rest || (rest = after_option(*command, accelerate)))
            return *rest ? rest + 1 : command[1];
    }
    return getenv(variable);
}

void run_place_find(struct run_place *place, char *const *command)
{
    *place = (struct run_place){.rank = launcher_rank(), .node = -1, .job_start_ns = wall_ns()};
    const char *nodes = launcher_option(command, "--nnodes", "--num-machines", "PET_NNODES");
    const char *node = launcher_option(command, "--node-rank", "--machine-rank", "PET_NODE_RANK");
    const char *most = nodes && strchr(nodes, ':') ? strchr(nodes, ':') + 1 : nodes;
    uint64_t number;
    if (most && parse_count(most, &number) && number > 1) {
        place->role = RUN_AS_NODE;
        if (node && parse_count(node, &number) && number <= INT32_MAX)
            place->node = (int64_t)number;
        else if (rank_has_company(place->rank)) /* srun has started one torchrun a node */
            place->node = place->rank.number;
    } else if (rank_has_company(place->rank)) {
        place->role = RUN_AS_RANK;
        place->is_first_on_host = launcher_is_first_on_host();
        if (launcher_restarts_ranks())
            place->job_start_ns = launcher_start_ns();
    }
}

/* A node may come back into an elastic job, which is then as old as its oldest living node. */
static int64_t oldest_living_start_ns(const struct path_list *members, int64_t start_ns)
{
    for (size_t i = 0; i < members->count; i++) {
        char marker[PATH_MAX];
        struct stat status;
        if (parts_file_path(marker, members->paths[i], PARTS_RUN) && stat(marker, &status) == 0 &&
            file_is_locked(members->paths[i]))
            start_ns = MIN(start_ns, file_modified_ns(&status));
    }
    return start_ns;
}

static bool rank_path(char path[PATH_MAX], const char *family, uint32_t rank)
{
    char tag[32];
    snprintf(tag, sizeof tag, FAMILY_RANK "%" PRIu32, rank);
    return path_with_tag(path, family, tag);
}

static bool node_path(char path[PATH_MAX], const char *family, int64_t node)
{
    char tag[128];
    struct utsname system = {0};
    uname(&system);
    if (node >= 0)
        snprintf(tag, sizeof tag, FAMILY_NODE "%" PRId64, node);
    else
        snprintf(tag, sizeof tag, FAMILY_NODE "-%s", system.nodename);
    for (char *at = tag; (at = strpbrk(at, "./"));)
        *at = '_';
    return path_with_tag(path, family, tag);
}

/* Such a file is its rank's to move, as the file system may have no locks to keep two from it. */
static bool is_of_a_present_rank(const struct run_place *place, const char *member)
{
    char first[PATH_MAX], expected[PATH_MAX];
    size_t at = 0;
    if (place->role != RUN_AS_RANK || !rank_path(first, place->family, 0))
        return false;
    while (first[at] && first[at] == member[at])
        at++;
    unsigned long rank = first[at] ? strtoul(member + at, NULL, 10) : 0;
    return rank < place->rank.world_size && rank_path(expected, place->family, (uint32_t)rank) &&
           strcmp(member, expected) == 0;
}

/* A host's own disk is out of the first rank's reach, and may hold the files of ranks that are now
 * elsewhere. It has locks, and its times are by the launcher's clock, so those can be moved too. */
static void clear_family(struct run_place *place)
{
    char folder[PATH_MAX];
    path_folder(folder, place->family);
    bool is_node = place->role == RUN_AS_NODE;
    bool is_first = is_node ? place->node <= 0 : place->rank.number == 0;
    bool has_own_disk = (is_node || place->is_first_on_host) && folder_is_local(folder);
    if (!is_node && !is_first && !has_own_disk)
        return;
    struct path_list members = {0};
    trace_family_list(place->family, &members);
    if (is_node)
        place->job_start_ns = oldest_living_start_ns(&members, place->job_start_ns);
    int64_t launch_ns = has_own_disk && !is_node ? launcher_start_ns() : place->job_start_ns;
    if (is_first || has_own_disk)
        trace_set_aside(place->family, INT64_MAX);
    for (size_t i = 0; i < members.count; i++) {
        if (is_first && !is_of_a_present_rank(place, members.paths[i]))
            trace_set_aside(members.paths[i], place->job_start_ns);
        else if (has_own_disk)
            trace_set_aside(members.paths[i], launch_ns);
    }
    path_list_free(&members);
}

bool run_place_take_name(struct run_place *place, const char *pattern, char path[PATH_MAX])
{
    if (place->role == RUN_ALONE || pattern_has(pattern, place->role == RUN_AS_RANK ? 'r' : 'h'))
        return true;
    memcpy(place->family, path, PATH_MAX);
    clear_family(place);
    bool ok = place->role == RUN_AS_RANK ? rank_path(path, place->family, place->rank.number)
                                         : node_path(path, place->family, place->node);
    if (pattern_has(pattern, 'p') || pattern_has(pattern, 'h') || pattern_has(pattern, 't'))
        place->family[0] = '\0'; /* the others' names may differ in that too */
    return ok;
}

/* The mover holds the file's lock, so a claim would take it to be in use, and go beside it. */
void run_place_vacate(const struct run_place *place, const char *path)
{
    enum { PAUSE_US = 5000, MOST_PAUSES = 1000 };
    if (place->role == RUN_ALONE)
        return;
    trace_set_aside(path, place->job_start_ns);
    struct stat status;
    for (int pauses = 0; pauses < MOST_PAUSES && stat(path, &status) == 0 && status.st_size &&
                         file_modified_ns(&status) < place->job_start_ns && !parts_exist(path) &&
                         file_is_locked(path);
         pauses++)
        usleep(PAUSE_US);
}

struct census_taker {
    struct sink sink;
    struct rank_census census;
};

static void count_stream(struct sink *sink, const struct stream *stream)
{
    struct rank_census *census = &CONTAINER_OF(sink, struct census_taker, sink)->census;
    struct rank rank = stream->process.rank;
    census->has_rank_0 |= rank.is_known && rank.number == 0;
    census->has_other_ranks |= rank.is_known && rank.number > 0;
}

struct rank_census run_place_count_ranks(const char *path)
{
    struct error ignored;
    struct census_taker taker = {.sink = {.write = sink_ignore_events,
                                          .end = count_stream,
                                          .summary = sink_ignore_summary,
                                          .ignores_args = true}};
    trace_read(&path, 1, (struct read_options){.is_fresh = true, .is_quiet = true}, &taker.sink,
               &ignored);
    return taker.census;
}

bool run_place_is_speaker(const struct run_place *place, struct rank_census census)
{
    if (place->role == RUN_AS_RANK)
        return place->rank.number == 0;
    if (place->role == RUN_AS_NODE && !census.has_rank_0)
        return !census.has_other_ranks && place->node <= 0;
    return true;
}
