/* How torch.profiler writes collectives. NCCL's are kernels, which newer versions describe in
 * arguments; in older ones only the label around the launch says what they are. Gloo's are labels
 * on its own threads, with no group and no number. */
#pragma once

#include "event/collective.h"
#include "event/name_table.h"

enum pytorch_role {
    PYTORCH_NO_ROLE,
    PYTORCH_NCCL_KERNEL,
    PYTORCH_NCCL_LABEL, /* on the host, around the kernel's launch */
    PYTORCH_GLOO_WORK,
};

bool pytorch_wrote(const struct name *name);
enum pytorch_role pytorch_role_of(const struct name *name);

/* From any of its spellings: "nccl:_all_gather_base", "allreduce", "ncclDevKernel_AllReduce_Sum".
 */
enum collective_kind pytorch_kind_of(const char *name);

/* Appends "[0, 8, 16, ..., 1016]" as event/collective.h lists ranks. */
void pytorch_put_members(struct buffer *out, const char *list);

/* The size of an element of a dtype such as "BFloat16", or 0. */
int64_t pytorch_element_bytes(const char *dtype);
