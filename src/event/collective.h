/* How communication between ranks is written: as spans with these arguments. docs/collectives.md
 * specifies them.
 *
 * Such a span lasts from when its rank entered the operation until the rank knew it to be complete,
 * and has its arguments from the start, so that one which hangs still says what it is. With a job's
 * id it is asynchronous, and a wait may name it. Without, it blocks its thread and is itself a
 * wait.
 */
#pragma once

#define CATEGORY_COLLECTIVE "collective"

enum collective_key {
    COLLECTIVE_KEY_KIND,  /* one of collective_kinds: a span that has it is a collective */
    COLLECTIVE_KEY_GROUP, /* the same on each member, and not that of another group, job or restart
                           */
    COLLECTIVE_KEY_RANKS, /* the members, as in "0-3,8,16-1024:16". Without it, the whole job */

    /* The same on each member, and rising with each of the group's collectives, recorded or not.
     * Messages are counted apart, for each sender, receiver and tag. */
    COLLECTIVE_KEY_SEQUENCE,
    COLLECTIVE_KEY_BYTES,  /* that this rank gives; if it gives none, that it gets */
    COLLECTIVE_KEY_PEER,   /* the root, or a message's other end. Like all ranks, it is the job's */
    COLLECTIVE_KEY_TAG,    /* of a message */
    COLLECTIVE_KEY_FAILED, /* true, given at its end, if that was an error or a timeout */
    COLLECTIVE_KEYS
};

static const char *const collective_keys[COLLECTIVE_KEYS] = {
    "collective", "group", "group_ranks", "sequence", "bytes", "peer", "tag", "failed"};

enum collective_kind {
    /* No member can leave these before every member has entered, if it exchanges any bytes. */
    COLLECTIVE_BARRIER,
    COLLECTIVE_ALL_REDUCE,
    COLLECTIVE_ALL_GATHER,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_ALL_TO_ALL,

    COLLECTIVE_BROADCAST, /* the others need the root */
    COLLECTIVE_SCATTER,
    COLLECTIVE_REDUCE, /* the root needs the others */
    COLLECTIVE_GATHER,

    COLLECTIVE_SEND,
    COLLECTIVE_RECEIVE, /* it needs the send. One from any source learns its peer at the end */
    COLLECTIVE_OTHER,   /* who needs whom is not known: scans, and exchanges of uneven sizes */
    COLLECTIVE_KINDS
};

static const char *const collective_kinds[COLLECTIVE_KINDS] = {
    "barrier", "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast",
    "scatter", "reduce",     "gather",     "send",           "receive",    "other"};
