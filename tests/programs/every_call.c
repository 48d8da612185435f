/* Uses every function and macro of opscope.h and checks every result, as a careful user would.
 * Valid as C and as C++, with OPSCOPE_DISABLE and without. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <opscope/opscope.h>

#define CHECK(condition) check(condition, #condition)

static void check(bool passed, const char *condition)
{
    if (!passed) {
        fprintf(stderr, "%s: %s\n", condition, opscope_last_error());
        exit(1);
    }
}

static void use_macros(const char *only_used_by_a_macro)
{
    const opscope_name named = opscope_intern("macro", "named");
    OPSCOPE_SCOPE("macro", only_used_by_a_macro);
    OPSCOPE_FUNCTION("macro");
    OPSCOPE_OPERATOR("dot", "cpu/0", OPSCOPE_SYMBOLIC);
    OPSCOPE_API_CALL();
    {
        OPSCOPE_SCOPE_NAMED(named);
    }
}

static void use_spans(void)
{
    opscope_name name = opscope_intern("plain", "span");
    opscope_span span = opscope_begin(name);
    if (opscope_enabled(name))
        opscope_arg_string(span, opscope_intern("", "string"), "text");
    opscope_arg_int(span, opscope_intern("", "int"), 1);
    opscope_arg_double(span, opscope_intern("", "double"), 0.5);
    opscope_arg_bool(span, opscope_intern("", "bool"), true);
    opscope_end(span);
    opscope_end(opscope_begin(opscope_intern_operator("add", NULL, OPSCOPE_IMPERATIVE)));
    opscope_end(opscope_begin(opscope_intern_api(NULL, "call")));
    opscope_end(opscope_begin(opscope_intern_custom_operator("Mine", NULL, OPSCOPE_FORWARD)));
    opscope_end(opscope_begin(opscope_intern_layer("net.fc", OPSCOPE_BACKWARD)));
    opscope_sample(opscope_intern("plain", "sample"), 1);
    opscope_sample_double(opscope_intern("plain", "sample"), 1.5);
    opscope_instant(opscope_intern("plain", "instant"), OPSCOPE_MARK_THREAD);
}

static void use_memory(void)
{
    static char block[8];
    opscope_name memory = opscope_intern_memory("cpu/0");
    opscope_name outer = opscope_set_memory_scope(opscope_intern("", "scope:"));
    opscope_allocated(memory, block, sizeof block, 0, false, opscope_intern("", "block"));
    opscope_freed(memory, block, false);
    opscope_set_memory_scope(outer);
}

/* chrome://tracing rounds to microseconds when it nests spans, and then misplaces their arrows. */
static void let_time_pass(void)
{
    for (clock_t until = clock() + CLOCKS_PER_SEC / 100000; clock() < until;)
        continue;
}

static void use_jobs(void)
{
    opscope_name name = opscope_intern("plain", "job"), call = opscope_intern("plain", "wait");
    opscope_name stream = opscope_intern_stream("stream", OPSCOPE_IN_ORDER);
    let_time_pass();
    opscope_job first = opscope_job_submit(name, 0, NULL, 0);
    let_time_pass();
    opscope_job second = opscope_job_submit(name, stream, &first, 1);
    let_time_pass();
    opscope_job_depend(second, first);
    let_time_pass();
    opscope_end(opscope_job_begin(first));
    int64_t start_ns = opscope_now_ns();
    let_time_pass();
    opscope_job_report(second, start_ns, opscope_now_ns());
    opscope_wait_end(opscope_wait_begin(call, &second, 1));
    let_time_pass();
    opscope_wait_end(opscope_wait_begin_stream(call, stream));
    let_time_pass();
    opscope_wait_end(opscope_wait_begin_all(call));
    let_time_pass();
}

static void use_objects(void)
{
    opscope_domain *domain = opscope_domain_create("domain");
    opscope_task *task = opscope_task_create(domain, "task");
    opscope_frame *frame = opscope_frame_create(domain, "frame");
    opscope_event *event = opscope_event_create("event");
    opscope_counter *counter = opscope_counter_create(domain, "counter");
    CHECK(domain && task && frame && event && counter);
    CHECK(opscope_task_start(task) == 0 && opscope_task_stop(task) == 0);
    CHECK(opscope_frame_start(frame) == 0 && opscope_frame_stop(frame) == 0);
    CHECK(opscope_event_start(event) == 0 && opscope_event_stop(event) == 0);
    CHECK(opscope_counter_set(counter, 1) == 0 && opscope_counter_add(counter, 1) == 0);
    CHECK(opscope_counter_set_double(counter, 0.5) == 0);
    CHECK(opscope_counter_add_double(counter, 0.25) == 0);
    CHECK(opscope_mark(domain, "marker", OPSCOPE_MARK_GLOBAL) == 0);
    CHECK(opscope_range_push("range", 0xff0000) == 0 && opscope_range_pop() == 0);

    uint64_t count;
    double rate;
    CHECK(opscope_frame_rate(frame, &count, &rate) == 0);
    CHECK(count <= 1 && rate >= 0);
    CHECK(opscope_task_destroy(task) == 0 && opscope_frame_destroy(frame) == 0);
    CHECK(opscope_event_destroy(event) == 0 && opscope_counter_destroy(counter) == 0);
    CHECK(opscope_domain_destroy(domain) == 0);
}

static void print_and_free(char *text)
{
    CHECK(text != NULL);
    puts(text);
    free(text);
}

static int send_to_self(void *context, const char *command, char *cause, size_t cause_size)
{
    (void)context;
    int status = opscope_apply_command(command, strlen(command));
    snprintf(cause, cause_size, "%s", opscope_last_error());
    return status;
}

int main(void)
{
    const char *keys[] = {"filename"}, *values[] = {"every_call.json"};
    CHECK(opscope_configure(1, keys, values) == 0);
    CHECK(opscope_set("profile_all", "true") == 0);
    CHECK(opscope_set_process_name("process") == 0 && opscope_set_thread_name("thread") == 0);
    CHECK(opscope_set_rank(0, 1) == 0);
    CHECK(opscope_start() == 0 && opscope_pause() == 0 && opscope_resume() == 0);
    CHECK(opscope_set_transport(send_to_self, NULL) == 0);
    CHECK(opscope_tell_servers(OPSCOPE_SERVERS_DUMP) == 0);
    use_macros("scope");
    use_spans();
    use_memory();
    use_jobs();
    use_objects();
    CHECK(opscope_step() == 0 && opscope_dump(false) == 0 && opscope_stop() == 0);
    CHECK(opscope_get_state() == OPSCOPE_STOPPED);

    puts(opscope_version());
    print_and_free(opscope_get("filename"));
    opscope_stats *stats = opscope_stats_take(false);
    CHECK(stats != NULL);
    print_and_free(opscope_stats_render(stats, NULL, NULL, false));
    opscope_stats_destroy(stats);
    return 0;
}
