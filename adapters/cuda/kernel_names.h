/* Kernels' names, demangled by the C++ library that the process has, if it has one. */
#pragma once

#include <opscope/opscope.h>

/* It takes the loader's lock, so it is not for callbacks. */
void kernel_names_init(void);

/* `symbol` may be NULL. */
opscope_name kernel_name(const char *symbol);
