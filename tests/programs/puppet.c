/* Makes the calls that a script lists, each on the thread that the script names.
 *
 * A line of stdin is THREAD, VERB and arguments, separated by tabs. Lines run one after another,
 * except that a burst goes on in the background until its thread is next needed.
 * support/model.py writes such scripts. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <opscope/opscope.h>

enum { THREADS = 8, SPANS = 4096, WORDS = 8 };

struct actor {
    pthread_t thread;
    bool alive, busy;
    sem_t asked, done;
    char *line;
};

static struct actor actors[THREADS];
static opscope_span spans[SPANS];
static opscope_domain *domain;
static opscope_task *task;
static opscope_frame *frame;
static opscope_event *event;
static opscope_counter *counter;

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "puppet: '%s' went wrong; last error: %s\n", what, opscope_last_error());
        _exit(1);
    }
}

static bool is(const char *word, const char *other)
{
    return strcmp(word, other) == 0;
}

static long number(const char *word)
{
    return strtol(word, NULL, 10);
}

static opscope_span *span_at(const char *word)
{
    require(number(word) >= 0 && number(word) < SPANS, word);
    return &spans[number(word)];
}

static opscope_name intern(const char *how, const char *category, const char *name)
{
    if (is(how, "symbolic"))
        return opscope_intern_operator(name, "gpu/0", OPSCOPE_SYMBOLIC);
    if (is(how, "imperative"))
        return opscope_intern_operator(name, "cpu/0", OPSCOPE_IMPERATIVE);
    return is(how, "api") ? opscope_intern_api(category, name) : opscope_intern(category, name);
}

static int start_object(const char *kind)
{
    if (is(kind, "task"))
        return opscope_task_start(task);
    return is(kind, "frame") ? opscope_frame_start(frame) : opscope_event_start(event);
}

static int stop_object(const char *kind)
{
    if (is(kind, "task"))
        return opscope_task_stop(task);
    return is(kind, "frame") ? opscope_frame_stop(frame) : opscope_event_stop(event);
}

static void burst(long count)
{
    for (long i = 0; i < count; i++) {
        OPSCOPE_SCOPE("burst", "outer");
        OPSCOPE_OPERATOR("inner", NULL, OPSCOPE_IMPERATIVE);
    }
}

static bool save_table(bool reset, const char *path)
{
    opscope_stats *stats = opscope_stats_take(reset);
    char *text = opscope_stats_render(stats, "json", NULL, false);
    FILE *file = fopen(path, "w");
    bool saved = text && file && fputs(text, file) >= 0;
    free(text);
    opscope_stats_destroy(stats);
    return file && fclose(file) == 0 && saved;
}

static bool copy_file(const char *from, const char *to)
{
    FILE *in = fopen(from, "rb"), *out = fopen(to, "wb");
    require(in && out, from);
    char block[4096];
    for (size_t size; (size = fread(block, 1, sizeof block, in)) > 0;)
        require(fwrite(block, 1, size, out) == size, to);
    fclose(in);
    return fclose(out) == 0;
}

/* The calls that return nothing. False if the verb is not one of them. */
static bool record(const char *verb, const char *const *args)
{
    if (is(verb, "begin"))
        *span_at(args[0]) = opscope_begin(intern(args[1], args[2], args[3]));
    else if (is(verb, "end"))
        opscope_end(*span_at(args[0]));
    else if (is(verb, "annotate"))
        opscope_arg_string(*span_at(args[0]), opscope_intern("", "note"), args[1]);
    else if (is(verb, "sample"))
        opscope_sample(opscope_intern(args[0], args[1]), number(args[2]));
    else if (is(verb, "burst"))
        burst(number(args[0]));
    else
        return is(verb, "wait") || is(verb, "exit");
    return true;
}

static bool perform(const char *verb, const char *const *args)
{
    static const struct {
        const char *verb;
        int (*call)(void);
    } controls[] = {{"start", opscope_start},
                    {"stop", opscope_stop},
                    {"pause", opscope_pause},
                    {"resume", opscope_resume}};
    for (size_t i = 0; i < sizeof controls / sizeof *controls; i++)
        if (is(verb, controls[i].verb))
            return controls[i].call() == 0 && (long)opscope_get_state() == number(args[0]);
    if (is(verb, "set"))
        return opscope_set(args[0], args[1]) == 0;
    if (is(verb, "refuse_set"))
        return opscope_set(args[0], args[1]) < 0;
    if (is(verb, "dump"))
        return opscope_dump(number(args[0])) == 0;
    if (is(verb, "start_object"))
        return start_object(args[0]) == 0;
    if (is(verb, "stop_object"))
        return stop_object(args[0]) == 0;
    if (is(verb, "refuse_stop_object"))
        return stop_object(args[0]) < 0;
    if (is(verb, "add"))
        return opscope_counter_add(counter, number(args[0])) == 0;
    if (is(verb, "mark"))
        return opscope_mark(domain, "marker", (opscope_mark_scope)number(args[0])) == 0;
    if (is(verb, "table"))
        return save_table(number(args[0]), args[1]);
    if (is(verb, "copy"))
        return copy_file(args[0], args[1]);
    return record(verb, args);
}

static void *act(void *argument)
{
    struct actor *actor = argument;
    for (bool exiting = false; !exiting;) {
        sem_wait(&actor->asked);
        char *copy = strdup(actor->line), *rest = copy;
        const char *words[WORDS];
        for (int i = 0; i < WORDS; i++)
            words[i] = rest ? strsep(&rest, "\t") : "";
        require(perform(words[1], words + 2), actor->line);
        exiting = is(words[1], "exit");
        free(copy);
        free(actor->line);
        sem_post(&actor->done);
    }
    return NULL;
}

static void wait_for(struct actor *actor)
{
    if (actor->busy)
        sem_wait(&actor->done);
    actor->busy = false;
}

static void dispatch(const char *line)
{
    require(number(line) >= 0 && number(line) < THREADS, line);
    struct actor *actor = &actors[number(line)];
    wait_for(actor);
    if (!actor->alive) {
        sem_init(&actor->asked, 0, 0);
        sem_init(&actor->done, 0, 0);
        require(pthread_create(&actor->thread, NULL, act, actor) == 0, line);
    }
    actor->line = strdup(line);
    actor->alive = actor->busy = true;
    sem_post(&actor->asked);
    if (!strstr(line, "\tburst\t"))
        wait_for(actor);
    if (strstr(line, "\texit")) {
        pthread_join(actor->thread, NULL);
        actor->alive = false;
    }
}

int main(void)
{
    domain = opscope_domain_create("domain");
    task = opscope_task_create(domain, "task");
    frame = opscope_frame_create(domain, "frame");
    event = opscope_event_create("event");
    counter = opscope_counter_create(domain, "counter");

    char line[512];
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        dispatch(line);
    }
    return 0; /* with some threads still alive, as programs do */
}
