/* MXNet's files. It makes up a process for each device and each category, and numbers threads with
 * 64-bit hashes, which viewers cannot hold. All of that is really one process. */
#pragma once

#include "format/chrome/chrome_trace.h"

/* Set `trace`, and zero the rest. */
struct mxnet_threads {
    struct chrome_trace *trace;
    uint32_t *moved; /* by the file's thread: the real one, plus 1 */
};

/* Makes the real process and its threads. */
void mxnet_threads_init(struct mxnet_threads *threads);
void mxnet_threads_free(struct mxnet_threads *threads);

/* Whether this is the copy of an operator that MXNet writes besides the one on its device. */
bool mxnet_is_second_copy(const struct chrome_trace *trace, const struct chrome_item *item);

/* Moves an item to its real thread, and gives an operator its device. */
void mxnet_move(const struct mxnet_threads *threads, struct chrome_item *item);
