/* Recording for the library's own use, for owners that were chosen earlier. */
#pragma once

#include "event/event.h"
#include "opscope/opscope.h"

void record_sample(opscope_name name, unsigned owners, struct number value);
