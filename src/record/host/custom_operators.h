/* Which custom operator a thread is in, and the names that this gives the operators within it. */
#pragma once

#include "record/host/producer.h"

/* The span has begun on the calling thread, or is ending on any. */
void custom_operator_began(struct producer *self, opscope_name name, opscope_span span);
void custom_operator_ended(struct producer *self, opscope_span span);

/* What to record in place of `name`, on a thread that may be in one. */
opscope_name custom_operator_rename(struct producer *self, opscope_name name);
