/* The program and its libraries, as they are loaded. Nothing here takes the lock of dlopen(), as
 * dladdr() does: a library's constructor holds that, and may be waiting for this thread. */
#pragma once

#include <link.h>
#include <stdbool.h>

struct object {
    const char *path; /* "" for the program */
    uintptr_t bias;   /* what was added to the addresses in its file */
    const ElfW(Phdr) * segments;
    size_t segment_count;
};

/* The result lasts while that code stays loaded. */
bool object_at(const void *code, struct object *object);

/* PyTorch, MXNet or ggml. Once true, it stays so. */
bool operator_runtime_is_loaded(void);
