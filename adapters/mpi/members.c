#include "members.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "map.h"

enum { LONGEST_ARGUMENT = 2048, LONGEST_RANGE = 36 };

static bool translate(MPI_Group group, int count, int *ranks)
{
    MPI_Group world;
    int *own = malloc((size_t)count * sizeof *own);
    bool ok = own && mpi.Comm_group(mpi.world, &world) == MPI_SUCCESS;
    if (ok) {
        for (int i = 0; i < count; i++)
            own[i] = i;
        ok = mpi.Group_translate_ranks(group, count, own, world, ranks) == MPI_SUCCESS;
        mpi.Group_free(&world);
    }
    for (int i = 0; ok && i < count; i++)
        ok = ranks[i] != MPI_UNDEFINED;
    free(own);
    return ok;
}

/* Appends one side of it to `ranks`. */
static bool add_side(struct members *members, __typeof__(PMPI_Comm_group) *get_side, MPI_Comm comm,
                     int **ranks, int *count)
{
    MPI_Group side;
    int size = 0;
    if (get_side(comm, &side) != MPI_SUCCESS)
        return false;
    mpi.Group_size(side, &size);
    int *all = size > 0 ? realloc(*ranks, (size_t)(*count + size) * sizeof *all) : NULL;
    *ranks = all ? all : *ranks;
    bool ok = all && translate(side, size, all + *count);
    mpi.Group_free(&side);
    if (!ok)
        return false;
    uint64_t hash = 0;
    for (int i = 0; i < size; i++)
        hash = mix(hash, (uint64_t)all[(*count)++]);
    members->hash += hash;
    return true;
}

/* How many from the start are evenly spaced. */
static int run_length(const int *ranks, int count)
{
    int length = 1;
    while (length < count && ranks[length] - ranks[length - 1] == ranks[1] - ranks[0])
        length++;
    return length;
}

static bool keep_peers(struct members *members, const int *peers, int count)
{
    members->peer_count = count;
    members->first = peers[0];
    members->stride = count > 1 ? peers[1] - peers[0] : 0;
    if (run_length(peers, count) == count)
        return true;
    if ((members->peers = malloc((size_t)count * sizeof *peers)))
        memcpy(members->peers, peers, (size_t)count * sizeof *peers);
    return members->peers != NULL;
}

static int compare_ranks(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

/* What an argument cannot hold is left out, in whole ranges. */
static char *spell(int *ranks, int count)
{
    char text[LONGEST_ARGUMENT] = "", *end = text;
    qsort(ranks, (size_t)count, sizeof *ranks, compare_ranks);
    for (int at = 0, length; at < count && end + LONGEST_RANGE < text + sizeof text; at += length) {
        length = run_length(ranks + at, count - at);
        int stride = length > 1 ? ranks[at + 1] - ranks[at] : 1;
        length = length == 2 && stride > 1 ? 1 : length;
        end += sprintf(end, "%s%d", at ? "," : "", ranks[at]);
        if (length > 1)
            end += sprintf(end, "-%d", ranks[at + length - 1]);
        if (length > 1 && stride > 1)
            end += sprintf(end, ":%d", stride);
    }
    return strdup(text);
}

bool members_find(struct members *members, MPI_Comm comm)
{
    int *ranks = NULL, count = 0, is_inter = 0, world_size = 0;
    mpi.Comm_test_inter(comm, &is_inter);
    mpi.Comm_size(mpi.world, &world_size);
    *members = (struct members){.is_inter = is_inter};
    bool ok = add_side(members, mpi.Comm_group, comm, &ranks, &count);
    members->local_count = count;
    int peers_at = is_inter ? count : 0;
    ok = ok && (!is_inter || add_side(members, mpi.Comm_remote_group, comm, &ranks, &count)) &&
         keep_peers(members, ranks + peers_at, count - peers_at) &&
         (count == world_size || (members->text = spell(ranks, count)));
    free(ranks);
    if (!ok)
        members_free(members);
    return ok;
}

void members_free(struct members *members)
{
    free(members->text);
    free(members->peers);
    *members = (struct members){0};
}

int members_world_rank(const struct members *members, int peer)
{
    if (peer < 0 || peer >= members->peer_count)
        return -1;
    return members->peers ? members->peers[peer] : members->first + peer * members->stride;
}
