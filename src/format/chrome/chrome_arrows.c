#include "format/chrome/chrome_arrows.h"

#include "base/sorter.h"
#include "format/chrome/chrome_events.h"

enum { KEY_WORDS = 4, SORT_BUDGET_BYTES = 8 * MIB };

struct placed_point {
    uint64_t name;
    uint64_t id;
    int64_t time_ns;
    uint64_t phase;
    int64_t safe_ns; /* when its own span is the last that began */
    int32_t pid;
    int32_t tid;
};

void chrome_arrows_add(struct chrome_arrows *arrows, const struct name_table *names,
                       const struct flow_point *point, int64_t pid, int64_t tid, int64_t start_ns)
{
    if (!arrows->points && !arrows->out_of_memory) {
        name_table_init(&arrows->names);
        arrows->points = sorter_create(sizeof(struct placed_point), KEY_WORDS, SORT_BUDGET_BYTES);
    }
    const struct name *name = &names->names[point->name];
    struct name_key key = {text_of(name->category), text_of(name->name), text_of(""), false};
    uint32_t own_name = arrows->points ? name_table_intern(&arrows->names, key) : NO_NAME;
    if (own_name == NO_NAME)
        arrows->out_of_memory = true;
    else
        sorter_add(arrows->points,
                   &(struct placed_point){own_name, point->id, point->time_ns, point->phase,
                                          point->follows_child ? start_ns : point->time_ns,
                                          (int32_t)pid, (int32_t)tid});
}

/* Skips the ends of arrows that never started. */
static const struct placed_point *next_point(struct chrome_arrows *arrows)
{
    const struct placed_point *point;
    while (arrows->points && (point = sorter_next(arrows->points))) {
        if (point->name != arrows->name || point->id != arrows->id) {
            arrows->name = point->name;
            arrows->id = point->id;
            arrows->arrows_with_id = 0;
            arrows->is_open = false;
        }
        if (arrows->is_open || point->phase != FLOW_END)
            return point;
    }
    return NULL;
}

bool chrome_arrows_put_next(struct chrome_arrows *arrows, struct buffer *out, int64_t origin_ns)
{
    const struct placed_point *point = next_point(arrows);
    if (!point)
        return false;
    enum flow_phase phase = arrows->is_open ? (enum flow_phase)point->phase : FLOW_START;
    arrows->arrows_with_id += phase == FLOW_START;
    arrows->is_open = phase != FLOW_END;
    bool can_move = phase == FLOW_START || point->safe_ns >= arrows->time_ns;
    arrows->time_ns = can_move ? point->safe_ns : point->time_ns;
    /* Perfetto takes an id only once. */
    uint64_t id =
        arrows->arrows_with_id > 1 ? hash_mix(arrows->arrows_with_id << 32, point->id) : point->id;
    struct chrome_place place = chrome_place(point->pid, point->tid, origin_ns);
    if (!can_move && point->safe_ns < point->time_ns)
        chrome_put_wake(out, &place, &arrows->names.names[point->name], point->time_ns);
    chrome_put_flow(out, &place, &arrows->names.names[point->name],
                    &(struct event){EVENT_FLOW, .time_ns = arrows->time_ns, .flow = {id, phase}});
    return true;
}

bool chrome_arrows_check(const struct chrome_arrows *arrows, struct error *error)
{
    return (!arrows->out_of_memory || error_no_memory(error)) &&
           (!arrows->points || sorter_check(arrows->points, error));
}

void chrome_arrows_free(struct chrome_arrows *arrows)
{
    sorter_destroy(arrows->points);
    name_table_free(&arrows->names);
}
