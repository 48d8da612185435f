/* Settings, state, category switches, files and statistics. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "support/recording.h"

static void assert_setting(const char *key, const char *expected)
{
    char *value = opscope_get(key);
    assert_non_null(value);
    assert_string_equal(value, expected);
    free(value);
}

/* The file's spans of category "test" are these, each named by one letter, and no others. */
static void assert_file_holds(const char *path, const char *letters)
{
    char found[16] = "";
    size_t count = 0;
    JSON_EACH (event, load_trace(path)) {
        if (json_is(event, "cat", "test") && count + 1 < sizeof found)
            found[count++] = json_text(event, "name")[0];
    }
    assert_string_equal(found, letters);
}

static int64_t count_in_table(const char *name)
{
    const struct json *row = find_row(take_table(false), "spans", "test", name);
    return row ? json_int(row, "count") : 0;
}

/* First, while nothing in this process has ever started. */
static void calls_before_any_start_succeed_and_touch_no_file(void **state)
{
    (void)state;
    write_file("profile.json", "precious");
    assert_ok(opscope_set("filename", "profile.json"));
    record_span("test", "early");
    assert_ok(opscope_pause());
    assert_ok(opscope_resume());
    assert_ok(opscope_stop());
    assert_ok(opscope_dump(false));
    assert_ok(opscope_dump(true));
    assert_int_equal(opscope_get_state(), OPSCOPE_STOPPED);
    assert_int_equal(json_get(take_table(true), "spans")->count, 0);

    char *text = read_file("profile.json");
    assert_string_equal(text, "precious");
    free(text);
    assert_false(file_exists("profile.prev.json"));
    assert_string_equal(opscope_version(), OPSCOPE_VERSION);
}

static void defaults_are_mxnets_and_each_value_reads_back(void **state)
{
    (void)state;
    const char *defaults[][2] = {
        {"profile_all", "false"},      {"profile_symbolic", "true"}, {"profile_imperative", "true"},
        {"profile_memory", "true"},    {"profile_api", "true"},      {"filename", "profile.json"},
        {"continuous_dump", "true"},   {"aggregate_stats", "false"}, {"dump_period", "1.0"},
        {"profile_process", "worker"},
    };
    for (size_t i = 0; i < LENGTH_OF(defaults); i++) {
        assert_setting(defaults[i][0], defaults[i][1]);
        assert_ok(opscope_set(defaults[i][0], defaults[i][1]));
    }
}

static void early_spellings_and_mxnets_booleans_are_accepted(void **state)
{
    (void)state;
    assert_ok(opscope_set("file_name", "early.json"));
    assert_setting("filename", "early.json");
    const char *spellings[] = {"False", "TRUE", "0", "1"};
    for (size_t i = 0; i < LENGTH_OF(spellings); i++) {
        assert_ok(opscope_set("contiguous_dump", spellings[i]));
        assert_setting("continuous_dump", i % 2 ? "true" : "false");
    }
}

static void configure_applies_all_or_none_and_resets_only_mxnets_keys(void **state)
{
    (void)state;
    const char *keys[] = {"filename", "dump_period"}, *values[] = {"other.json", "soon"};
    assert_ok(opscope_set("profile_api", "false"));
    assert_ok(opscope_set("record_shapes", "true"));
    assert_refused(opscope_configure(2, keys, values), "dump_period");
    assert_setting("filename", "profile.json");
    assert_setting("profile_api", "false");

    assert_ok(opscope_configure(1, keys, values));
    assert_setting("filename", "other.json");
    assert_setting("profile_api", "true");
    assert_setting("record_shapes", "true");
    assert_ok(opscope_set("record_shapes", "false"));
}

static void bad_settings_are_explained_and_cost_no_data(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    record_span("test", "a");
    assert_refused(opscope_set("profile_memroy", "true"), "profile_memory");
    assert_refused_null(opscope_get("filenmae"), "filename");
    assert_refused(opscope_set("profile_api", "perhaps"), "perhaps");
    const char *periods[] = {"0", "-1", "nan", "1 2", ""};
    for (size_t i = 0; i < LENGTH_OF(periods); i++)
        assert_refused(opscope_set("dump_period", periods[i]), "dump_period");
    assert_refused(opscope_set("filename", ""), "filename");
    assert_refused(opscope_set("filename", "missing/trace.json"), "missing/trace.json");
    assert_refused(opscope_set(NULL, "1"), "null");
    assert_refused(opscope_set("filename", NULL), "null");
    assert_refused(opscope_configure(1, NULL, NULL), "null");
    assert_refused_null(opscope_get(NULL), "null");

    assert_setting("filename", "profile.json");
    assert_int_equal(opscope_get_state(), OPSCOPE_RUNNING);
    record_span("test", "b");
    finish_trace();
    assert_file_holds("profile.json", "ab");
}

static void a_bad_place_fails_at_start_and_can_be_put_right(void **state)
{
    (void)state;
    assert_ok(opscope_set("filename", "folder/trace.json"));
    assert_refused(opscope_start(), "folder/trace.json");
    assert_int_equal(opscope_get_state(), OPSCOPE_STOPPED);
    record_span("test", "a");

    assert_int_equal(mkdir("folder", 0700), 0);
    assert_ok(opscope_start());
    record_span("test", "b");
    assert_ok(opscope_stop());
    assert_file_holds("folder/trace.json", "b");
}

static void *fail_and_compare(void *was_separate)
{
    bool began_empty = opscope_last_error()[0] == '\0';
    *(bool *)was_separate = began_empty && opscope_set("there", "1") < 0;
    return NULL;
}

static void the_last_error_belongs_to_its_thread(void **state)
{
    (void)state;
    bool was_separate = false;
    assert_refused(opscope_set("on_the_main_thread", "1"), "on_the_main_thread");
    on_another_thread(fail_and_compare, &was_separate);
    assert_ok(opscope_stop());
    assert_true(was_separate && last_error_mentions("on_the_main_thread"));
}

static void only_the_running_state_records(void **state)
{
    (void)state;
    const struct {
        int (*call)(void);
        opscope_state state;
    } steps[] = {
        {opscope_start, OPSCOPE_RUNNING},  {opscope_pause, OPSCOPE_PAUSED},
        {opscope_pause, OPSCOPE_PAUSED},   {opscope_resume, OPSCOPE_RUNNING},
        {opscope_pause, OPSCOPE_PAUSED},   {opscope_start, OPSCOPE_RUNNING},
        {opscope_start, OPSCOPE_RUNNING},  {opscope_stop, OPSCOPE_STOPPED},
        {opscope_resume, OPSCOPE_STOPPED}, {opscope_pause, OPSCOPE_STOPPED},
        {opscope_start, OPSCOPE_RUNNING},
    };
    for (size_t i = 0; i < LENGTH_OF(steps); i++) {
        assert_ok(steps[i].call());
        assert_int_equal(opscope_get_state(), steps[i].state);
        record_span("test", (char[]){(char)('a' + i), '\0'});
    }
    finish_trace();
    assert_file_holds("profile.json", "adfgk");
}

static void a_span_is_kept_by_the_state_at_its_beginning(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_span kept = opscope_begin(opscope_intern("test", "kept"));
    assert_ok(opscope_pause());
    opscope_span lost = opscope_begin(opscope_intern("test", "lost"));
    opscope_end(kept);
    assert_ok(opscope_resume());
    opscope_end(lost);
    finish_trace();
    assert_file_holds("profile.json", "k");
}

static void each_switch_turns_off_its_own_categories(void **state)
{
    (void)state;
    const struct {
        const char *key;
        opscope_name name;
    } switched[] = {
        {"profile_symbolic", opscope_intern_operator("graph", NULL, OPSCOPE_SYMBOLIC)},
        {"profile_imperative", opscope_intern_operator("eager", NULL, OPSCOPE_IMPERATIVE)},
        {"profile_imperative", opscope_intern("operator", "plain")},
        {"profile_imperative", opscope_intern("Custom Operator", "custom")},
        {"profile_api", opscope_intern_api(NULL, "call")},
        {"profile_api", opscope_intern_api("runtime", "call")},
        {"profile_api", opscope_intern("MXNET_C_API", "plain")},
        {"profile_memory", opscope_intern("Device Storage", "Memory: cpu/0")},
    };
    assert_ok(opscope_start());
    for (size_t off = 0; off < LENGTH_OF(switched); off++) {
        assert_ok(opscope_set(switched[off].key, "false"));
        size_t rows = 1;
        record_span("test", "always");
        for (size_t i = 0; i < LENGTH_OF(switched); i++) {
            bool is_on = strcmp(switched[i].key, switched[off].key) != 0;
            assert_int_equal(opscope_enabled(switched[i].name), is_on);
            opscope_end(opscope_begin(switched[i].name));
            rows += is_on;
        }
        assert_int_equal(json_get(take_table(true), "spans")->count, rows);

        assert_ok(opscope_set("profile_all", "true"));
        assert_true(opscope_enabled(switched[off].name));
        assert_ok(opscope_configure(0, NULL, NULL));
    }
}

static void a_continuous_file_is_valid_after_every_flush(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    assert_file_holds("profile.json", "");
    record_span("test", "a");
    assert_ok(opscope_dump(false));
    assert_file_holds("profile.json", "a");
    record_span("test", "b");
    assert_ok(opscope_dump(true));
    assert_file_holds("profile.json", "ab");
    record_span("test", "c");
    assert_ok(opscope_stop());
    assert_file_holds("profile.json", "abc");
    assert_ok(opscope_start());
    record_span("test", "d");
    finish_trace();
    assert_file_holds("profile.json", "abcd");
}

static void discrete_dumps_keep_earlier_files_under_numbers(void **state)
{
    (void)state;
    write_file("profile.1.json", "someone else's");
    assert_ok(opscope_set("continuous_dump", "false"));
    assert_ok(opscope_start());
    record_span("test", "a");
    opscope_span crossing = opscope_begin(opscope_intern("test", "b"));
    assert_ok(opscope_dump(false));
    assert_ok(opscope_dump(false));
    assert_file_holds("profile.json", "a");
    opscope_end(crossing);
    assert_ok(opscope_dump(true));
    record_span("test", "c");
    assert_ok(opscope_stop());

    assert_file_holds("profile.2.json", "a");
    assert_file_holds("profile.3.json", "b");
    assert_file_holds("profile.json", "c");
    assert_int_equal(json_get(take_table(false), "spans")->count, 3);
}

static void a_new_name_takes_effect_at_once_and_going_back_loses_nothing(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    record_span("test", "a");
    assert_ok(opscope_set("filename", "second.json"));
    record_span("test", "b");
    assert_ok(opscope_set("filename", "second.json"));
    record_span("test", "c");
    assert_ok(opscope_set("filename", "profile.json"));
    record_span("test", "d");
    assert_ok(opscope_stop());

    assert_file_holds("profile.1.json", "a");
    assert_file_holds("second.json", "bc");
    assert_file_holds("profile.json", "d");
}

static void the_same_name_after_a_finished_dump_is_a_new_recording(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    record_span("test", "a");
    assert_ok(opscope_stop());
    assert_ok(opscope_dump(true));
    assert_ok(opscope_set("filename", "profile.json"));
    assert_file_holds("profile.json", "a");
    assert_ok(opscope_start());
    record_span("test", "b");
    assert_ok(opscope_stop());
    assert_file_holds("profile.prev.json", "a");
    assert_file_holds("profile.json", "b");
}

static void statistics_run_on_until_reset_or_switched_off(void **state)
{
    (void)state;
    assert_ok(opscope_set("filename", "/dev/null"));
    assert_ok(opscope_start());
    record_span("test", "a");
    assert_ok(opscope_set("aggregate_stats", "true"));
    assert_ok(opscope_set("filename", "profile.ops"));
    record_span("test", "a");
    assert_ok(opscope_set("aggregate_stats", "true"));
    assert_int_equal(json_int(get_row(take_table(true), "spans", "test", "a"), "count"), 2);
    assert_int_equal(count_in_table("a"), 0);

    record_span("test", "b");
    assert_ok(opscope_set("aggregate_stats", "false"));
    record_span("test", "c");
    assert_int_equal(count_in_table("b"), 0);
    assert_int_equal(count_in_table("c"), 1);
}

static void taken_statistics_are_a_copy_that_renders_in_every_format(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    record_span("test", "before");
    opscope_stats *stats = opscope_stats_take(false);
    record_span("test", "afterwards");
    take_table(true);

    const char *formats[] = {NULL, "table", "json", "csv", "mxnet", "mxnet-json"};
    for (size_t i = 0; i < LENGTH_OF(formats); i++) {
        char *text = opscope_stats_render(stats, formats[i], "count", true);
        assert_non_null(text);
        assert_true(strstr(text, "before") && !strstr(text, "afterwards"));
        free(text);
    }
    assert_refused_null(opscope_stats_render(stats, "yaml", NULL, false), "yaml");
    assert_refused_null(opscope_stats_render(stats, NULL, "size", false), "size");
    assert_refused_null(opscope_stats_render(NULL, NULL, NULL, false), "null");
    opscope_stats_destroy(stats);
    opscope_stats_destroy(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDING_TEST(calls_before_any_start_succeed_and_touch_no_file),
        RECORDING_TEST(defaults_are_mxnets_and_each_value_reads_back),
        RECORDING_TEST(early_spellings_and_mxnets_booleans_are_accepted),
        RECORDING_TEST(configure_applies_all_or_none_and_resets_only_mxnets_keys),
        RECORDING_TEST(bad_settings_are_explained_and_cost_no_data),
        RECORDING_TEST(a_bad_place_fails_at_start_and_can_be_put_right),
        RECORDING_TEST(the_last_error_belongs_to_its_thread),
        RECORDING_TEST(only_the_running_state_records),
        RECORDING_TEST(a_span_is_kept_by_the_state_at_its_beginning),
        RECORDING_TEST(each_switch_turns_off_its_own_categories),
        RECORDING_TEST(a_continuous_file_is_valid_after_every_flush),
        RECORDING_TEST(discrete_dumps_keep_earlier_files_under_numbers),
        RECORDING_TEST(a_new_name_takes_effect_at_once_and_going_back_loses_nothing),
        RECORDING_TEST(the_same_name_after_a_finished_dump_is_a_new_recording),
        RECORDING_TEST(statistics_run_on_until_reset_or_switched_off),
        RECORDING_TEST(taken_statistics_are_a_copy_that_renders_in_every_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
