/* Who is in a communicator, as ranks of MPI_COMM_WORLD. */
#pragma once

#include "library.h"

struct members {
    uint64_t hash; /* the same on each of them, on both sides of an inter-communicator */
    char *text;    /* as in "0-3,8,16-1024:16", or NULL for the whole job */
    bool is_inter;
    int local_count;
    int peer_count; /* those that a rank in a call can name: the other side's, if it has sides */

    /* Peer i is first + i * stride, unless there is no such rule and so a list. */
    int first;
    int stride;
    int *peers;
};

/* False if one is of another job, or there is no memory. */
bool members_find(struct members *members, MPI_Comm comm);
void members_free(struct members *members);

/* Negative for a wildcard, or anything else that is no peer. */
int members_world_rank(const struct members *members, int peer);
