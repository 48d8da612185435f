#include "groups.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_COUNTS = 1 << 16 };

/* Guards this map and each group's. It is never held across a call to MPI. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map groups;
static atomic_size_t count_total;

static int count_neighbours(MPI_Comm comm, int rank)
{
    int topology = MPI_UNDEFINED, count = 0, sources, is_weighted;
    mpi.Topo_test(comm, &topology);
    if (topology == MPI_CART)
        mpi.Cartdim_get(comm, &count);
    else if (topology == MPI_GRAPH)
        mpi.Graph_neighbors_count(comm, rank, &count);
    else if (topology == MPI_DIST_GRAPH)
        mpi.Dist_graph_neighbors_count(comm, &sources, &count, &is_weighted);
    return topology == MPI_CART ? 2 * count : count;
}

static struct group *create(MPI_Comm like, uint64_t origin)
{
    struct group *group = like == mpi.no_comm ? NULL : calloc(1, sizeof *group);
    if (!group || !members_find(&group->members, like)) {
        free(group);
        return NULL;
    }
    group->references = 1;
    group->id = mix(origin, group->members.hash);
    mpi.Comm_rank(like, &group->rank);
    mpi.Comm_rank(mpi.world, &group->world_rank);
    group->neighbour_count = count_neighbours(like, group->rank);
    return group;
}

static void enter(MPI_Comm comm, struct group *group, const char *maker)
{
    snprintf(group->name, sizeof group->name, "%s-%012" PRIx64, maker, group->id >> 16);
    groups_remove(comm); /* in case its last user was freed behind our back */
    pthread_mutex_lock(&lock);
    bool is_added = map_add(&groups, (uintptr_t)comm, (uintptr_t)group);
    pthread_mutex_unlock(&lock);
    if (!is_added)
        group_release(group);
}

void groups_add(MPI_Comm comm, MPI_Comm like, const char *maker, uint64_t origin)
{
    struct group *group = create(like, origin);
    if (group)
        enter(comm, group, maker);
}

void groups_add_counted(MPI_Comm comm, const char *maker, uint64_t origin)
{
    struct group *world = groups_find(mpi.world), *group = world ? create(comm, origin) : NULL;
    /* The top bit keeps the key apart from those of messages. */
    int64_t earlier =
        group ? group_count(world, group->id | UINT64_C(1) << 63, COUNT_TAKE) : NO_SEQUENCE;
    if (earlier == NO_SEQUENCE) {
        group_release(group);
    } else {
        group->id = mix(mix(group->id, world->id), (uint64_t)earlier);
        enter(comm, group, maker);
    }
    group_release(world);
}

void groups_remove(MPI_Comm comm)
{
    pthread_mutex_lock(&lock);
    struct group *group = (struct group *)(uintptr_t)map_take(&groups, (uintptr_t)comm);
    pthread_mutex_unlock(&lock);
    group_release(group);
}

struct group *groups_find(MPI_Comm comm)
{
    pthread_mutex_lock(&lock);
    const uint64_t *found = map_find(&groups, (uintptr_t)comm);
    struct group *group = found ? (struct group *)(uintptr_t)*found : NULL;
    if (group)
        group->references++;
    pthread_mutex_unlock(&lock);
    return group;
}

void group_release(struct group *group)
{
    if (!group || --group->references)
        return;
    count_total -= group->counts.count;
    free(group->counts.slots);
    members_free(&group->members);
    free(group);
}

/* The low bit of a count says that a probe took the last number. */
static int64_t apply(uint64_t *count, enum count_step step)
{
    uint64_t taken = *count >> 1;
    bool was_probed = *count & 1;
    if (step == COUNT_GIVE_BACK)
        *count = (taken - 1) << 1;
    else if (step == COUNT_PROBE_AGAIN)
        *count |= 1;
    else
        *count = (taken + !was_probed) << 1 | (step == COUNT_PROBE);
    return was_probed ? TAKEN_BY_PROBE : (int64_t)taken;
}

int64_t group_count(struct group *group, uint64_t key, enum count_step step)
{
    pthread_mutex_lock(&lock);
    uint64_t *count = map_find(&group->counts, key);
    if (!count && !group->has_lost_count && count_total < MOST_COUNTS &&
        map_add(&group->counts, key, 0)) {
        count = map_find(&group->counts, key);
        count_total++;
    }
    group->has_lost_count |= !count;
    int64_t number = count ? apply(count, step) : NO_SEQUENCE;
    pthread_mutex_unlock(&lock);
    return number;
}
