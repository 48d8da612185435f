/* Puts several hosts' traces on one clock, for all later readings. */
#pragma once

#include "cli/inputs.h"

/* Sets the inputs' corrections, and says what they are. Only several hosts' cost a reading. */
bool inputs_align(struct inputs *inputs, struct error *error);
