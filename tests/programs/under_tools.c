/* Scenes for tests/test_tools_out.py. The first argument picks one. */
#include <errno.h>
#include <opscope/mxnet.h>
#include <opscope/opscope.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))

static opscope_name user(const char *name)
{
    return opscope_intern("user", name);
}

static opscope_name op(const char *name)
{
    return opscope_intern_operator(name, "cpu/0", OPSCOPE_IMPERATIVE);
}

static void brief(opscope_name name)
{
    opscope_end(opscope_begin(name));
}

static void on_thread(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, argument) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

/* ---- The same as every_object() of the Python test ---- */

static void *work_on_job(void *job)
{
    CHECK(opscope_set_thread_name("worker") == 0);
    opscope_end(opscope_job_begin(*(opscope_job *)job));
    return NULL;
}

static void objects(void)
{
    CHECK(opscope_set_thread_name("MainThread") == 0);
    opscope_domain *domain = opscope_domain_create("net");
    opscope_task *task = opscope_task_create(domain, "task");
    opscope_frame *frame = opscope_frame_create(domain, "frame");
    opscope_event *event = opscope_event_create("event");
    opscope_counter *counter = opscope_counter_create(domain, "counter");
    opscope_frame_start(frame);
    opscope_task_start(task);
    opscope_event_start(event);
    {
        OPSCOPE_SCOPE_NAMED(opscope_intern_api(NULL, "call"));
        OPSCOPE_OPERATOR("outer", "cpu/0", OPSCOPE_SYMBOLIC);
        brief(op("inner"));
    }
    opscope_event_stop(event);
    opscope_task_stop(task);
    opscope_frame_stop(frame);
    opscope_counter_set(counter, 5);
    opscope_counter_add(counter, -7);
    opscope_counter_add_double(counter, 0.5);
    for (int scope = OPSCOPE_MARK_GLOBAL; scope <= OPSCOPE_MARK_MARKER; scope++)
        opscope_mark(domain, "marker", (opscope_mark_scope)scope);
    CHECK(MXNVTXRangePush("orange", 0xCB4B16) == 0 && opscope_range_push("black", 0) == 0);
    CHECK(opscope_range_pop() == 0 && MXNVTXRangePop() == 0 && opscope_range_pop() < 0);

    static opscope_job jobs[1000]; /* more than one argument holds */
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        jobs[i] = opscope_job_submit(user("job"), 0, NULL, 0);
    opscope_wait wait = opscope_wait_begin(user("wait"), jobs, sizeof jobs / sizeof *jobs);
    on_thread(work_on_job, jobs);
    opscope_wait_end(wait);
}

static int count_threads(void)
{
    char line[256];
    long threads = 0;
    FILE *status = fopen("/proc/self/status", "re");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "Threads:", 8) == 0)
            threads = strtol(line + 8, NULL, 10);
    fclose(status);
    return (int)threads;
}

static void memory(void)
{
    static char blocks[3];
    opscope_name device = opscope_intern_memory("gpu/0"), name = user("keeps errno");
    errno = EILSEQ;
    opscope_allocated(device, &blocks[0], 100, 0, false, 0);
    opscope_allocated(device, &blocks[1], 20, 0, false, 0);
    opscope_freed(device, &blocks[2], false);
    opscope_freed(device, &blocks[0], true);
    brief(name);
    CHECK(errno == EILSEQ);
    opscope_pause();
    opscope_freed(device, &blocks[1], false);
    opscope_resume();
    opscope_allocated(device, &blocks[2], 3, 0, false, 0);
    opscope_wait_end(opscope_wait_begin_all(name));
    opscope_job job = opscope_job_submit(name, 0, NULL, 0);
    static opscope_job many[1000];
    for (size_t i = 0; i < sizeof many / sizeof *many; i++)
        many[i] = job;
    opscope_wait_end(opscope_wait_begin(name, many, sizeof many / sizeof *many));
    printf("%d\n", count_threads());
}

static void custom(void)
{
    opscope_span span =
        opscope_begin(opscope_intern_custom_operator("Mine", NULL, OPSCOPE_FORWARD));
    brief(op("add"));
    opscope_end(span);
    brief(op("add"));
}

static void *end_span(void *span)
{
    opscope_end(*(opscope_span *)span);
    return NULL;
}

static void *begin_span(void *span)
{
    *(opscope_span *)span = opscope_begin(op("orphan"));
    CHECK(opscope_range_push("never popped", 0) == 0);
    return NULL;
}

static void disorder(void)
{
    for (int round = 0; round < 2; round++) {
        opscope_span first = opscope_begin(op("first")), second = opscope_begin(op("second"));
        opscope_end(first);
        opscope_end(second);
        opscope_span handed = opscope_begin(op("handed"));
        on_thread(end_span, &handed);
        brief(op("bystander"));
    }
    opscope_span orphan;
    on_thread(begin_span, &orphan);
    opscope_end(orphan);
}

static void states(void)
{
    CHECK(opscope_set("filename", "states.json") == 0);
    opscope_span before = opscope_begin(op("before"));
    CHECK(opscope_start() == 0);
    opscope_span running = opscope_begin(op("running"));
    CHECK(opscope_pause() == 0);
    opscope_span paused = opscope_begin(op("paused"));
    opscope_end(running);
    CHECK(opscope_resume() == 0);
    opscope_end(paused);
    opscope_span resumed = opscope_begin(op("resumed"));
    CHECK(opscope_stop() == 0);
    opscope_end(resumed);
    brief(op("stopped"));
    opscope_end(before);
}

static opscope_span late;

__attribute__((destructor)) static void after_main(void)
{
    if (!late.opaque[0])
        return;
    opscope_end(late);
    brief(op("too late"));
}

static void forks(void)
{
    opscope_span inherited = opscope_begin(op("inherited"));
    opscope_begin(user("left open"));
    pid_t child = fork();
    if (!child) {
        opscope_end(inherited);
        brief(op("child"));
        opscope_begin(op("child's last"));
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    late = opscope_begin(op("late"));
    opscope_frame_start(opscope_frame_create(opscope_domain_create("net"), "frame"));
}

static pthread_barrier_t under_way;

static void *work_for_ever(void *unused)
{
    CHECK(opscope_range_push("whole life", 0) == 0);
    for (bool is_first = true;; is_first = false) {
        opscope_span span = opscope_begin(op("busy"));
        brief(user("within"));
        if (is_first)
            pthread_barrier_wait(&under_way);
        usleep(2000);
        opscope_end(span);
    }
    return unused;
}

static void *block_for_ever(void *unused)
{
    opscope_begin(op("stuck"));
    pthread_barrier_wait(&under_way);
    pause();
    return unused;
}

static void leave_behind(void *(*work)(void *), unsigned count)
{
    CHECK(pthread_barrier_init(&under_way, NULL, count + 1) == 0);
    for (pthread_t thread; count--;)
        CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    pthread_barrier_wait(&under_way);
}

static void busy_exit(void)
{
    leave_behind(work_for_ever, 3);
}

static void stuck_exit(void)
{
    leave_behind(block_for_ever, 1);
}

static opscope_name in_handler;
static opscope_span for_handler;
static atomic_int signals_handled;

static void on_signal(int signal)
{
    (void)signal;
    opscope_end(for_handler);
    for_handler = (opscope_span){{0, 0}};
    brief(in_handler);
    opscope_instant(in_handler, OPSCOPE_MARK_THREAD);
    opscope_sample(in_handler, ++signals_handled);
}

static void *pester(void *thread)
{
    while (signals_handled < 200) {
        pthread_kill(*(pthread_t *)thread, SIGUSR1);
        usleep(50);
    }
    return NULL;
}

static void signals(void)
{
    in_handler = user("in handler");
    opscope_name busy = op("busy");
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART},
                    NULL) == 0);
    for_handler = opscope_begin(op("ended in handler"));
    raise(SIGUSR1);
    pthread_t self = pthread_self(), other;
    CHECK(pthread_create(&other, NULL, pester, &self) == 0);
    int spans = 0;
    for (; signals_handled < 200 && spans < 20000; spans++)
        brief(busy);
    pthread_join(other, NULL);
    sigset_t all; /* as a pool's workers do */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    brief(busy);
    printf("%d %d\n", spans + 1, signals_handled);
}

/* ---- Threads that begin spans and end each other's, in any order ---- */

enum { THREADS = 4, ROUNDS = 1500, PLACES = 8, NAMES = 600 };

static opscope_span places[PLACES];
static pthread_mutex_t places_lock = PTHREAD_MUTEX_INITIALIZER;

static void *shuffle(void *seed)
{
    opscope_counter *counter = opscope_counter_create(opscope_domain_create("net"), "count");
    for (int round = 0; round < ROUNDS; round++) {
        char name[16];
        int number = rand_r(seed) % NAMES, place = rand_r(seed) % PLACES;
        snprintf(name, sizeof name, "n%d", number);
        opscope_span span = opscope_begin(number % 3 == 0   ? op(name)
                                          : number % 3 == 1 ? user(name)
                                                            : opscope_intern("event", name));
        opscope_counter_add(counter, 1);
        pthread_mutex_lock(&places_lock);
        opscope_span other = places[place];
        places[place] = span;
        pthread_mutex_unlock(&places_lock);
        opscope_end(other);
    }
    return NULL;
}

static void crowd(unsigned seed)
{
    pthread_t threads[THREADS];
    unsigned seeds[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        seeds[i] = seed * THREADS + i;
        CHECK(pthread_create(&threads[i], NULL, shuffle, &seeds[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < PLACES; i++)
        opscope_end(places[i]);
    opscope_instant(user("all ended"), OPSCOPE_MARK_THREAD);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"objects", objects},   {"memory", memory},       {"custom", custom},
                  {"disorder", disorder}, {"states", states},       {"forks", forks},
                  {"signals", signals},   {"busy_exit", busy_exit}, {"stuck_exit", stuck_exit}};
    CHECK(argc > 1);
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(argv[1], scenes[i].name) == 0)
            scenes[i].play();
    if (argc > 2)
        crowd((unsigned)strtoul(argv[2], NULL, 10));
    return 0;
}
