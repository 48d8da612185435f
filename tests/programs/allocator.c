/* An allocator that does as its arguments say, in order:
 *
 *     +DEVICE,ADDRESS,REQUESTED,ACTUAL,REUSED,SCOPE,LABEL    ("-" for no scope or label)
 *     -DEVICE,ADDRESS,TO_POOL
 *     start  stop  dump  fork  cuda
 *
 * After "fork" the child takes the rest, and the parent waits for it. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <opscope/opscope.h>

static size_t next_number(char **rest)
{
    return strtoull(strsep(rest, ","), NULL, 10);
}

static opscope_name next_name(char **rest)
{
    const char *text = strsep(rest, ",");
    return strcmp(text, "-") == 0 ? 0 : opscope_intern("", text);
}

static void change(char *order)
{
    static char heap[4096];
    char *rest = order + 1;
    opscope_name memory = opscope_intern_memory(strsep(&rest, ","));
    const char *address = heap + next_number(&rest);
    if (order[0] == '-') {
        opscope_freed(memory, address, next_number(&rest));
        return;
    }
    size_t requested = next_number(&rest), actual = next_number(&rest), reused = next_number(&rest);
    opscope_set_memory_scope(next_name(&rest));
    opscope_allocated(memory, address, requested, actual, reused, next_name(&rest));
}

static int obey(char *order)
{
    if (strcmp(order, "start") == 0)
        return opscope_start();
    if (strcmp(order, "stop") == 0)
        return opscope_stop();
    if (strcmp(order, "dump") == 0)
        return opscope_dump(false);
    if (strcmp(order, "cuda") == 0)
        return dlopen("libcuda.so.1", RTLD_LAZY) ? 0 : -1;
    if (strcmp(order, "fork") != 0)
        change(order);
    else if (fork() != 0)
        exit(wait(NULL) < 0);
    return 0;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (obey(argv[i]) != 0) {
            fprintf(stderr, "%s: %s\n", argv[i], opscope_last_error());
            return 1;
        }
    }
    return 0;
}
