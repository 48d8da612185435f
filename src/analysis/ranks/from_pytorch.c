#include "analysis/ranks/from_pytorch.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"

bool pytorch_wrote(const struct name *name)
{
    static const char *const categories[] = {
        "cpu_op",       "user_annotation", "python_function",
        "cuda_runtime", "cuda_driver",     "kernel",
        "gpu_memcpy",   "gpu_memset",      "gpu_user_annotation",
        "cuda_sync",    "Operator",        "Runtime",
        "Kernel",       "Memcpy",          "Memset",
        "Trace",        "overhead"};
    for (size_t i = 0; i < COUNT_OF(categories); i++)
        if (strcmp(name->category, categories[i]) == 0)
            return true;
    return false;
}

enum pytorch_role pytorch_role_of(const struct name *name)
{
    if (strcasecmp(name->category, "kernel") == 0) {
        const char *text =
            name->name + (text_has_prefix(name->name, "void ") ? strlen("void ") : 0);
        return text_has_prefix(text, "nccl") || text_has_prefix(text, "rccl") ? PYTORCH_NCCL_KERNEL
                                                                              : PYTORCH_NO_ROLE;
    }
    if (strcmp(name->category, "operator") == 0) /* as our own adapter records torch's range */
        return text_has_prefix(name->name, "gloo:") ? PYTORCH_GLOO_WORK : PYTORCH_NO_ROLE;
    if (!pytorch_wrote(name) || text_has_prefix(name->category, "gpu_"))
        return PYTORCH_NO_ROLE;
    return text_has_prefix(name->name, "nccl:")   ? PYTORCH_NCCL_LABEL
           : text_has_prefix(name->name, "gloo:") ? PYTORCH_GLOO_WORK
                                                  : PYTORCH_NO_ROLE;
}

enum collective_kind pytorch_kind_of(const char *name)
{
    /* A word comes before those that it holds. */
    static const struct {
        const char *word;
        enum collective_kind kind;
    } known[] = {{"barrier", COLLECTIVE_BARRIER},
                 {"allreduce", COLLECTIVE_ALL_REDUCE},
                 {"allgather", COLLECTIVE_ALL_GATHER},
                 {"reducescatter", COLLECTIVE_REDUCE_SCATTER},
                 {"alltoall", COLLECTIVE_OTHER}, /* its sizes may be uneven */
                 {"broadcast", COLLECTIVE_BROADCAST},
                 {"scatter", COLLECTIVE_SCATTER},
                 {"reduce", COLLECTIVE_REDUCE},
                 {"gather", COLLECTIVE_GATHER},
                 {"send", COLLECTIVE_SEND},
                 {"recv", COLLECTIVE_RECEIVE}};
    char letters[64];
    size_t count = 0;
    for (; *name && *name != '(' && count < sizeof letters - 1; name++)
        if (*name != '_')
            letters[count++] = (char)tolower((unsigned char)*name);
    letters[count] = '\0';
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strstr(letters, known[i].word))
            return known[i].kind;
    return COLLECTIVE_OTHER;
}

/* A long list has lost its middle, or in older versions its end. It is taken to go on evenly. */
void pytorch_put_members(struct buffer *out, const char *list)
{
    uint64_t previous = 0, stride = 1;
    const char *at = list;
    for (size_t count = 0; *(at += strcspn(at, "0123456789.")); count++) {
        char *end;
        if (*at == '.') {
            at += strcspn(at, "0123456789");
            uint64_t last = *at ? strtoull(at, NULL, 10) : INT32_MAX;
            buffer_printf(out, "-%" PRIu64 ":%" PRIu64, last, stride);
            return;
        }
        uint64_t rank = strtoull(at, &end, 10);
        buffer_printf(out, "%s%" PRIu64, count ? "," : "", rank);
        stride = rank - previous;
        previous = rank;
        at = end;
    }
}

int64_t pytorch_element_bytes(const char *dtype)
{
    static const struct {
        const char *prefix;
        int64_t bytes;
    } known[] = {{"Float8", 1},   {"Float", 4}, {"Double", 8}, {"Half", 2},
                 {"BFloat16", 2}, {"Long", 8},  {"Int", 4},    {"Short", 2},
                 {"Char", 1},     {"Byte", 1},  {"Bool", 1}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (text_has_prefix(dtype, known[i].prefix))
            return known[i].bytes;
    return 0;
}
