/* For preloaded hooks: finds libraries in a process that may hold several copies of a runtime, some
 * of them private. */
#pragma once

/* The copy that the code at `caller` would have reached for `symbol` without our hooks. A handle
 * for dlclose(), or NULL. */
void *open_real_library(const char *symbol, const void *caller);

/* Loads the library of that name from our own folder. On NULL, dlerror() may say why. */
void *open_sibling_library(const char *name);
