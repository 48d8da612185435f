/* A capture's statistics, which serve two readers who start from different moments: the table,
 * since its last reset, and the file's summary, since the file was opened. Each event is still
 * counted once: the two differ only in what came before `recent`. */
#pragma once

#include <stdbool.h>

#include "analysis/stats.h"

enum tally_view { TALLY_TABLE, TALLY_FILE, TALLY_VIEWS };

struct tally {
    struct stats *recent;
    struct stats *earlier[TALLY_VIEWS]; /* NULL if nothing */
    bool is_wanted[TALLY_VIEWS];
};

bool tally_init(struct tally *tally);
void tally_free(struct tally *tally);

/* Forgets all so far, in one view. If memory runs out, the file's view is no longer wanted. */
void tally_restart(struct tally *tally, enum tally_view view);

/* A copy for the caller to destroy. NULL if there is no memory. */
struct stats *tally_copy(const struct tally *tally, enum tally_view view);

void tally_encode_file_view(const struct tally *tally, struct buffer *out);
