/* The containers, encodings and text helpers of src/base. */
#include <errno.h>
#include <fcntl.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/codec.h"
#include "base/cursor.h"
#include "base/hash.h"
#include "support/seeded.h"
#include "support/testing.h"

#define REPLACEMENT "\xef\xbf\xbd"

static void an_array_grows_with_zeros_and_keeps_its_items(void **state)
{
    (void)state;
    int *items = NULL;
    size_t capacity = 0;
    for (int i = 0; i < 1000; i++) {
        assert_true(ARRAY_RESERVE(items, capacity, i + 1));
        assert_non_null(items);
        assert_int_equal(items[i], 0);
        items[i] = i;
    }
    for (int i = 0; i < 1000; i++)
        assert_int_equal(items[i], i);
    free(items);
}

static void a_buffer_that_failed_stays_failed_until_cleared(void **state)
{
    (void)state;
    struct buffer buffer = {0};
    buffer_printf(&buffer, "%s %d", "kept", 1);
    assert_null(buffer_reserve(&buffer, SIZE_MAX - 1));
    buffer_put_char(&buffer, '!');
    assert_true(buffer.failed);
    assert_int_equal(buffer.size, strlen("kept 1"));

    buffer_clear(&buffer);
    buffer_repeat(&buffer, '-', 3);
    char *text = buffer_take(&buffer);
    assert_string_equal(text, "---");
    free(text);
}

static void encodings_read_back_and_every_prefix_fails(void **state)
{
    (void)state;
    const int64_t integers[] = {0, 1, -1, 63, 64, -65, 1 << 20, INT64_MAX, INT64_MIN};
    struct buffer out = {0};
    for (size_t i = 0; i < LENGTH_OF(integers); i++) {
        buffer_put_signed(&out, integers[i]);
        buffer_put_varint(&out, (uint64_t)integers[i]);
    }
    buffer_put_double(&out, 0.1);
    buffer_put_string(&out, "name");

    for (size_t size = 0; size <= out.size; size++) {
        struct cursor in = cursor_over(out.data, size);
        bool same = true;
        for (size_t i = 0; i < LENGTH_OF(integers); i++) {
            same &= cursor_signed(&in) == integers[i];
            same &= cursor_varint(&in) == (uint64_t)integers[i];
        }
        same &= cursor_double(&in) == 0.1;
        same &= text_equal(cursor_string(&in), text_of("name"));
        assert_int_equal(same, size == out.size);
        assert_int_equal(in.failed, size < out.size);
    }
    buffer_free(&out);
}

static void a_cursor_refuses_what_is_too_long_or_too_large(void **state)
{
    (void)state;
    struct cursor endless = cursor_over("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01", 11);
    assert_int_equal(cursor_varint(&endless), 0);
    assert_true(endless.failed);

    struct cursor huge_size = cursor_over("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01zz", 12);
    assert_true(cursor_nested(&huge_size).failed);
    assert_true(huge_size.failed);

    struct cursor five = cursor_over("\x05", 1);
    assert_int_equal(cursor_varint_below(&five, 5), 0);
    assert_true(five.failed);
}

static void an_index_finds_every_position_among_collisions(void **state)
{
    (void)state;
    enum { POSITIONS = 2000, HASHES = 100 };
    struct hash_index index = {0};
    for (uint32_t position = 0; position < POSITIONS; position++)
        assert_true(hash_index_add(&index, hash_mix(0, position % HASHES), position));
    for (uint32_t key = 0; key <= HASHES; key++) {
        struct hash_search search = hash_search_for(hash_mix(0, key));
        size_t found = 0;
        for (uint32_t position; hash_index_next(&index, &search, &position); found++)
            assert_int_equal(position % HASHES, key);
        assert_int_equal(found, key < HASHES ? POSITIONS / HASHES : 0);
    }
    hash_index_free(&index);
}

static void a_hash_depends_on_every_byte(void **state)
{
    (void)state;
    char bytes[40] = {0};
    for (size_t size = 1; size <= sizeof bytes; size++) {
        uint64_t hash = hash_text(0, (struct text){bytes, size});
        for (size_t i = 0; i < size; i++) {
            bytes[i] = 1;
            assert_int_not_equal(hash_text(0, (struct text){bytes, size}), hash);
            bytes[i] = 0;
        }
    }
}

static void broken_utf8_is_replaced_byte_by_byte(void **state)
{
    (void)state;
    const struct {
        struct text given;
        const char *repaired;
    } cases[] = {
        {text_of("\xc3\xa9\xe4\xb8\xad\xf4\x8f\xbf\xbf"), "\xc3\xa9\xe4\xb8\xad\xf4\x8f\xbf\xbf"},
        {{"x\0y", 3}, "x" REPLACEMENT "y"},
        {text_of("\xc0\xaf"), REPLACEMENT REPLACEMENT},                 /* overlong */
        {text_of("\xed\xa0\x80"), REPLACEMENT REPLACEMENT REPLACEMENT}, /* a surrogate */
        {text_of("\xf4\x90\x80\x80"), REPLACEMENT REPLACEMENT REPLACEMENT REPLACEMENT},
        {text_of("x\xe4\xb8"), "x" REPLACEMENT REPLACEMENT},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        char *repaired = text_duplicate(cases[i].given);
        assert_string_equal(repaired, cases[i].repaired);
        free(repaired);
    }
}

static void a_copy_is_cut_between_characters(void **state)
{
    (void)state;
    char copy[5];
    assert_false(text_copy(copy, sizeof copy, text_of("xy\xe4\xb8\xad")));
    assert_string_equal(copy, "xy");
    assert_true(text_copy(copy, sizeof copy, text_of("x\xe4\xb8\xad")));
    assert_string_equal(copy, "x\xe4\xb8\xad");
}

static void json_strings_are_escaped(void **state)
{
    (void)state;
    struct buffer out = {0};
    buffer_put_json_string(&out, "\"\\\n\x7f\xc3\xa9");
    assert_string_equal(buffer_text(&out), "\"\\\"\\\\\\u000a\\u007f\xc3\xa9\"");
    buffer_free(&out);
}

static void json_doubles_read_back_exactly(void **state)
{
    (void)state;
    struct buffer out = {0};
    buffer_put_json_double(&out, 3);
    buffer_put_json_double(&out, -0.1);
    assert_string_equal(buffer_text(&out), "3.0-0.1");
    uint64_t random = 1;
    for (int i = 0; i < 5000; i++) {
        uint64_t bits = seeded_next(&random);
        double value;
        memcpy(&value, &bits, sizeof value);
        value = isfinite(value) ? value : DBL_MAX;
        buffer_clear(&out);
        buffer_put_json_double(&out, value);
        assert_true(text_to_double(buffer_text(&out), NULL) == value);
    }
    buffer_free(&out);
}

static void distance_counts_edits(void **state)
{
    (void)state;
    assert_int_equal(text_distance("kitten", "sitting"), 3);
    assert_int_equal(text_distance("", "abc"), 3);
    assert_int_equal(text_distance("filename", "filename"), 0);
}

static void a_long_path_does_not_push_the_cause_out_of_an_error(void **state)
{
    (void)state;
    struct error error;
    assert_false(error_set_errno(&error, ENOENT, "cannot open '%5000s'", "x"));
    assert_true(text_has_suffix(error.text, strerror(ENOENT)));
    assert_false(error_set(NULL, "nobody is listening"));
}

static void crc32_matches_the_published_check_values(void **state)
{
    (void)state;
    const char *sentence = "The quick brown fox jumps over the lazy dog";
    assert_int_equal(crc32_of("", 0), 0);
    assert_int_equal(crc32_of("123456789", 9), 0xcbf43926);
    assert_int_equal(crc32_of(sentence, strlen(sentence)), 0x414fa339);
}

static void zstd_reads_back_only_the_whole_frame_at_its_size(void **state)
{
    (void)state;
    char original[1000] = "some bytes, then zeros", restored[sizeof original + 1];
    struct buffer frame = {0};
    assert_true(zstd_load());
    struct zstd_compressor *compressor = zstd_compressor_create();
    assert_true(zstd_compress(compressor, original, sizeof original, &frame));
    assert_true(zstd_decompress(frame.data, frame.size, restored, sizeof original));
    assert_memory_equal(restored, original, sizeof original);
    assert_false(zstd_decompress(frame.data, frame.size, restored, sizeof original + 1));
    assert_false(zstd_decompress(frame.data, frame.size - 1, restored, sizeof original));
    zstd_compressor_destroy(compressor);
    buffer_free(&frame);
}

static void gzip_reads_back_through_a_pipe(void **state)
{
    (void)state;
    int ends[2];
    char restored[16];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    struct gzip_file *out = gzip_open(ends[1], "w", NULL);
    assert_true(out && gzip_write(out, "trace", 5) && gzip_close(out));
    struct gzip_file *in = gzip_open(ends[0], "r", NULL);
    assert_int_equal(gzip_read(in, restored, sizeof restored), 5);
    assert_memory_equal(restored, "trace", 5);
    assert_int_equal(gzip_read(in, restored, sizeof restored), 0);
    assert_true(gzip_close(in));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_array_grows_with_zeros_and_keeps_its_items),
        cmocka_unit_test(a_buffer_that_failed_stays_failed_until_cleared),
        cmocka_unit_test(encodings_read_back_and_every_prefix_fails),
        cmocka_unit_test(a_cursor_refuses_what_is_too_long_or_too_large),
        cmocka_unit_test(an_index_finds_every_position_among_collisions),
        cmocka_unit_test(a_hash_depends_on_every_byte),
        cmocka_unit_test(broken_utf8_is_replaced_byte_by_byte),
        cmocka_unit_test(a_copy_is_cut_between_characters),
        cmocka_unit_test(json_strings_are_escaped),
        cmocka_unit_test(json_doubles_read_back_exactly),
        cmocka_unit_test(distance_counts_edits),
        cmocka_unit_test(a_long_path_does_not_push_the_cause_out_of_an_error),
        cmocka_unit_test(crc32_matches_the_published_check_values),
        cmocka_unit_test(zstd_reads_back_only_the_whole_frame_at_its_size),
        cmocka_unit_test(gzip_reads_back_through_a_pipe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
