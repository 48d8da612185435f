#include "analysis/name_roles.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/text.h"
#include "event/event.h"

#define PYTORCH_MODULE "nn.Module: "

const char *layer_path_of(const char *name)
{
    return text_has_prefix(name, PYTORCH_MODULE) ? name + strlen(PYTORCH_MODULE) : name;
}

/* Older versions of PyTorch file a step with the operators. Its copy on a GPU is no step. */
int64_t name_step_number(const struct name *name)
{
    enum { MAX_DIGITS = 18 };
    static const char prefix[] = PYTORCH_STEP "#";
    if (!text_has_prefix(name->name, prefix) ||
        (strcmp(name->category, "user_annotation") != 0 && strcmp(name->category, "cpu_op") != 0 &&
         strcmp(name->category, "Operator") != 0))
        return -1;
    const char *digits = name->name + strlen(prefix);
    size_t count = strspn(digits, "0123456789");
    return count && count <= MAX_DIGITS && !digits[count] ? strtoll(digits, NULL, 10) : -1;
}

enum name_role name_role(const struct name *name)
{
    static const struct {
        const char *category;
        const char *prefix;
        enum name_role role;
    } known[] = {
        {CATEGORY_OPERATOR, "", ROLE_OPERATOR},
        {CATEGORY_CUSTOM_OPERATOR, "", ROLE_OPERATOR},
        {CATEGORY_LAYER, "", ROLE_LAYER},
        {CATEGORY_LAYER_BACKWARD, "", ROLE_LAYER_BACKWARD},
        {CATEGORY_OPTIMIZER_STEP, NAME_OPTIMIZER_STEP, ROLE_OPTIMIZER_STEP},
        {CATEGORY_MEMORY, NAME_MEMORY_PREFIX "gpu", ROLE_GPU_MEMORY},
        {CATEGORY_MEMORY, NAME_MEMORY_PREFIX, ROLE_MEMORY},
        /* torch.profiler's */
        {"cpu_op", "", ROLE_OPERATOR},
        {"Operator", "", ROLE_OPERATOR},
        {"python_function", PYTORCH_MODULE, ROLE_LAYER},
        /* TensorFlow's, and ONNX Runtime's */
        {"Op", "", ROLE_OPERATOR},
        {"Node", "", ROLE_OPERATOR},
        {"Session", "model_run", ROLE_OPTIMIZER_STEP},
    };
    if (name_step_number(name) >= 0)
        return ROLE_FRAME;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(name->category, known[i].category) == 0 &&
            text_has_prefix(name->name, known[i].prefix))
            return known[i].role;
    return text_has_suffix(name->category, CATEGORY_FRAME_SUFFIX) ? ROLE_FRAME : ROLE_NONE;
}

enum name_role name_role_of(struct name_roles *roles, const struct name_table *names, uint32_t name)
{
    if (roles->names_uid != names->uid && roles->capacity)
        memset(roles->roles, ROLE_NOT_YET_KNOWN, roles->capacity);
    roles->names_uid = names->uid;
    if (name >= names->count)
        return ROLE_NONE;
    if (!ARRAY_RESERVE(roles->roles, roles->capacity, (size_t)name + 1))
        return name_role(&names->names[name]);
    if (roles->roles[name] == ROLE_NOT_YET_KNOWN)
        roles->roles[name] = (uint8_t)name_role(&names->names[name]);
    return (enum name_role)roles->roles[name];
}

void name_roles_free(struct name_roles *roles)
{
    free(roles->roles);
    *roles = (struct name_roles){0};
}
