/* MPI moves a request on only while its rank is in the library. So a rank that posts one and goes
 * back to work has not arrived, for those who are still there when it begins to wait. */
#pragma once

#include "analysis/ranks/match.h"

/* Whether it is such a request. */
bool collective_needs_attention(const struct rank_set *set, const struct collective *collective);

/* Sets each part's `away_ns`, from its idle time. `set` is the matching's, on one clock. */
void find_absences(const struct matching *matching, struct rank_set *set);
