#include "render/memory_render.h"

const char *memory_grouping_name(enum memory_grouping grouping)
{
    static const char *const names[MEMORY_GROUPINGS] = {[BY_SCOPE] = "scope",
                                                        [BY_LAYER] = "layer",
                                                        [BY_OPERATOR] = "operator",
                                                        [BY_PROCESS] = "process"};
    return names[grouping];
}
