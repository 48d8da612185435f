/* Records every kind of event, with settings from the environment.
 *
 * usage: ops_workload ROUNDS BURST [kill]
 * A round has one event of each kind and BURST plain spans, and ends its block with a dump. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <opscope/adapter.h>

static void require(int status)
{
    if (status != 0) {
        fprintf(stderr, "ops_workload: %s\n", opscope_last_error());
        exit(1);
    }
}

static opscope_span begin(const char *name)
{
    return opscope_begin(opscope_intern("work", name));
}

static opscope_name key(const char *name)
{
    return opscope_intern("", name);
}

static void nest(long round)
{
    opscope_span outer = begin("outer");
    opscope_span inner = opscope_begin(opscope_intern_operator("add", "gpu/1", OPSCOPE_SYMBOLIC));
    opscope_arg_int(outer, key("round"), -1);
    opscope_arg_int(outer, key("round"), round);
    opscope_arg_double(inner, key("scale"), 0.5);
    opscope_arg_bool(inner, key("fused"), true);
    opscope_arg_string(inner, key("shape"), "2\u00d73");
    opscope_end(inner);
    opscope_end(outer);
}

static void overlap(void)
{
    opscope_span first = begin("first");
    opscope_span second = begin("second");
    opscope_end(begin("within both"));
    opscope_end(first);
    opscope_end(begin("within second"));
    opscope_end(second);
}

static void *end_handed_span(void *span)
{
    opscope_set_thread_name("hired");
    opscope_end(begin("helping"));
    opscope_set_thread_name("helper");
    opscope_end(*(opscope_span *)span);
    return NULL;
}

static void hand_over(void)
{
    pthread_t thread;
    opscope_span span = begin("handed over");
    require(pthread_create(&thread, NULL, end_handed_span, &span));
    require(pthread_join(thread, NULL));
}

static void allocate_and_point(long round)
{
    static char blocks[2];
    opscope_name memory = opscope_intern_memory("cpu/0"), arrow = opscope_intern("work", "arrow");
    int64_t start_ns = opscope_now_ns();
    opscope_span from = begin("from");
    uint64_t flow = opscope_adapter_flow_start(from, arrow);
    opscope_allocated(memory, &blocks[round % 2], 100 + (size_t)round, 512, round > 0, key("x"));
    opscope_end(from);
    opscope_span to = begin("to");
    opscope_adapter_flow_end(to, arrow, flow);
    opscope_freed(memory, &blocks[1 - round % 2], true);
    opscope_end(to);
    opscope_adapter_report(key("device"), opscope_intern("work", "reported"), start_ns,
                           opscope_now_ns(), key("round"), round);
}

static void burst(long count)
{
    opscope_name name = opscope_intern("work", "burst");
    for (long i = 0; i < count; i++)
        opscope_end(opscope_begin(name));
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    long rounds = strtol(argv[1], NULL, 10);
    require(opscope_start());
    opscope_span never_ended = begin("never ended");
    opscope_arg_string(never_ended, key("why"), "left open");
    opscope_span all_rounds = begin("all rounds");
    opscope_span straddling = {{0, 0}};
    for (long round = 0; round < rounds; round++) {
        opscope_set_thread_name(round % 2 ? "odd" : "even");
        opscope_span previous = straddling;
        straddling = begin("straddling");
        opscope_arg_int(straddling, key("round"), round);
        opscope_end(previous);
        nest(round);
        overlap();
        hand_over();
        allocate_and_point(round);
        opscope_sample(opscope_intern("level", "queue"), 3 - round);
        opscope_sample_double(opscope_intern("level", "loss"), 1.0 / (double)(round + 3));
        opscope_instant(opscope_intern("note", "tick"), (opscope_mark_scope)(round % 5));
        burst(strtol(argv[2], NULL, 10));
        if (round + 1 < rounds)
            require(opscope_dump(false));
    }
    opscope_end(straddling);
    opscope_end(all_rounds);
    if (argc > 3 && strcmp(argv[3], "kill") == 0)
        raise(SIGKILL);
    return 0;
}
