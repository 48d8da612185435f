/* What was done to the hosts' clocks, and what is left uncertain. */
#pragma once

#include "analysis/ranks/clocks.h"
#include "base/buffer.h"
#include "render/grid.h"

/* A few sentences, safe for a terminal. There must be two hosts or more. */
void clocks_put_summary(struct buffer *out, const struct clocks *clocks);

/* A line for each host that was moved, up to `top` unless that is 0. False if none was. */
bool clocks_make_grid(struct grid *grid, const struct clocks *clocks, size_t top);
