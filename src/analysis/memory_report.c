/* Turns the tallies into each device's lists of holders. */
#include <stdlib.h>

#include "analysis/memory_state.h"
#include "base/array.h"

static bool list(const struct device_state *device, enum memory_grouping grouping,
                 const struct tally *tally, struct memory_holder holder)
{
    for (enum memory_moment moment = 0; moment < MEMORY_MOMENTS; moment++) {
        struct memory_holders *holders = &device->result->holders[moment][grouping];
        struct amount amount = tally_at(tally, device, moment);
        if (!amount.bytes)
            continue;
        if (!ARRAY_RESERVE(holders->items, holders->capacity, holders->count + 1))
            return false;
        holder.bytes = amount.bytes;
        holder.blocks = amount.blocks;
        holders->items[holders->count++] = holder;
    }
    return true;
}

const char *memory_pass_of(const struct memory *memory, uint32_t layer)
{
    if (layer == NO_NAME)
        return NULL;
    return strcmp(memory->names.names[layer].category, CATEGORY_LAYER_BACKWARD) == 0 ? "backward"
                                                                                     : "forward";
}

static struct memory_holder holder_for(const struct memory *memory, struct holder_key key)
{
    if (key.name == NO_NAME)
        return (struct memory_holder){
            .name = key.grouping == BY_SCOPE ? MEMORY_NO_SCOPE : MEMORY_NOBODY, .category = ""};
    const struct name *name = &memory->names.names[key.name];
    return (struct memory_holder){
        .name = name->name,
        .category = name->category,
        .pass = key.grouping == BY_LAYER ? memory_pass_of(memory, key.name) : NULL,
        .is_named = true};
}

static int compare_holders(const void *left, const void *right)
{
    const struct memory_holder *a = left, *b = right;
    int order = COMPARE(b->bytes, a->bytes);
    order = order ? order : COMPARE(b->is_named, a->is_named);
    order = order ? order : COMPARE(a->pid, b->pid);
    order = order ? order : strcmp(a->name, b->name);
    return order ? order : strcmp(a->category, b->category);
}

static void sort_lists(struct memory_device *device)
{
    for (size_t moment = 0; moment < MEMORY_MOMENTS; moment++) {
        for (size_t grouping = 0; grouping < MEMORY_GROUPINGS; grouping++) {
            struct memory_holders *holders = &device->holders[moment][grouping];
            if (holders->count)
                qsort(holders->items, holders->count, sizeof *holders->items, compare_holders);
        }
    }
}

bool memory_list_holders(struct memory *memory)
{
    bool ok = true;
    for (size_t i = 0; i < memory->holder_count; i++) {
        const struct holder_tally *holder = &memory->holders[i];
        ok &= list(&memory->devices[holder->key.device], holder->key.grouping, &holder->tally,
                   holder_for(memory, holder->key));
    }
    for (size_t i = 0; i < memory->account_count; i++) {
        const struct account *account = &memory->accounts[i];
        const struct process_state *process = &memory->processes[account->process];
        ok &= list(&memory->devices[account->device], BY_PROCESS, &account->total,
                   (struct memory_holder){.name = memory->names.names[process->name].name,
                                          .category = "",
                                          .pid = process->pid,
                                          .is_named = true});
    }
    for (size_t i = 0; i < memory->device_count; i++) {
        const struct device_state *device = &memory->devices[i];
        for (enum memory_grouping grouping = 0; grouping < BY_PROCESS; grouping++)
            ok &= list(device, grouping, &device->unexplained,
                       (struct memory_holder){.name = MEMORY_EARLIER, .category = ""});
        sort_lists(device->result);
    }
    return ok;
}
