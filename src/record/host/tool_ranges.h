/* Spans as the tools' ranges. A span may end anywhere, but the ranges that show nesting must end on
 * their own thread, innermost first. So a name has those until a span of it breaks the rule, and
 * loose ones from then on. That one span is mended: the ranges that it leaves behind are ended and
 * begun again as loose ones, and an end from elsewhere waits for its own thread's next call. */
#pragma once

#include <stdbool.h>

#include "opscope/opscope.h"

struct range;

bool tool_ranges_init(void);
void tool_ranges_after_fork(void);

/* NULL if no tool was told. `color` is ARGB, or 0 for the name's own. */
struct range *tool_range_begin(opscope_name name, uint32_t color);

/* The span to give the program, which leads back to the range. `recorded` may be inert. */
opscope_span tool_range_attach(struct range *range, opscope_span recorded);

/* For a span with SPAN_IS_SHOWN that began in this process. */
void tool_range_end(opscope_span span);

/* These two only within a tool_call. Closing leaves what other threads alone may end. */
void tool_ranges_catch_up(void);
void tool_ranges_close(void);
