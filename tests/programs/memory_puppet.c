/* Allocates as its input says, a command to a line, with tabs between the words:
 *
 *   thread N             later commands run on this one of four threads
 *   begin CATEGORY NAME  and `end`; a category of operator, custom, layer or backward is that kind
 *   scope NAME           "" for none
 *   allocate DEVICE ADDRESS BYTES, and `free DEVICE ADDRESS`
 *   churn COUNT          allocates and frees this many blocks on cpu/0
 *   race COUNT           so do four threads at once, each freeing its neighbour's blocks
 *   frame                ends a frame, if one is open, and starts the next
 *   fork                 a child takes the commands up to `exit`, and the parent waits for it
 *   dump, pause, resume, exec, kill
 */
#include <opscope/opscope.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, MAX_WORDS = 4, MAX_DEPTH = 64 };

static struct worker {
    sem_t go;
    opscope_span open[MAX_DEPTH];
    int depth;
    _Atomic(const char *) left_for_neighbour;
} workers[THREADS];

static sem_t done;
static const char *words[MAX_WORDS];

static bool is(const char *command)
{
    return strcmp(words[0], command) == 0;
}

static uint64_t number(int word)
{
    return strtoull(words[word], NULL, 10);
}

static const void *address(uint64_t value)
{
    return (const void *)(uintptr_t)value; /* NOLINT(performance-no-int-to-ptr): never used */
}

static opscope_name span_name(const char *category, const char *name)
{
    if (strcmp(category, "operator") == 0)
        return opscope_intern_operator(name, "cpu/0", OPSCOPE_IMPERATIVE);
    if (strcmp(category, "custom") == 0)
        return opscope_intern_custom_operator(name, "cpu/0", OPSCOPE_FORWARD);
    if (strcmp(category, "layer") == 0)
        return opscope_intern_layer(name, OPSCOPE_FORWARD);
    if (strcmp(category, "backward") == 0)
        return opscope_intern_layer(name, OPSCOPE_BACKWARD);
    return opscope_intern(category, name);
}

static void churn(struct worker *self, struct worker *neighbour)
{
    opscope_name cpu = opscope_intern_memory("cpu/0");
    for (uint64_t i = 0, count = number(1); i < count; i++) {
        const char *block = address((uint64_t)(self - workers + 1) << 40 | i);
        opscope_allocated(cpu, block, 64 << i % 2, 0, false, 0);
        opscope_freed(cpu, atomic_exchange(&self->left_for_neighbour, block), false);
        opscope_freed(cpu, atomic_exchange(&neighbour->left_for_neighbour, NULL), false);
    }
    opscope_freed(cpu, atomic_exchange(&self->left_for_neighbour, NULL), false);
}

static void obey(struct worker *self)
{
    if (is("begin"))
        self->open[self->depth++] = opscope_begin(span_name(words[1], words[2]));
    else if (is("end"))
        opscope_end(self->open[--self->depth]);
    else if (is("scope"))
        opscope_set_memory_scope(*words[1] ? opscope_intern("", words[1]) : 0);
    else if (is("allocate"))
        opscope_allocated(opscope_intern_memory(words[1]), address(number(2)), number(3), 0, false,
                          0);
    else if (is("free"))
        opscope_freed(opscope_intern_memory(words[1]), address(number(2)), false);
    else if (is("churn") || is("race"))
        churn(self, is("race") ? &workers[(self - workers + 1) % THREADS] : self);
    else if (is("dump"))
        opscope_dump(false);
    else if (is("pause"))
        opscope_pause();
    else if (is("resume"))
        opscope_resume();
    else
        abort();
}

static void *serve(void *worker)
{
    for (struct worker *self = worker; sem_wait(&self->go) == 0; sem_post(&done))
        obey(self);
    return NULL;
}

/* Worker 0 is the main thread. The others start at their first command. */
static void wake(int index)
{
    static bool has_started[THREADS];
    pthread_t thread;
    if (!has_started[index]) {
        has_started[index] = true;
        sem_init(&workers[index].go, 0, 0);
        if (pthread_create(&thread, NULL, serve, &workers[index]) != 0)
            abort();
    }
    sem_post(&workers[index].go);
}

static void dispatch(int current)
{
    int woken = 0;
    for (int i = 1; i < THREADS; i++) {
        if (i == current || is("race")) {
            wake(i);
            woken++;
        }
    }
    if (current == 0 || is("race"))
        obey(&workers[0]);
    while (woken--)
        sem_wait(&done);
}

static void next_frame(void)
{
    static opscope_frame *frame;
    if (frame)
        opscope_frame_stop(frame);
    else
        frame = opscope_frame_create(opscope_domain_create("Training"), "step");
    opscope_frame_start(frame);
}

int main(int argc, char **argv)
{
    (void)argc;
    char line[256];
    int current = 0;
    sem_init(&done, 0, 0);
    setvbuf(stdin, NULL, _IONBF, 0); /* a child or the next image reads on from here */
    while (fgets(line, sizeof line, stdin)) {
        char *rest = line;
        for (int i = 0; i < MAX_WORDS; i++)
            words[i] = rest ? strsep(&rest, "\t\n") : "";
        if (is("thread"))
            current = (int)number(1);
        else if (is("frame"))
            next_frame();
        else if (is("fork"))
            fork() ? (void)wait(NULL) : (void)0;
        else if (is("exit"))
            break;
        else if (is("exec"))
            execv(argv[0], argv);
        else if (is("kill"))
            raise(SIGKILL);
        else
            dispatch(current);
    }
    return 0;
}
