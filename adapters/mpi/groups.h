/* The communicators that the program has, with their names and their counts.
 *
 * A name is a hash of how the communicator came to be: its parent, which of the parent's
 * collectives made it, and its members. Each member knows those by itself. */
#pragma once

#include "map.h"
#include "members.h"

enum { NO_SEQUENCE = -1, TAKEN_BY_PROBE = -2 };

struct group {
    atomic_int references;
    uint64_t id;
    char name[24];
    struct members members;
    int rank;
    int world_rank;
    int neighbour_count; /* that it sends to, in its topology */
    _Atomic int64_t collective_count;
    struct map counts;
    bool has_lost_count; /* so a key that is not there may not be new */
};

/* Takes note of a new communicator. It has the members of `like`, which is itself unless it cannot
 * be used yet. `origin` tells it from all others that have those. */
void groups_add(MPI_Comm comm, MPI_Comm like, const char *maker, uint64_t origin);

/* The same, for an origin that may recur: the communicators that share it are counted. */
void groups_add_counted(MPI_Comm comm, const char *maker, uint64_t origin);

/* Call it before MPI can use the handle again. */
void groups_remove(MPI_Comm comm);

/* NULL if it is not known, or is no communicator. Release the result. */
struct group *groups_find(MPI_Comm comm);
void group_release(struct group *group);

enum count_step {
    COUNT_TAKE,       /* the next number, unless a probe has taken this call's */
    COUNT_PROBE,      /* the same, but the call that follows it gets TAKEN_BY_PROBE */
    COUNT_GIVE_BACK,  /* undoes either, if it got a number */
    COUNT_PROBE_AGAIN /* undoes a COUNT_TAKE that got TAKEN_BY_PROBE */
};

/* Steps the count of `key`, which is not 0, and returns the number taken. Only so many are kept in
 * a process: NO_SEQUENCE for the rest. */
int64_t group_count(struct group *group, uint64_t key, enum count_step step);
