#include "cli/alignment.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "analysis/ranks/gather.h"
#include "cli/verb.h"
#include "format/trace_hosts.h"
#include "render/clocks_render.h"

/* Looking into it would take a copy of all of it, which one host's trace must not pay for. */
static bool is_lone_pipe(const struct inputs *inputs)
{
    struct stat status;
    return inputs->count == 1 && stat(trace_input_path(inputs->paths[0]), &status) == 0 &&
           !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

static bool fit(struct inputs *inputs, struct clocks *clocks, struct error *error)
{
    struct rank_set set;
    struct matching matching = {0};
    rank_set_init(&set);
    struct gatherer *gatherer = gatherer_create(&set, GATHER_COLLECTIVES);
    bool ok = (gatherer || error_no_memory(error)) &&
              inputs_preview(inputs, gatherer_sink(gatherer), error) &&
              gatherer_finish(gatherer, error) &&
              ((matching_make(&matching, &set) && clocks_fit(clocks, &matching, false)) ||
               error_no_memory(error));
    matching_free(&matching);
    gatherer_destroy(gatherer);
    rank_set_free(&set);
    return ok;
}

static bool adopt(struct inputs *inputs, struct clocks *clocks, struct error *error)
{
    bool has_moves = false;
    for (size_t i = 0; i < clocks->count; i++)
        has_moves |= correction_moves(&clocks->corrections.items[i]);
    struct buffer words = {0};
    clocks_put_summary(&words, clocks);
    say("%zu clocks. %s%s", clocks->count, buffer_text(&words),
        has_moves ? " To keep their own times: --no-align" : "");
    buffer_free(&words);
    if (!has_moves)
        return true;
    if (!(inputs->corrections = malloc(sizeof *inputs->corrections)))
        return error_no_memory(error);
    *inputs->corrections = clocks->corrections;
    corrections_init(&clocks->corrections);
    return true;
}

bool inputs_align(struct inputs *inputs, struct error *error)
{
    if (is_lone_pipe(inputs))
        return true;
    struct clocks clocks;
    size_t count = 0;
    clocks_init(&clocks);
    bool ok = inputs_copy_pipes(inputs, error) &&
              trace_list_hosts(inputs->paths, inputs->count, &clocks.corrections, &count, error);
    /* A reduction's times cannot be moved, and a host must move as a whole. */
    if (ok && count > 1 && !trace_lacks_events(inputs->paths, inputs->count))
        ok = fit(inputs, &clocks, error) && (clocks.count < 2 || adopt(inputs, &clocks, error));
    clocks_free(&clocks);
    return ok;
}
