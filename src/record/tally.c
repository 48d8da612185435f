#include "record/tally.h"

bool tally_init(struct tally *tally)
{
    *tally = (struct tally){.recent = stats_create(), .is_wanted[TALLY_TABLE] = true};
    return tally->recent != NULL;
}

void tally_free(struct tally *tally)
{
    stats_destroy(tally->recent);
    for (int view = 0; view < TALLY_VIEWS; view++)
        stats_destroy(tally->earlier[view]);
}

void tally_restart(struct tally *tally, enum tally_view view)
{
    enum tally_view other = view == TALLY_TABLE ? TALLY_FILE : TALLY_TABLE;
    struct stats *fresh = stats_create();
    if (!fresh) {
        tally->is_wanted[TALLY_FILE] = false;
        return;
    }
    if (tally->is_wanted[other] && !tally->earlier[other]) {
        tally->earlier[other] = tally->recent;
    } else {
        if (tally->is_wanted[other] && !stats_merge(tally->earlier[other], tally->recent))
            tally->is_wanted[TALLY_FILE] = false;
        stats_destroy(tally->recent);
    }
    tally->recent = fresh;
    stats_destroy(tally->earlier[view]);
    tally->earlier[view] = NULL;
}

struct stats *tally_copy(const struct tally *tally, enum tally_view view)
{
    struct stats *copy = stats_create();
    if (copy && (!tally->earlier[view] || stats_merge(copy, tally->earlier[view])) &&
        stats_merge(copy, tally->recent))
        return copy;
    stats_destroy(copy);
    return NULL;
}

void tally_encode_file_view(const struct tally *tally, struct buffer *out)
{
    if (!tally->earlier[TALLY_FILE]) {
        stats_encode(tally->recent, out);
        return;
    }
    struct stats *sum = tally_copy(tally, TALLY_FILE);
    if (sum)
        stats_encode(sum, out);
    out->failed |= !sum;
    stats_destroy(sum);
}
