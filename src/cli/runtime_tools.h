/* The adapters that a runtime loads for itself, when a variable in its environment names them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/file.h"

struct runtime_tool {
    const char *runtime;
    const char *library;
    const char *variable;
    bool takes_list;    /* with colons; otherwise the variable has room for one tool */
    const char *advice; /* for a build that left it out */
};

extern const struct runtime_tool runtime_tools[];
extern const size_t runtime_tool_count;

/* False if this build does not have it. */
bool runtime_tool_path(const struct runtime_tool *tool, char path[PATH_MAX]);

/* Names each after the user's own tools. A variable that is set and empty is left so, which is how
 * to do without one. False if there is no memory. */
bool runtime_tools_export(void);

/* Says what a program needs if it uses gcc's OpenMP runtime, which loads no tool and says nothing.
 */
void runtime_tools_advise(const char *program);
