/* Arrow's C data and stream interfaces, over a mapped file of columns (opscope/columns.h).
 *
 * Nothing here touches Python: a consumer may call back on any thread, without the GIL, and after
 * the interpreter has ended. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include <opscope/columns.h>

/* These three are Arrow's frozen ABI, which each producer declares for itself. */

enum { ARROW_FLAG_NULLABLE = 2 };

struct ArrowSchema {
    const char *format;
    const char *name;
    const char *metadata;
    int64_t flags;
    int64_t n_children;
    struct ArrowSchema **children;
    struct ArrowSchema *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};

/* It lasts until its opener, and every stream and array made from it, have let go. */
struct mapping {
    opscope_column_file *file;
    size_t size;
    atomic_size_t holders;
};

/* The descriptor may be closed afterwards. NULL leaves errno. */
struct mapping *mapping_open(int fd);
void mapping_release(struct mapping *mapping);

/* Both return 0 or ENOMEM. After a failure there is nothing to release. */
int arrow_export_schema(const struct mapping *mapping, size_t table, struct ArrowSchema *out);
int arrow_export_stream(struct mapping *mapping, size_t table, struct ArrowArrayStream *out);
