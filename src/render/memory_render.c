#include "render/memory_render.h"

memory_renderer *memory_renderer_for(const char *format)
{
    if (strcmp(format, "table") == 0)
        return render_memory_table;
    if (strcmp(format, "json") == 0)
        return render_memory_json;
    return strcmp(format, "csv") == 0 ? render_memory_csv : NULL;
}

const char *memory_grouping_name(enum memory_grouping grouping)
{
    static const char *const names[MEMORY_GROUPINGS] = {[BY_SCOPE] = "scope",
                                                        [BY_LAYER] = "layer",
                                                        [BY_OPERATOR] = "operator",
                                                        [BY_PROCESS] = "process"};
    return names[grouping];
}
