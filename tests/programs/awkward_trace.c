/* Records what viewers find hardest: overlapping and cross-thread spans, spans of no length, deep
 * nesting, odd names and values, a forked child, and spans that never end. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <opscope/opscope.h>

enum { THREADS = 3, SLOTS = 12, STEPS = 3000 };

static pthread_mutex_t slots_lock = PTHREAD_MUTEX_INITIALIZER;
static opscope_span slots[SLOTS];

/* Each step ends whichever span is in a random slot, whoever began it, and puts a new one there. */
static void *tangle(void *seed_pointer)
{
    uint32_t seed = *(uint32_t *)seed_pointer;
    opscope_set_thread_name("the \"same\" name\n");
    OPSCOPE_FUNCTION("threads");
    for (int step = 0; step < STEPS; step++) {
        seed = seed * 1664525 + 1013904223;
        opscope_span span = opscope_begin(opscope_intern("threads", seed >> 31 ? "odd" : "even"));
        opscope_end(opscope_begin(opscope_intern("threads", "empty")));
        pthread_mutex_lock(&slots_lock);
        opscope_span *slot = &slots[(seed >> 16) % SLOTS];
        opscope_span earlier = *slot;
        *slot = span;
        pthread_mutex_unlock(&slots_lock);
        opscope_end(earlier);
    }
    return NULL;
}

static void nest(int depth)
{
    OPSCOPE_FUNCTION("deep");
    if (depth > 1)
        nest(depth - 1);
}

static void record_odd_names(void)
{
    static char long_name[3000];
    memset(long_name, 'n', sizeof long_name - 1);
    const char *names[] = {"",          "\"\\",      "\x01\t\n\x7f", "名前 😀", "bad \xff\xc3",
                           "</script>", "__proto__", long_name};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        opscope_span span = opscope_begin(opscope_intern("names", names[i]));
        opscope_arg_string(span, opscope_intern("", names[i]), names[i]);
        opscope_arg_double(span, opscope_intern("", "nan"), NAN);
        opscope_arg_double(span, opscope_intern("", "tiny"), 1e-300);
        opscope_arg_int(span, opscope_intern("", "least"), INT64_MIN);
        opscope_end(opscope_begin(opscope_intern(names[i], "category")));
        opscope_sample(opscope_intern("counters", names[i]), -5000000000);
        opscope_instant(opscope_intern("instants", names[i]), (opscope_mark_scope)(i % 5));
        opscope_end(span);
    }
}

int main(void)
{
    pid_t child = fork();
    if (child < 0)
        return 1;
    opscope_begin(opscope_intern("open", "around everything"));
    record_odd_names();
    nest(200);
    if (child == 0)
        return 0;

    pthread_t threads[THREADS];
    uint32_t seeds[THREADS] = {1, 2, 3};
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, tangle, &seeds[i]) != 0)
            return 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    opscope_span ended = opscope_begin(opscope_intern("open", "ended"));
    opscope_begin(opscope_intern("open", "outlives its parent"));
    opscope_end(ended);
    return waitpid(child, NULL, 0) != child;
}
