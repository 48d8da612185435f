/* A row for each operator with each set of shapes and dtypes. */
#include "render/breakdown.h"

enum { READABLE_SHAPES_WIDTH = 72 };

static const struct split_key *key_of(const struct breakdown_row *row)
{
    return &((const struct split_group *)row->source)->key;
}

static size_t count_rows(const void *analysis)
{
    return ((const struct split_stats *)analysis)->has_shapes ? split_count_rows(analysis) : 0;
}

static void fill_fields(const void *analysis, const struct breakdown_row *row, struct field *fields)
{
    (void)analysis;
    const struct split_key *key = key_of(row);
    fields[0] = text_field(*key->shapes ? key->shapes : NULL);
    fields[1] = text_field(*key->dtypes ? key->dtypes : NULL);
}

static const char *advice(const void *analysis)
{
    const struct split_stats *stats = analysis;
    if (!stats->has_shapes)
        return "No shapes were recorded. To get them, set record_shapes=true: "
               "opscope run --set record_shapes=true -- COMMAND (with torch.profiler, pass "
               "record_shapes=True)";
    return stats->folded_spans ? "There are too many shapes to list: an operator's later ones are "
                                 "together in \"" NAME_FOLDED "\"."
                               : NULL;
}

/* "[[64, 400], [400], [], []]" as "[64,400] [400]". */
static void put_shapes(struct buffer *out, const char *shapes)
{
    size_t size = strlen(shapes);
    if (strncmp(shapes, "[[", 2) != 0 || shapes[size - 1] != ']') {
        buffer_put_text(out, shapes);
        return;
    }
    size--;
    while (size > 5 && memcmp(shapes + size - 4, ", []", 4) == 0)
        size -= 4;
    int depth = 0;
    for (size_t i = 1; i < size; i++) {
        depth += (shapes[i] == '[') - (shapes[i] == ']');
        if (shapes[i] != (depth ? ' ' : ','))
            buffer_put_char(out, shapes[i]);
    }
}

/* Those of the tensors, and only one if they are all the same. */
static void put_dtypes(struct buffer *out, const char *dtypes)
{
    static const char separators[] = "[], -";
    size_t first_ends_at = 0;
    struct text first = {0};
    bool are_same = true;
    for (const char *at = dtypes; *(at += strspn(at, separators));) {
        struct text dtype = {at, strcspn(at, separators)};
        at += dtype.size;
        buffer_put_char(out, first.data ? ',' : ' ');
        buffer_append(out, dtype.data, dtype.size);
        if (!first.data) {
            first = dtype;
            first_ends_at = out->size;
        }
        are_same &= text_equal(dtype, first);
    }
    if (first.data && are_same)
        out->size = first_ends_at;
}

static void put_table(const struct stats_view *view, struct buffer *out)
{
    int64_t all_self_ns = 0;
    for (size_t i = 0; i < view->row_count; i++)
        saturating_add(&all_self_ns, view->rows[i].figures[SORT_SELF]);
    struct grid grid = span_grid(view->sort_key);
    grid.readable_name_width = READABLE_SHAPES_WIDTH;
    grid_add_heading(&grid, "operator and inputs");
    for (size_t i = 0; i < MIN(view->row_count, view->top); i++) {
        const struct breakdown_row *row = &view->rows[i];
        struct buffer name = {0};
        buffer_printf(&name, "%s%s", row->name, *key_of(row)->shapes ? " " : "");
        put_shapes(&name, key_of(row)->shapes);
        put_dtypes(&name, key_of(row)->dtypes);
        breakdown_add_line(&grid, view, &name, row, all_self_ns);
    }
    if (view->row_count > view->top)
        grid_take_rest(&grid, &(struct buffer){0}, view->row_count - view->top, NULL);
    breakdown_put_grid(view, &grid, out);
}

const struct breakdown shape_breakdown = {
    .keys = {"shapes", "dtypes"},
    .usual_order = "total",
    .has_table_by_self = true,
    .count_rows = count_rows,
    .row = split_row_at,
    .fields = fill_fields,
    .advice = advice,
    .put_table = put_table,
};
