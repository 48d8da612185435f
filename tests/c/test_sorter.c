/* The external sorter against qsort, with budgets that take it down each of its paths. */
#include <dirent.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/sorter.h"
#include "support/seeded.h"
#include "support/testing.h"

struct record {
    uint64_t key[2];
    uint64_t serial;
};

enum shape { RANDOM, FEW_KEYS, ASCENDING, DESCENDING, JITTERED, TRACKS, SHAPES };

static uint64_t key_for(enum shape shape, uint64_t serial, uint64_t *random)
{
    const uint64_t keys[SHAPES] = {
        [RANDOM] = seeded_next(random),
        [FEW_KEYS] = seeded_below(random, 3),
        [ASCENDING] = serial / 3,
        [DESCENDING] = UINT64_MAX - serial,
        [JITTERED] = serial + seeded_below(random, 24),
        [TRACKS] = serial / 300 * 100 + serial % 100,
    };
    return keys[shape];
}

static int compare_records(const void *left, const void *right, void *key_words)
{
    const struct record *a = left, *b = right;
    for (size_t i = 0; i < *(size_t *)key_words; i++)
        if (a->key[i] != b->key[i])
            return COMPARE(a->key[i], b->key[i]);
    return COMPARE(a->serial, b->serial);
}

static void assert_sorts(enum shape shape, size_t count, size_t key_words, size_t budget_bytes)
{
    static struct record records[6000];
    uint64_t random = count;
    struct sorter *sorter = sorter_create(sizeof *records, key_words, budget_bytes);
    assert_non_null(sorter);
    for (size_t i = 0; i < count; i++) {
        records[i] = (struct record){{key_for(shape, i, &random), seeded_below(&random, 4)}, i};
        sorter_add(sorter, &records[i]);
    }
    qsort_r(records, count, sizeof *records, compare_records, &key_words);
    for (size_t i = 0; i < count; i++) {
        const struct record *record = sorter_next(sorter);
        assert_non_null(record);
        assert_memory_equal(record, &records[i], sizeof *record);
    }
    assert_null(sorter_next(sorter));
    assert_null(sorter_next(sorter));
    assert_true(sorter_check(sorter, NULL));
    sorter_destroy(sorter);
}

static void every_shape_is_sorted_and_ties_keep_their_order(void **state)
{
    (void)state;
    const size_t counts[] = {0, 1, 2, 4, 5, 17, 18, 256, 257, 1000, 6000};
    const size_t budgets[] = {0, 2 * KIB, 64 * KIB, MIB};
    for (enum shape shape = 0; shape < SHAPES; shape++)
        for (size_t i = 0; i < LENGTH_OF(counts); i++)
            for (size_t j = 0; j < LENGTH_OF(budgets); j++)
                for (size_t key_words = 1; key_words <= 2; key_words++)
                    if (budgets[j] || counts[i] < 1000)
                        assert_sorts(shape, counts[i], key_words, budgets[j]);
}

static void signed_keys_sort_as_numbers(void **state)
{
    (void)state;
    const int64_t rising[] = {INT64_MIN, -1, 0, 1, INT64_MAX};
    for (size_t i = 1; i < LENGTH_OF(rising); i++)
        assert_true(sorter_key_of_signed(rising[i - 1]) < sorter_key_of_signed(rising[i]));
}

static struct sorter *filled(size_t count, size_t budget_bytes)
{
    struct sorter *sorter = sorter_create(sizeof(struct record), 1, budget_bytes);
    assert_non_null(sorter);
    for (uint64_t i = 0, random = 1; i < count; i++)
        sorter_add(sorter, &(struct record){{seeded_next(&random)}, i});
    return sorter;
}

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static size_t files_here(void)
{
    DIR *folder = opendir(".");
    assert_non_null(folder);
    size_t count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void it_keeps_to_its_budget_and_its_file_has_no_name(void **state)
{
    (void)state;
    size_t files = files_here(), most_bytes = heap_bytes() + 256 * KIB + 16 * KIB, count = 0;
    struct sorter *sorter = filled(300000, 256 * KIB);
    assert_in_range(heap_bytes(), 0, most_bytes);
    while (sorter_next(sorter))
        count++;
    assert_int_equal(count, 300000);
    assert_in_range(heap_bytes(), 0, most_bytes);
    assert_int_equal(files_here(), files);
    sorter_destroy(sorter);
}

static void assert_fails_with(struct sorter *sorter, const char *words)
{
    struct error error;
    assert_null(sorter_next(sorter));
    assert_false(sorter_check(sorter, &error));
    assert_non_null(strstr(error.text, words));
    sorter_destroy(sorter);
}

static void a_missing_folder_matters_only_past_the_budget(void **state)
{
    (void)state;
    setenv("TMPDIR", "missing", 1);
    assert_sorts(RANDOM, 1000, 1, MIB);
    assert_fails_with(filled(1000, KIB), "'missing' (TMPDIR names another folder): No such file");
}

static void a_failed_write_is_reported(void **state)
{
    (void)state;
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){10 * KIB, usual.rlim_max});
    struct sorter *sorter = filled(1000, KIB);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_fails_with(sorter, "File too large");
}

static int spill_here(void **state)
{
    (void)state;
    return setenv("TMPDIR", ".", 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(every_shape_is_sorted_and_ties_keep_their_order, spill_here),
        cmocka_unit_test(signed_keys_sort_as_numbers),
        cmocka_unit_test_setup(it_keeps_to_its_budget_and_its_file_has_no_name, spill_here),
        cmocka_unit_test(a_missing_folder_matters_only_past_the_budget),
        cmocka_unit_test_setup(a_failed_write_is_reported, spill_here),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
