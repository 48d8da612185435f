#include "analysis/memory_context.h"

#include "analysis/name_roles.h"

#define BACKWARD_NODE_PREFIX "autograd::engine::evaluate_function: "

struct named_span {
    uint64_t id;
    uint32_t name;
    enum span_role role;
};

struct open_entry {
    struct stacked_span span;
    struct named_span self;
    struct named_span owner; /* for an operator: the one that answers for it, or itself */
};

enum span_role span_role_of(const char *category, const char **name)
{
    size_t prefix_size = strlen(BACKWARD_NODE_PREFIX);
    if (strncmp(*name, BACKWARD_NODE_PREFIX, prefix_size) == 0) {
        *name += prefix_size;
        return SPAN_IS_BACKWARD_NODE;
    }
    if (strcmp(category, CATEGORY_PROFILER) == 0)
        return SPAN_IS_IGNORED;
    if (strcmp(category, CATEGORY_CUSTOM_OPERATOR) == 0)
        return SPAN_IS_CUSTOM_OPERATOR;
    switch (name_role(&(struct name){.category = category, .name = *name})) {
    case ROLE_OPERATOR:
        return SPAN_IS_OPERATOR;
    case ROLE_LAYER:
        *name = layer_path_of(*name);
        return SPAN_IS_LAYER;
    case ROLE_LAYER_BACKWARD:
        return SPAN_IS_BACKWARD_LAYER;
    case ROLE_FRAME:
    case ROLE_OPTIMIZER_STEP:
        return SPAN_IS_FRAME;
    default:
        return SPAN_IS_OTHER;
    }
}

void context_tracker_init(struct context_tracker *tracker)
{
    struct span_stacks empty = {.entry_size = sizeof(struct open_entry)};
    *tracker = (struct context_tracker){empty, empty, empty};
}

void context_tracker_free(struct context_tracker *tracker)
{
    span_stacks_free(&tracker->layers);
    span_stacks_free(&tracker->operators);
    span_stacks_free(&tracker->others);
}

static struct span_stacks *stacks_for(struct context_tracker *tracker, enum span_role role)
{
    if (role == SPAN_IS_LAYER || role == SPAN_IS_BACKWARD_LAYER)
        return &tracker->layers;
    return role == SPAN_IS_OTHER || role == SPAN_IS_FRAME ? &tracker->others : &tracker->operators;
}

static const struct named_span *current_owner(const struct context_tracker *tracker,
                                              const struct track *track)
{
    const struct open_entry *top = span_stacks_top(&tracker->operators, track);
    if (!top)
        return NULL;
    bool is_open = span_stacks_find(&tracker->operators, track,
                                    &(struct event){EVENT_ABANDON, .span.id = top->owner.id});
    return is_open ? &top->owner : &top->self;
}

/* The outermost operator answers for those within it, as it is the one that the user called.
 * But the user's code also runs inside operators: layers, custom operators and backward passes. */
static struct named_span owner_for(const struct context_tracker *tracker, const struct track *track,
                                   struct named_span span)
{
    const struct named_span *outer = current_owner(tracker, track);
    const struct open_entry *layer = span_stacks_top(&tracker->layers, track);
    bool starts_afresh =
        !outer || span.role == SPAN_IS_BACKWARD_NODE ||
        (span.role == SPAN_IS_CUSTOM_OPERATOR && outer->role != SPAN_IS_CUSTOM_OPERATOR) ||
        (layer && layer->self.role == SPAN_IS_LAYER && layer->self.id > outer->id);
    return starts_afresh ? span : *outer;
}

bool context_tracker_begin(struct context_tracker *tracker, const struct track *track,
                           const struct event *begin, enum span_role role, uint32_t name)
{
    if (role == SPAN_IS_IGNORED)
        return true;
    struct span_stacks *stacks = stacks_for(tracker, role);
    struct named_span self = {begin->span.id, name, role};
    struct named_span owner =
        stacks == &tracker->operators ? owner_for(tracker, track, self) : self;
    struct open_entry *entry = span_stacks_push(stacks, track, begin);
    if (entry) {
        entry->self = self;
        entry->owner = owner;
    }
    return entry != NULL;
}

void context_tracker_end(struct context_tracker *tracker, const struct track *track,
                         const struct event *end, enum span_role role)
{
    struct span_stacks *stacks = stacks_for(tracker, role);
    void *entry = span_stacks_find(stacks, track, end);
    if (entry)
        span_stacks_remove(stacks, track, entry);
}

struct memory_context context_tracker_now(const struct context_tracker *tracker,
                                          const struct track *track)
{
    const struct open_entry *layer = span_stacks_top(&tracker->layers, track);
    const struct open_entry *other = span_stacks_top(&tracker->others, track);
    const struct named_span *owner = current_owner(tracker, track);
    return (struct memory_context){layer ? layer->self.name : NO_NAME,
                                   owner ? owner->name : NO_NAME,
                                   other ? other->self.name : NO_NAME};
}
