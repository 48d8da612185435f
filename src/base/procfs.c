#include "base/procfs.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

enum { DEEPEST_FAMILY = 1024 };
enum { STAT_PARENT = 4, STAT_START_TIME = 22 };

/* By its number in proc(5), from 3 on: "pid (name) state ...", where the name may hold anything. */
static int64_t stat_field(int64_t pid, int number)
{
    char path[64], line[1024];
    snprintf(path, sizeof path, "/proc/%" PRId64 "/stat", pid);
    const char *at = file_read_line(path, line, sizeof line) ? strrchr(line, ')') : NULL;
    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoll(at, NULL, 10) : 0;
}

int64_t procfs_parent(int64_t pid)
{
    return stat_field(pid, STAT_PARENT);
}

int64_t procfs_start_ns(int64_t pid)
{
    struct timespec uptime;
    int64_t ticks = stat_field(pid, STAT_START_TIME);
    if (ticks <= 0 || clock_gettime(CLOCK_BOOTTIME, &uptime) != 0)
        return 0;
    int64_t boot_ns = wall_ns() - (uptime.tv_sec * NS_PER_S + uptime.tv_nsec);
    return boot_ns + ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
}

bool procfs_descends_from(int64_t pid, int64_t ancestor)
{
    for (int depth = 0; pid > 0 && pid != ancestor && depth < DEEPEST_FAMILY; depth++)
        pid = procfs_parent(pid);
    return pid == ancestor;
}

/* A main thread that has exited shows no memory, though its process lives on. */
static int64_t living_thread(int64_t pid)
{
    char path[64], target;
    snprintf(path, sizeof path, "/proc/%" PRId64 "/exe", pid);
    if (readlink(path, &target, 1) >= 0)
        return pid;
    snprintf(path, sizeof path, "/proc/%" PRId64 "/task", pid);
    DIR *threads = opendir(path);
    int64_t tid = pid;
    for (const struct dirent *entry; threads && tid == pid && (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            tid = strtoll(entry->d_name, NULL, 10);
    if (threads)
        closedir(threads);
    return tid;
}

/* The first entry for which `matches` holds, for the caller to free. */
static char *find_entry(int64_t pid, const char *file, char separator,
                        bool (*matches)(const char *entry, const char *wanted), const char *wanted)
{
    char path[64], *entry = NULL;
    size_t capacity = 0;
    snprintf(path, sizeof path, "/proc/%" PRId64 "/%s", living_thread(pid), file);
    FILE *entries = fopen(path, "re");
    bool is_found = false;
    while (entries && !is_found && getdelim(&entry, &capacity, separator, entries) > 0)
        is_found = matches(entry, wanted);
    if (entries)
        fclose(entries);
    if (is_found)
        return entry;
    free(entry);
    return NULL;
}

static bool assigns(const char *entry, const char *variable)
{
    return text_has_prefix(entry, variable) && entry[strlen(variable)] == '=';
}

static bool contains(const char *entry, const char *fragment)
{
    return strstr(entry, fragment) != NULL;
}

bool procfs_getenv(int64_t pid, const char *variable, char *value, size_t capacity)
{
    char *entry = find_entry(pid, "environ", '\0', assigns, variable);
    bool is_found = entry && text_copy(value, capacity, text_of(entry + strlen(variable) + 1));
    free(entry);
    return is_found;
}

bool procfs_find_mapped(int64_t pid, const char *fragment, char path[PATH_MAX])
{
    char *entry = find_entry(pid, "maps", '\n', contains, fragment);
    const char *start = entry ? strchr(entry, '/') : NULL;
    bool is_found =
        start && (!path || text_copy(path, PATH_MAX, (struct text){start, strcspn(start, "\n")}));
    free(entry);
    return is_found;
}
