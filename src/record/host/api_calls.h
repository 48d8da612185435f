/* MXNet's two counters of API calls: how many so far, and how many in progress. */
#pragma once

void api_call_entered(unsigned owners);
void api_call_left(unsigned owners);

/* In a forked child, where none is in progress. */
void api_calls_forget(void);
