/* Whether the program has a malloc() or an operator new of its own. Such a one may call us with its
 * lock held, and then a tool that allocated would wait for ever. The system's never call us. */
#pragma once

#include <stdbool.h>

void host_allocator_find(void);
bool host_allocator_exists(void);

/* Whether this code is in the same library or executable as one of them. */
bool host_allocator_holds(const void *code);
