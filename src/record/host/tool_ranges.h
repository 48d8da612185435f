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

/* The rest only within a tool_call. */
void tool_ranges_catch_up(void);

/* The steps of an exit. After the first no range begins, and each thread ends those that it alone
 * may, at its next call. The last ends all others. */
void tool_ranges_start_closing(void);
void tool_ranges_await_threads(int64_t deadline_ns);
void tool_ranges_close(void);
