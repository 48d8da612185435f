/* Which of a diff's rows changed, what that cost, and whether it fails the limit. */
#pragma once

#include "analysis/diff.h"

/* The rows must have their figures, and be new, gone or the same. False if there is no memory. */
bool diff_judge(struct diff *diff);
