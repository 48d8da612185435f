/* How another profiler shows that it is attached, and which library passes our events on to it. */
#pragma once

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

enum tool { TOOL_VTUNE, TOOL_NSIGHT, TOOLS };

struct tool_hook {
    const char *tool;
    const char *variable;
    const char *bridge;
};

static inline struct tool_hook tool_hook_of(enum tool tool)
{
    return tool == TOOL_VTUNE
               ? (struct tool_hook){"VTune", "INTEL_LIBITTNOTIFY64", "libopscope_to_itt.so"}
               : (struct tool_hook){"Nsight", "NVTX_INJECTION64_PATH", "libopscope_to_nvtx.so"};
}

/* Our own collectors are no tools: what went out to them would come straight back in. */
static inline bool tool_is_attached(enum tool tool)
{
    const char *library = secure_getenv(tool_hook_of(tool).variable);
    char target[PATH_MAX];
    if (!library || !library[0])
        return false;
    if (strchr(library, '/')) {
        if (access(library, R_OK) != 0 || !realpath(library, target))
            return false;
        library = target;
    }
    return !text_has_suffix(library, "libopscope_from_itt.so") &&
           !text_has_suffix(library, "libopscope_from_nvtx.so");
}
