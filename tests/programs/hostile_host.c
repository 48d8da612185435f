/* Hosts that make a profiler's life hard. The argument picks one. Each prints how many spans named
 * "work" it made. Settings and autostart come from the environment. */
#include <errno.h>
#include <opscope/opscope.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static opscope_name work_name;
static _Atomic long made;
static atomic_bool is_over;
static pthread_barrier_t barrier;
static pthread_key_t late_key;

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "hostile_host: %s\n", what);
        _exit(1);
    }
}

static void work(long count)
{
    for (long i = 0; i < count; i++)
        opscope_end(opscope_begin(work_name));
    made += count;
}

static pthread_t start_thread(void *(*function)(void *))
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, (size_t)128 << 10);
    require(pthread_create(&thread, &small, function, NULL) == 0, "cannot start a thread");
    pthread_attr_destroy(&small);
    return thread;
}

static void *work_in_a_crowd(void *unused)
{
    work(1);
    pthread_barrier_wait(&barrier);
    work(999);
    pthread_barrier_wait(&barrier);
    return unused;
}

static void live_threads(void)
{
    enum { THREADS = 1000 };
    static pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(work_in_a_crowd);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void *work_once(void *unused)
{
    work(1);
    return unused;
}

static long peak_kib(void)
{
    char line[256];
    long kib = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0)
            kib = strtol(line + 6, NULL, 10);
    fclose(status);
    return kib;
}

static void short_threads(void)
{
    enum { THREADS = 100000, AT_ONCE = 20 };
    long before_kib = peak_kib();
    for (int done = 0; done < THREADS; done += AT_ONCE) {
        pthread_t threads[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++)
            threads[i] = start_thread(work_once);
        for (int i = 0; i < AT_ONCE; i++)
            pthread_join(threads[i], NULL);
    }
    printf("%ld ", peak_kib() - before_kib);
}

static void *work_until_over(void *unused)
{
    opscope_domain *domain = opscope_domain_create("test");
    for (unsigned round = 0; !is_over; round++) {
        char name[32];
        snprintf(name, sizeof name, "name %u", round % 5000);
        opscope_task_destroy(opscope_task_create(domain, name));
        opscope_set("record_shapes", round % 2 ? "true" : "false");
        work(100);
    }
    return unused;
}

/* The other threads are interning, reconfiguring and recording as each fork happens. */
static void forks(void)
{
    pthread_t threads[] = {start_thread(work_until_over), start_thread(work_until_over)};
    opscope_span inherited = opscope_begin(opscope_intern("test", "parent's"));
    for (int i = 0; i < 50; i++) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            opscope_end(inherited);
            for (int j = 0; j < 10; j++)
                opscope_end(opscope_begin(opscope_intern("test", "child's")));
            exit(opscope_dump(false) != 0);
        }
        require(waitpid(child, &status, 0) == child && status == 0, "a child failed");
    }
    opscope_end(inherited);
    is_over = true;
    for (size_t i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

/* A fork that runs no handlers. The child must leave the parent's chunk alone. */
static void raw_fork(void)
{
    opscope_span span = opscope_begin(work_name);
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        opscope_end(span);
        work(100000);
        exit(0);
    }
    int status;
    require(waitpid(child, &status, 0) == child && status == 0, "the child failed");
    opscope_end(span);
    made++;
}

static void on_signal(int number)
{
    (void)number;
    errno = 12345;
    work(1);
    require(errno == 12345, "errno was changed");
}

static void signals(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    work(3000000);
    signal(SIGALRM, SIG_IGN);
}

static long thread_count(void)
{
    struct stat tasks;
    return stat("/proc/self/task", &tasks) == 0 ? (long)tasks.st_nlink - 2 : -1;
}

static void first_event_in_handler(void)
{
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    require(thread_count() == 1, "a thread was started from a signal handler");
    work(1000);
    require(thread_count() == 2, "the drain was never started");
}

static void record_in_every_round(void *value)
{
    work(1);
    pthread_setspecific(late_key, value);
}

static void *leave_a_destructor(void *unused)
{
    pthread_setspecific(late_key, &late_key);
    return unused;
}

static void late_destructors(void)
{
    pthread_key_create(&late_key, record_in_every_round);
    pthread_join(start_thread(leave_a_destructor), NULL);
}

static void main_thread_exits(void)
{
    work(10);
    pthread_exit(NULL);
}

static void *work_for_ever(void *unused)
{
    for (;;)
        opscope_end(opscope_begin(opscope_intern("test", "endless")));
    return unused;
}

static void exit_while_recording(void)
{
    start_thread(work_for_ever);
    work(200000);
}

static void locks_its_memory(void)
{
    work(1);
    long before_kib = peak_kib();
    require(mlockall(MCL_CURRENT | MCL_FUTURE) == 0, "cannot lock memory");
    work(1000);
    printf("%ld ", peak_kib() - before_kib);
}

static void exit_at_once(int number)
{
    exit(number == SIGALRM ? 0 : 1); // NOLINT(bugprone-signal-handler,cert-sig30-c): many hosts do
}

static void exits_from_a_handler(void)
{
    work(10);
    signal(SIGALRM, exit_at_once);
    ualarm(20000, 0);
    for (;;)
        opscope_dump(false);
}

/* As a program built around ppoll() does. */
static void blocks_a_handled_signal(void)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    signal(SIGUSR1, on_signal);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    work(1000000);
}

static volatile sig_atomic_t children_made, is_child;

static void fork_and_return(int number)
{
    int status = 0;
    if (number != SIGALRM || children_made++ >= 40)
        return;
    is_child = fork() == 0;
    if (!is_child)
        wait(&status);
    require(status == 0, "a child failed");
}

static void forks_in_a_handler(void)
{
    work(1);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = fork_and_return}, NULL);
    ualarm(5000, 5000);
    while (children_made < 40 && !is_child)
        work(1);
    if (is_child)
        _exit(0);
    signal(SIGALRM, SIG_IGN);
}

static void flat_out(void)
{
    work(2000000);
}

static bool is_late_wanted;

/* After main(), and after every exit handler. */
__attribute__((destructor(101))) static void report(void)
{
    if (is_late_wanted)
        work(1);
    printf("%ld\n", made);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } hosts[] = {
        {"live_threads", live_threads},
        {"short_threads", short_threads},
        {"forks", forks},
        {"raw_fork", raw_fork},
        {"signals", signals},
        {"first_event_in_handler", first_event_in_handler},
        {"late_destructors", late_destructors},
        {"main_thread_exits", main_thread_exits},
        {"exit_while_recording", exit_while_recording},
        {"locks_its_memory", locks_its_memory},
        {"exits_from_a_handler", exits_from_a_handler},
        {"blocks_a_handled_signal", blocks_a_handled_signal},
        {"forks_in_a_handler", forks_in_a_handler},
        {"flat_out", flat_out},
    };
    work_name = opscope_intern("test", "work");
    for (size_t i = 0; argc == 2 && i < sizeof hosts / sizeof *hosts; i++) {
        if (strcmp(argv[1], hosts[i].name) == 0) {
            is_late_wanted = hosts[i].run == late_destructors;
            hosts[i].run();
            return 0;
        }
    }
    return 2;
}
