#include "record/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "base/text.h"
#include "format/writer.h"
#include "record/journal_layout.h"

enum type { BOOLEAN, PATH, OPTIONAL_PATH, CHOICE, DURATION, SIZE, COUNT, KEEP_LAST };
enum group { MXNET, CAPTURE, PROCESS };

struct setting {
    const char *key;
    const char *default_value;
    enum type type;
    enum group group;
    size_t offset;
    size_t size;
    const char *meaning;
    const char *choices[2];
    uint64_t least;
    uint64_t most;
};

#define FIELD(member) offsetof(struct settings, member), sizeof((struct settings){0}.member)

static const struct setting table[] = {
    {"profile_all", "false", BOOLEAN, MXNET, FIELD(profile_all),
     .meaning = "force the next four on"},
    {"profile_symbolic", "true", BOOLEAN, MXNET, FIELD(profile_symbolic),
     .meaning = "operators run from a compiled graph"},
    {"profile_imperative", "true", BOOLEAN, MXNET, FIELD(profile_imperative),
     .meaning = "operators run eagerly"},
    {"profile_memory", "true", BOOLEAN, MXNET, FIELD(profile_memory), .meaning = "memory counters"},
    {"profile_api", "true", BOOLEAN, MXNET, FIELD(profile_api), .meaning = "API calls"},
    {"filename", "profile.json", PATH, MXNET, FIELD(filename),
     .meaning = "the trace; %p %h %r %t give pid, host, rank, time"},
    {"continuous_dump", "true", BOOLEAN, MXNET, FIELD(continuous_dump),
     .meaning = "one growing file, or else a file for each dump"},
    {"dump_period", "1.0", DURATION, MXNET, FIELD(dump_period_ns),
     .meaning = "seconds between background flushes"},
    {"aggregate_stats", "false", BOOLEAN, MXNET, FIELD(aggregate_stats),
     .meaning = "let dumps() return the statistics"},
    {"profile_process", "worker", CHOICE, MXNET, FIELD(profile_process),
     .meaning = "whom a call is for", .choices = {"worker", "server"}},
    {"gpu_memory_profile_filename_prefix", "gpu_memory_profile", PATH, MXNET,
     FIELD(gpu_memory_profile_filename_prefix),
     .meaning = "a dump writes GPU blocks to PREFIX-pid_PID.csv"},
    {"autostart", "false", BOOLEAN, CAPTURE, FIELD(autostart),
     .meaning = "in the environment: record from the start"},
    {"record_shapes", "false", BOOLEAN, CAPTURE, FIELD(record_shapes),
     .meaning = "operators' input shapes and types"},
    {"profile_layers", "false", BOOLEAN, CAPTURE, FIELD(profile_layers),
     .meaning = "a model's layers, and its optimizer's steps"},
    {"keep_last", "all", KEEP_LAST, CAPTURE, FIELD(keep_last),
     .meaning = "keep only so much of an .ops timeline: 500MB, 10min"},
    {"skip_steps", "0", COUNT, CAPTURE, FIELD(schedule.skip_steps),
     .meaning = "steps to skip in each cycle", .most = UINT32_MAX},
    {"record_steps", "0", COUNT, CAPTURE, FIELD(schedule.record_steps),
     .meaning = "steps to record in each cycle; 0 for all the rest", .most = UINT32_MAX},
    {"repeat_steps", "0", COUNT, CAPTURE, FIELD(schedule.repeat_steps),
     .meaning = "how many cycles; 0 for no end", .most = UINT32_MAX},
    {"journal_dir", "", OPTIONAL_PATH, PROCESS, FIELD(journal_dir),
     .meaning = "where the journal lives, if not in /dev/shm"},
    {"buffer_size", "12MiB", SIZE, PROCESS, FIELD(buffer_size),
     .meaning = "the most that events take before they are written", .least = JOURNAL_MIN_BUFFER,
     .most = JOURNAL_MAX_BUFFER},
    {"on_full", "wait", CHOICE, PROCESS, FIELD(on_full),
     .meaning = "when the journal is full: wait or drop", .choices = {"wait", "drop"}},
    {"full_timeout", "1.0", DURATION, PROCESS, FIELD(full_timeout_ns),
     .meaning = "seconds to wait before dropping"},
    {"max_names", "65536", COUNT, PROCESS, FIELD(max_names),
     .meaning = "further names become \"(other)\"", .least = 1, .most = JOURNAL_MAX_NAMES},
    {"clock", "auto", CHOICE, PROCESS, FIELD(clock),
     .meaning = "auto, or monotonic to avoid the CPU's counter", .choices = {"auto", "monotonic"}},
};

static const struct setting *const table_end = table + COUNT_OF(table);

static const struct {
    const char *alias;
    const char *key;
} aliases[] = {{"file_name", "filename"}, {"contiguous_dump", "continuous_dump"}};

static const struct setting *find(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (strcmp(key, aliases[i].alias) == 0)
            key = aliases[i].key;
    for (const struct setting *setting = table; setting < table_end; setting++)
        if (strcmp(key, setting->key) == 0)
            return setting;
    return NULL;
}

const char *settings_canonical_key(const char *key)
{
    const struct setting *setting = find(key);
    return setting ? setting->key : NULL;
}

const char *settings_choice(const char *key, size_t index)
{
    static const char *const booleans[] = {"true", "false"};
    const struct setting *setting = find(key);
    if (!setting || index >= COUNT_OF(setting->choices))
        return NULL;
    return setting->type == BOOLEAN ? booleans[index] : setting->choices[index];
}

bool settings_is_process_key(const char *key)
{
    const struct setting *setting = find(key);
    return setting && setting->group == PROCESS;
}

static bool refuse_key(const char *key, struct error *error)
{
    const struct setting *nearest = table;
    struct buffer all = {0};
    for (const struct setting *setting = table; setting < table_end; setting++) {
        if (text_distance(key, setting->key) < text_distance(key, nearest->key))
            nearest = setting;
        buffer_printf(&all, setting == table ? "%s" : ", %s", setting->key);
    }
    if (text_distance(key, nearest->key) <= MAX(strlen(nearest->key) / 2, 2))
        error_set(error, "unknown setting '%.200s': did you mean '%s'? The settings are %s", key,
                  nearest->key, buffer_text(&all));
    else
        error_set(error, "unknown setting '%.200s'. The settings are %s", key, buffer_text(&all));
    buffer_free(&all);
    return false;
}

static bool parse_boolean(const char *text, bool *value)
{
    bool is_true = strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
    if (!is_true && strcasecmp(text, "false") != 0 && strcmp(text, "0") != 0)
        return false;
    *value = is_true;
    return true;
}

static bool parse_choice(const struct setting *setting, const char *text, unsigned *value)
{
    for (unsigned i = 0; i < COUNT_OF(setting->choices); i++) {
        if (strcmp(text, setting->choices[i]) == 0) {
            *value = i;
            return true;
        }
    }
    return false;
}

static bool parse_keep_last(const char *text, struct keep_last *value)
{
    struct keep_last keep = {0};
    bool is_off = !text[0] || strcmp(text, "all") == 0 || strcmp(text, "0") == 0;
    bool has_unit = text[0] && !strchr("0123456789.", text[strlen(text) - 1]);
    if (!is_off &&
        !(has_unit && (parse_size(text, &keep.bytes) || parse_duration(text, &keep.ns)) &&
          (keep.bytes || keep.ns > 0)))
        return false;
    *value = keep;
    return true;
}

static bool parse_bounded(const struct setting *setting, const char *text, uint64_t *value)
{
    uint64_t number;
    if (!(setting->type == SIZE ? parse_size(text, &number) : parse_count(text, &number)) ||
        number < setting->least || number > setting->most)
        return false;
    *value = number;
    return true;
}

static bool parse(const struct setting *setting, const char *text, void *field)
{
    switch (setting->type) {
    case BOOLEAN:
        return parse_boolean(text, field);
    case PATH:
    case OPTIONAL_PATH:
        return (text[0] || setting->type == OPTIONAL_PATH) && strlen(text) < setting->size &&
               text_copy(field, setting->size, text_of(text));
    case CHOICE:
        return parse_choice(setting, text, field);
    case DURATION:
        return parse_duration(text, field);
    case KEEP_LAST:
        return parse_keep_last(text, field);
    default:
        return parse_bounded(setting, text, field);
    }
}

static bool refuse_value(const struct setting *setting, const char *text, struct error *error)
{
    static const char *const wanted[] = {
        [BOOLEAN] = "true or false",
        [PATH] = "a path that is neither empty nor too long",
        [OPTIONAL_PATH] = "a shorter path",
        [DURATION] = "seconds, or a time such as 250ms",
        [SIZE] = "a size from 256KiB to 1GiB",
        [KEEP_LAST] = "a size such as 500MB, a time such as 10min, or all",
    };
    char made[96];
    if (setting->type == CHOICE)
        snprintf(made, sizeof made, "%s or %s", setting->choices[0], setting->choices[1]);
    else
        snprintf(made, sizeof made, "a whole number from %" PRIu64 " to %" PRIu64, setting->least,
                 setting->most);
    return error_set(error, "bad value '%.200s' for %s: it takes %s", text, setting->key,
                     wanted[setting->type] ? wanted[setting->type] : made);
}

static bool is_mxnet_private_key(const char *key)
{
    return strlen(key) > 4 && strncmp(key, "__", 2) == 0 && text_has_suffix(key, "__");
}

bool settings_set(struct settings *settings, const char *key, const char *value,
                  struct error *error)
{
    if (!key || !value)
        return error_set(error, "a setting's key and value must not be null");
    const struct setting *setting = find(key);
    if (!setting)
        return is_mxnet_private_key(key) || refuse_key(key, error);
    /* Here, as the drain would wait for the loader's lock if our caller held it. */
    if (setting->type == PATH && text_has_suffix(value, perfetto_format.extension))
        zlib_load();
    return parse(setting, value, (char *)settings + setting->offset) ||
           refuse_value(setting, value, error);
}

bool settings_assign(struct settings *settings, const char *assignment, struct error *error)
{
    char key[256];
    const char *equals = strchr(assignment, '=');
    if (!equals)
        return error_set(error, "'%.200s' is not of the form key=value", assignment);
    text_copy(key, sizeof key, (struct text){assignment, (size_t)(equals - assignment)});
    return settings_set(settings, key, equals + 1, error);
}

static void put_keep_last(const struct keep_last *keep, struct buffer *out)
{
    if (keep->bytes)
        buffer_printf(out, "%" PRIu64 "B", keep->bytes);
    else if (keep->ns)
        buffer_printf_c(out, "%.15gs", (double)keep->ns / NS_PER_S);
    else
        buffer_put_text(out, "all");
}

bool settings_get(const struct settings *settings, const char *key, struct buffer *value,
                  struct error *error)
{
    if (!key)
        return error_set(error, "a setting's key must not be null");
    const struct setting *setting = find(key);
    if (!setting)
        return refuse_key(key, error);
    const void *field = (const char *)settings + setting->offset;
    if (setting->type == BOOLEAN)
        buffer_put_text(value, *(const bool *)field ? "true" : "false");
    else if (setting->type == PATH || setting->type == OPTIONAL_PATH)
        buffer_put_text(value, field);
    else if (setting->type == CHOICE)
        buffer_put_text(value, setting->choices[*(const unsigned *)field]);
    else if (setting->type == DURATION)
        buffer_put_json_double(value, (double)*(const int64_t *)field / NS_PER_S);
    else if (setting->type == KEEP_LAST)
        put_keep_last(field, value);
    else
        buffer_printf(value, "%" PRIu64, *(const uint64_t *)field);
    return true;
}

bool settings_check(const struct settings *settings, struct error *error)
{
    if (settings->continuous_dump && settings->dump_period_ns <= 0)
        return error_set(error, "dump_period must be above 0 while continuous_dump is on");
    if (settings->full_timeout_ns < 0)
        return error_set(error, "full_timeout must not be negative");
    if (settings->profile_process != 0)
        return error_set(error, "profile_process=server is not a setting to keep: it sends one "
                                "call of set_config() or opscope_configure() to the servers");
    return true;
}

bool settings_check_for_run(const struct settings *settings, bool is_filename_given,
                            const char *trace_path, struct error *error)
{
    if (is_filename_given)
        return error_set(error, "the file of `opscope run` cannot be changed while it runs");
    if (keep_last_is_set(settings->keep_last) && !text_has_suffix(trace_path, ".ops"))
        return error_set(error, "keep_last needs a trace whose name ends in .ops, not '%s'",
                         path_base_name(trace_path));
    return true;
}

void settings_set_defaults(struct settings *settings)
{
    *settings = (struct settings){0};
    for (const struct setting *setting = table; setting < table_end; setting++)
        parse(setting, setting->default_value, (char *)settings + setting->offset);
}

static bool read_mxnet_number(const char *variable, uint64_t *number)
{
    const char *text = secure_getenv(variable);
    if (!text || !text[0])
        return false;
    if (parse_count(text + (text[0] == '-'), number))
        return true;
    warn("ignoring %s: '%.200s' is not a whole number", variable, text);
    return false;
}

static void read_variable(struct settings *settings, const char *key)
{
    char variable[64] = "OPSCOPE_";
    char *to = variable + strlen(variable);
    for (const char *from = key; *from; from++)
        *to++ = (char)(*from == '_' ? '_' : *from - 'a' + 'A');
    const char *value = secure_getenv(variable);
    if (!value || !value[0])
        return;
    struct error error;
    struct settings changed = *settings;
    if (settings_set(&changed, key, value, &error) && settings_check(&changed, &error))
        *settings = changed;
    else
        warn("ignoring %s: %s", variable, error.text);
}

void settings_read_environment(struct settings *settings)
{
    uint64_t number;
    if (read_mxnet_number("MXNET_PROFILER_AUTOSTART", &number))
        settings->autostart = number != 0;
    if (read_mxnet_number("MXNET_PROFILER_MODE", &number)) {
        settings->profile_symbolic = number & 1;
        settings->profile_imperative = number & 2;
        settings->profile_api = number & 4;
        settings->profile_memory = number & 8;
    }
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        read_variable(settings, aliases[i].alias);
    for (const struct setting *setting = table; setting < table_end; setting++)
        read_variable(settings, setting->key);
}

static void copy_group(struct settings *to, const struct settings *from, enum group group)
{
    for (const struct setting *setting = table; setting < table_end; setting++)
        if (setting->group == group)
            memcpy((char *)to + setting->offset, (const char *)from + setting->offset,
                   setting->size);
}

void settings_copy_mxnet_keys(struct settings *to, const struct settings *from)
{
    copy_group(to, from, MXNET);
}

void settings_copy_process_keys(struct settings *to, const struct settings *from)
{
    copy_group(to, from, PROCESS);
}

void settings_describe(struct buffer *out)
{
    for (const struct setting *setting = table; setting < table_end; setting++) {
        char assignment[96];
        snprintf(assignment, sizeof assignment, "%s=%s", setting->key, setting->default_value);
        buffer_printf(out, strlen(assignment) > 24 ? "  %s\n%28s" : "  %-26s%s", assignment, "");
        buffer_printf(out, "%s\n", setting->meaning);
    }
}
