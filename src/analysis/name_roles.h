/* What each name means to the analyses, worked out once for each name of a stream. */
#pragma once

#include "event/name_table.h"

enum name_role {
    ROLE_NOT_YET_KNOWN,
    ROLE_NONE,
    ROLE_OPERATOR,
    ROLE_LAYER,
    ROLE_LAYER_BACKWARD,
    ROLE_FRAME,
    ROLE_OPTIMIZER_STEP, /* or another span that stands for a step where there is no Frame */
    ROLE_MEMORY,
    ROLE_GPU_MEMORY,
};

/* torch.profiler gives each step a name of its own: this, then "#" and its number. */
#define PYTORCH_STEP "ProfilerStep"

/* Negative unless it is such a name, whose role is a Frame's. */
int64_t name_step_number(const struct name *name);

/* A layer's name, without what torch.profiler puts before it. */
const char *layer_path_of(const char *name);

enum name_role name_role(const struct name *name);

/* All zero is empty. */
struct name_roles {
    uint64_t names_uid;
    uint8_t *roles;
    size_t capacity;
};

enum name_role name_role_of(struct name_roles *roles, const struct name_table *names,
                            uint32_t name);
void name_roles_free(struct name_roles *roles);

static inline bool role_is_layer(enum name_role role)
{
    return role == ROLE_LAYER || role == ROLE_LAYER_BACKWARD;
}
