/* What the memory analysis offers and the command does not show: the series, and its own size. */
#include <malloc.h>

#include "analysis/memory.h"
#include "event/stream.h"
#include "support/seeded.h"
#include "support/testing.h"

struct source {
    struct memory *memory;
    struct name_table names;
    struct stream *stream;
    uint32_t counter;
};

static void open_source(struct source *source)
{
    name_table_init(&source->names);
    source->counter = name_table_intern(
        &source->names, (struct name_key){.category = text_of(CATEGORY_MEMORY),
                                          .name = text_of(NAME_MEMORY_PREFIX "cpu/0")});
    source->memory = memory_create();
    assert_non_null(source->memory);
    source->stream = stream_create(memory_sink(source->memory), &source->names);
    assert_non_null(source->stream);
}

static void send_block(struct source *source, int64_t time_ns, int64_t total_bytes,
                       struct allocation block)
{
    block.scope = block.label = NO_NAME;
    stream_cover(source->stream, time_ns);
    stream_allocation(source->stream, source->stream->process_track, source->counter, time_ns,
                      total_bytes, &block);
}

static const struct memory_device *only_device(struct source *source)
{
    stream_finish(source->stream);
    const struct memory_report *report = memory_finish(source->memory, NULL);
    assert_non_null(report);
    assert_int_equal(report->device_count, 1);
    return report->devices;
}

static void close_source(struct source *source)
{
    stream_destroy(source->stream);
    name_table_free(&source->names);
    memory_destroy(source->memory);
}

static void the_series_is_bounded_and_keeps_each_slice_s_peak(void **state)
{
    (void)state;
    enum { SLICE_NS = 50, START_NS = 7 };
    static struct memory_point expected[MEMORY_MAX_POINTS];
    struct source source;
    open_source(&source);
    uint64_t random = 1;
    for (int64_t i = 0; i < (int64_t)MEMORY_MAX_POINTS * SLICE_NS; i++) {
        int64_t total_bytes = 1 + seeded_magnitude(&random, 40);
        struct memory_point *point = &expected[i / SLICE_NS];
        if (total_bytes > point->most_bytes)
            *point = (struct memory_point){START_NS + i, total_bytes, 0};
        point->last_bytes = total_bytes;
        send_block(&source, START_NS + i, total_bytes, (struct allocation){.bytes = total_bytes});
    }
    const struct memory_device *device = only_device(&source);
    assert_int_equal(device->point_count, MEMORY_MAX_POINTS);
    assert_memory_equal(device->points, expected, sizeof expected);
    assert_int_equal(expected[(device->peak_ns - START_NS) / SLICE_NS].most_bytes,
                     device->bytes[AT_PEAK]);
    close_source(&source);
}

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void memory_does_not_grow_with_events(void **state)
{
    (void)state;
    enum { BLOCKS = 400000 }; /* their events take 51 MB */
    size_t most_bytes = heap_bytes() + 17 * MIB;
    struct source source;
    open_source(&source);
    for (int64_t i = 0; i < BLOCKS; i++) {
        struct allocation block = {.address = (uint64_t)i * 64, .bytes = i + 1};
        send_block(&source, 2 * i, block.bytes, block);
        block.is_free = true;
        send_block(&source, 2 * i + 1, 0, block);
    }
    assert_in_range(heap_bytes(), 0, most_bytes);
    assert_int_equal(only_device(&source)->bytes[AT_PEAK], BLOCKS);
    assert_in_range(heap_bytes(), 0, most_bytes);
    close_source(&source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_series_is_bounded_and_keeps_each_slice_s_peak),
        cmocka_unit_test(memory_does_not_grow_with_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
