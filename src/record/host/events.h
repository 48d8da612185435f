/* Recording for the library's own use, for owners that were chosen earlier. */
#pragma once

#include "event/event.h"
#include "opscope/opscope.h"

opscope_span record_begin(opscope_name name, unsigned owners);
void record_string_arg(opscope_span span, opscope_name key, struct text text);
void record_flow(unsigned owners, opscope_name name, uint64_t id, enum flow_phase phase);
void record_sample(opscope_name name, unsigned owners, struct number value);

/* For whoever wants the name now. The tools get the sample at tool_counters_send(). */
opscope_span begin_in_color(opscope_name name, uint32_t color);
void note_sample(opscope_name name, struct number value);
