/* Does as its arguments say, and with "-" as the lines of its standard input say, answering each.
 *
 *   set:K=V start stop dump step  the calls of those names
 *   spans:N:NAME                  so many spans
 *   open:NAME close               a span that stays open, and the end of the latest
 *   frames:N                      so many Frames, each with a span "step NUMBER" in it
 *   stats                         answers with the live statistics, on one line
 *   fork:N:NAME                   a child that records so many spans and exits; is waited for
 *   fork-kill:N:NAME              the same, but it is killed
 *   become-child                  forks; the child carries on, and the parent waits for it
 *   system:COMMAND  exec:PROGRAM  the rest of the arguments are exec's
 *   close-all  chdir:DIR  pid  exit:STATUS  _exit  abort  segv  raise:NUMBER */
#include <errno.h>
#include <fcntl.h>
#include <opscope/opscope.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static opscope_span open_spans[64];
static size_t open_count;
static char answer[1 << 16];

static void record(char *count_and_name)
{
    char *name;
    long count = strtol(count_and_name, &name, 10);
    opscope_name interned = opscope_intern("test", name + 1);
    for (long i = 0; i < count; i++)
        opscope_end(opscope_begin(interned));
}

static void record_frames(long count)
{
    opscope_domain *domain = opscope_domain_create("test");
    opscope_frame *frame = opscope_frame_create(domain, "frame");
    for (long i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "step %ld", i);
        opscope_frame_start(frame);
        opscope_end(opscope_begin(opscope_intern("test", name)));
        opscope_frame_stop(frame);
    }
    opscope_frame_destroy(frame);
    opscope_domain_destroy(domain);
}

static void record_in_child(char *count_and_name, bool is_killed)
{
    pid_t child = fork();
    if (child == 0) {
        while (open_count) /* the parent's, so these do nothing */
            opscope_end(open_spans[--open_count]);
        record(count_and_name);
        if (is_killed)
            raise(SIGKILL);
        exit(0);
    }
    waitpid(child, NULL, 0);
    snprintf(answer, sizeof answer, "%d", (int)child);
}

static void become_child(void)
{
    pid_t child = fork();
    if (child > 0)
        exit(waitpid(child, NULL, 0) < 0);
}

static int answer_with_stats(void)
{
    opscope_stats *stats = opscope_stats_take(false);
    char *text = stats ? opscope_stats_render(stats, "json", NULL, false) : NULL;
    opscope_stats_destroy(stats);
    if (!text)
        return -1;
    snprintf(answer, sizeof answer, "%s", text);
    for (char *at = answer; (at = strchr(at, '\n'));)
        *at = ' ';
    free(text);
    return 0;
}

/* Then takes the numbers for a file of its own, which must stay empty. */
static void close_all(void)
{
    for (int fd = 3; fd < 1024; fd++)
        close(fd);
    int own = open("hosts-own-file", O_RDWR | O_CREAT, 0600);
    for (int fd = own + 1; fd < 900; fd++)
        dup2(own, fd);
}

static void die(const char *how, const char *operand)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (!strcmp(how, "exit"))
        exit((int)strtol(operand, NULL, 10));
    if (!strcmp(how, "_exit"))
        _exit(0);
    if (!strcmp(how, "abort"))
        abort();
    if (!strcmp(how, "segv"))
        *(volatile int *)strchr(how, '?') = 0; // NOLINT(clang-analyzer-core.NullDereference)
    if (!strcmp(how, "raise"))
        raise((int)strtol(operand, NULL, 10));
    fprintf(stderr, "actor: cannot '%s'\n", how);
    exit(64);
}

static int obey(char *command, char **rest)
{
    char *operand = command + strcspn(command, ":");
    if (*operand)
        *operand++ = '\0';
    snprintf(answer, sizeof answer, "ok");
    if (!strcmp(command, "set")) {
        const char *key = strsep(&operand, "=");
        return opscope_set(key, operand);
    }
    if (!strcmp(command, "start"))
        return opscope_start();
    if (!strcmp(command, "stop"))
        return opscope_stop();
    if (!strcmp(command, "dump"))
        return opscope_dump(false);
    if (!strcmp(command, "step"))
        return opscope_step();
    if (!strcmp(command, "stats"))
        return answer_with_stats();
    if (!strcmp(command, "chdir"))
        return chdir(operand);
    if (!strcmp(command, "system"))
        return system(operand) ? -1 : 0; // NOLINT(cert-env33-c): a shell in between is the test
    if (!strcmp(command, "exec"))
        return execv(rest[0] = operand, rest);

    if (!strcmp(command, "spans"))
        record(operand);
    else if (!strcmp(command, "open"))
        open_spans[open_count++] = opscope_begin(opscope_intern("test", operand));
    else if (!strcmp(command, "close"))
        opscope_end(open_spans[--open_count]);
    else if (!strcmp(command, "frames"))
        record_frames(strtol(operand, NULL, 10));
    else if (!strcmp(command, "fork") || !strcmp(command, "fork-kill"))
        record_in_child(operand, command[4]);
    else if (!strcmp(command, "become-child"))
        become_child();
    else if (!strcmp(command, "close-all"))
        close_all();
    else if (!strcmp(command, "pid"))
        snprintf(answer, sizeof answer, "%d", (int)getpid());
    else
        die(command, operand);
    return 0;
}

static void converse(void)
{
    char line[8192], *no_arguments[2] = {NULL};
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        if (obey(line, no_arguments) == 0)
            puts(answer);
        else
            printf("failed: %s\n", opscope_last_error());
        fflush(stdout);
    }
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "-")) {
            converse();
        } else if (obey(argv[i], &argv[i]) != 0) {
            fprintf(stderr, "actor: %s failed: %s\n", argv[i], opscope_last_error());
            return 65;
        }
    }
    return 0;
}
