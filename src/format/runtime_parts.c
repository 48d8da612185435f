#include "format/runtime_parts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/progress.h"
#include "base/quantity.h"
#include "event/rank_variables.h"
#include "format/chrome/chrome_reader.h"
#include "format/parts.h"
#include "format/runtime_filter.h"
#include "format/writer.h"

struct profile {
    uint64_t id;
    char folder[PATH_MAX];
    char about[PATH_MAX];
    char part[PATH_MAX]; /* what it becomes */
};

struct about {
    struct runtime_facts facts;
    bool is_done;
    bool is_whole;
    bool is_cut;
};

static DIR *open_parts(const char *trace_path)
{
    char path[PATH_MAX];
    return parts_file_path(path, trace_path, "") ? opendir(path) : NULL;
}

/* `parts` may be NULL, and is closed at its end. */
static bool next_profile(DIR *parts, const char *trace_path, struct profile *profile)
{
    for (const struct dirent *entry; parts && (entry = readdir(parts));) {
        char *end;
        struct stat status;
        profile->id = strtoull(entry->d_name, &end, 16);
        if (end != entry->d_name && strcmp(end, ".runtime") == 0 &&
            parts_file_path(profile->folder, trace_path, entry->d_name) &&
            lstat(profile->folder, &status) == 0 && S_ISDIR(status.st_mode) &&
            path_format(profile->about, "%s/about", profile->folder) &&
            part_path(profile->part, trace_path, profile->id, 0))
            return true;
    }
    if (parts)
        closedir(parts);
    return false;
}

static struct rank parse_rank(char *variables)
{
    char *environment[2 * LAUNCHER_KINDS + 1] = {0};
    for (size_t i = 0; variables && i + 1 < COUNT_OF(environment); i++)
        environment[i] = strsep(&variables, " ");
    return rank_in_environment(environment);
}

static void take_fact(struct about *about, const char *key, const char *value)
{
    struct runtime_facts *facts = &about->facts;
    uint64_t count = 0;
    int64_t number = parse_count(value, &count) && count < EVENT_TIME_LIMIT_NS ? (int64_t)count : 0;
    const struct {
        const char *key;
        bool *flag;
        int64_t *number;
        char *text;
    } known[] = {{"done", .flag = &about->is_done},      {"whole", .flag = &about->is_whole},
                 {"cut", .flag = &about->is_cut},        {"shapes", .flag = &facts->wants_shapes},
                 {"api", .flag = &facts->wants_api},     {"pid", .number = &facts->pid},
                 {"base_ns", .number = &facts->base_ns}, {"since_ns", .number = &facts->since_ns},
                 {"runtime", .text = facts->runtime},    {"host", .text = facts->host},
                 {"name", .text = facts->name}};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(key, known[i].key) != 0)
            continue;
        if (known[i].flag)
            *known[i].flag = number != 0;
        else if (known[i].number)
            *known[i].number = number;
        else
            text_copy(known[i].text, RUNTIME_FACT_BYTES, text_of(value));
    }
}

/* -1 for anything else, which could make a reader wait for ever. */
static int open_regular(const char *path)
{
    struct stat status;
    bool is_regular = lstat(path, &status) == 0 && S_ISREG(status.st_mode);
    return is_regular ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW) : -1;
}

static struct about read_about(const struct profile *profile)
{
    struct about about = {0};
    char line[1024];
    int fd = open_regular(profile->about);
    FILE *file = fd >= 0 ? fdopen(fd, "r") : NULL;
    while (file && fgets(line, sizeof line, file)) {
        char *value = line;
        line[strcspn(line, "\n")] = '\0';
        const char *key = strsep(&value, "=");
        if (strcmp(key, "rank") == 0)
            about.facts.rank = parse_rank(value);
        else
            take_fact(&about, key, value ? value : "");
    }
    if (file)
        fclose(file);
    else if (fd >= 0)
        close(fd);
    return about;
}

static bool find_events(const struct profile *profile, char path[PATH_MAX])
{
    bool is_found = false;
    DIR *folder = opendir(profile->folder);
    for (const struct dirent *entry; !is_found && folder && (entry = readdir(folder));)
        is_found = text_has_suffix(entry->d_name, ".json") &&
                   path_format(path, "%s/%s", profile->folder, entry->d_name);
    if (folder)
        closedir(folder);
    return is_found;
}

/* A file that is empty or unreadable gives a stream that says that events are missing. */
static bool read_profile(const struct profile *profile, struct sink *sink, struct error *error)
{
    char path[PATH_MAX];
    struct about about = read_about(profile);
    struct runtime_filter filter;
    struct error cause = {"its runtime has written nothing, as its process was killed or is not "
                          "yet done"};
    struct stat status;
    if (!find_events(profile, path))
        return true;
    if (!runtime_filter_init(&filter, &about.facts, sink))
        return error_no_memory(error);
    int fd = stat(path, &status) == 0 && status.st_size ? open_regular(path) : -1;
    struct input *input = fd >= 0 ? input_open(fd, path, &cause) : NULL;
    bool is_read = input && chrome_read(input, &filter.sink, &cause);
    if (input)
        input_close(input);
    progress_clear();
    if (!is_read)
        warn("a profile of process %lld is missing from the trace: %s", (long long)about.facts.pid,
             cause.text);
    bool is_damaged = !is_read || about.is_cut || !(about.is_done || about.is_whole);
    return runtime_filter_finish(&filter, is_damaged) || error_no_memory(error);
}

static void remove_profile(const struct profile *profile)
{
    /* First, so that what an interruption leaves is never taken for a profile without facts. */
    char events[PATH_MAX];
    if (find_events(profile, events))
        unlink(events);
    DIR *folder = opendir(profile->folder);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    if (folder)
        closedir(folder);
    rmdir(profile->folder);
}

static bool write_stream(const struct profile *profile, struct output *output, struct error *error)
{
    struct writer *writer =
        writer_create(&ops_format, output, "", (struct writer_state){.stream_id = profile->id});
    if (!writer)
        return error_no_memory(error);
    bool ok = read_profile(profile, &writer->sink, error);
    ops_format.destroy(writer);
    return ok;
}

/* The part appears whole, and from then on the profile is only a copy. */
static bool write_part(const struct profile *profile, struct error *error)
{
    char path[PATH_MAX];
    struct held_file file;
    struct output output;
    if (!path_format(path, "%s/folding", profile->folder) ||
        !held_file_open(&file, path, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW, 0666))
        return error_set_errno(error, errno, "cannot create '%s'", path);
    output_init(&output, file, path);
    bool ok = write_stream(profile, &output, error);
    bool has_stream = output.size > 0;
    if (!output_close(&output) && ok)
        ok = error_set(error, "%s", output.error.text);
    if (ok && has_stream && rename(path, profile->part) != 0)
        ok = error_set_errno(error, errno, "cannot create '%s'", profile->part);
    unlink(path);
    return ok;
}

bool runtime_parts_fold(const char *trace_path, bool is_job_running, size_t *left,
                        struct error *error)
{
    bool ok = true;
    struct profile profile;
    *left = 0;
    for (DIR *parts = open_parts(trace_path); next_profile(parts, trace_path, &profile);) {
        if (is_job_running && !read_about(&profile).is_done) {
            ++*left;
            continue;
        }
        int lock = open_regular(profile.about);
        zstd_load();
        if (!ok || (lock >= 0 && !file_try_lock(lock)) ||
            !(ok = path_exists(profile.part) || write_part(&profile, error)))
            ++*left;
        else
            remove_profile(&profile);
        if (lock >= 0)
            close(lock);
    }
    return ok;
}

bool runtime_parts_read(const char *trace_path, struct sink *sink, struct error *error)
{
    bool ok = true;
    struct profile profile;
    for (DIR *parts = open_parts(trace_path); next_profile(parts, trace_path, &profile);)
        ok = ok && (path_exists(profile.part) || read_profile(&profile, sink, error));
    return ok;
}

bool runtime_parts_write(const char *trace_path, struct output *output, struct error *error)
{
    bool ok = true;
    struct profile profile;
    for (DIR *parts = open_parts(trace_path); next_profile(parts, trace_path, &profile);)
        ok = ok && (path_exists(profile.part) || write_stream(&profile, output, error));
    return ok;
}

bool runtime_parts_in_use(const char *trace_path)
{
    bool is_in_use = false;
    struct profile profile;
    for (DIR *parts = open_parts(trace_path); next_profile(parts, trace_path, &profile);)
        is_in_use |= file_is_locked(profile.about);
    return is_in_use;
}

void runtime_parts_remove(const char *trace_path)
{
    struct profile profile;
    for (DIR *parts = open_parts(trace_path); next_profile(parts, trace_path, &profile);)
        remove_profile(&profile);
}
