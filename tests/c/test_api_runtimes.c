/* What a runtime says beyond plain operators: custom operators, layers and optimizer steps. */
#include <stdio.h>
#include <unistd.h>

#include <opscope/adapter.h>

#include "support/recording.h"

#define CUSTOM "Custom Operator"

static void run_operator(const char *name)
{
    opscope_end(opscope_begin(opscope_intern_operator(name, "cpu/0", OPSCOPE_IMPERATIVE)));
}

static opscope_span begin_custom(const char *name, opscope_pass pass)
{
    return opscope_begin(opscope_intern_custom_operator(name, "cpu/0", pass));
}

static void operators_within_a_custom_one_take_its_name_and_count_once(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_span forward = begin_custom("MySigmoid", OPSCOPE_FORWARD);
    run_operator("_zeros");
    opscope_end(opscope_begin(opscope_intern_operator("fused", "gpu/0", OPSCOPE_SYMBOLIC)));
    record_span("user", "kept");
    opscope_end(forward);
    opscope_span backward = begin_custom("MySigmoid", OPSCOPE_BACKWARD);
    run_operator("_zeros");
    opscope_end(backward);
    run_operator("_zeros");

    const struct json *trace = finish_trace();
    only_span(trace, CUSTOM, "MySigmoid::pure_python");
    only_span(trace, CUSTOM, "MySigmoid::_zeros");
    only_span(trace, CUSTOM, "_backward_MySigmoid::pure_python");
    only_span(trace, CUSTOM, "_backward_MySigmoid::_zeros");
    only_span(trace, "operator", "_zeros");
    only_span(trace, "user", "kept");
    const struct json *fused = only_span(trace, CUSTOM, "MySigmoid::fused");
    assert_true(json_is(json_get(fused, "args"), "device", "gpu/0"));
    assert_int_equal(json_get(take_table(false), "spans")->count, 7);
}

static void the_latest_open_custom_operator_gives_the_name(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_span current = begin_custom("Outer", OPSCOPE_FORWARD);
    opscope_span inner = begin_custom("Inner", OPSCOPE_FORWARD);
    run_operator("a");
    opscope_end(inner);
    run_operator("b");
    for (int turn = 0; turn < 20; turn++) { /* more than may be open at once */
        opscope_span next = begin_custom("Relay", OPSCOPE_FORWARD);
        opscope_end(current);
        current = next;
        run_operator("c");
    }
    opscope_end(current);

    const struct json *trace = finish_trace();
    only_span(trace, CUSTOM, "Inner::a");
    only_span(trace, CUSTOM, "Inner::pure_python");
    only_span(trace, CUSTOM, "Outer::b");
    assert_int_equal(count_spans(trace, CUSTOM, "Relay::c"), 20);
}

static void *run_and_end(void *span)
{
    run_operator("elsewhere");
    opscope_end(*(opscope_span *)span);
    return NULL;
}

static void a_custom_operator_may_end_on_another_thread(void **state)
{
    (void)state;
    assert_ok(opscope_start());
    opscope_span span = begin_custom("Async", OPSCOPE_FORWARD);
    on_another_thread(run_and_end, &span);
    run_operator("after");

    const struct json *trace = finish_trace();
    only_span(trace, CUSTOM, "Async::pure_python");
    only_span(trace, "operator", "elsewhere");
    only_span(trace, "operator", "after");
}

static void custom_operators_and_layers_have_their_switches(void **state)
{
    (void)state;
    opscope_name layer = opscope_intern_layer("encoder.0", OPSCOPE_FORWARD);
    assert_ok(opscope_set("profile_all", "true"));
    assert_ok(opscope_start());
    assert_false(opscope_enabled(layer));
    assert_ok(opscope_set("profile_all", "false"));
    assert_ok(opscope_set("profile_imperative", "false"));
    assert_ok(opscope_set("profile_layers", "true"));
    opscope_end(begin_custom("Off", OPSCOPE_FORWARD));
    opscope_end(opscope_begin(layer));
    opscope_end(opscope_begin(opscope_intern_layer("encoder.0", OPSCOPE_BACKWARD)));

    const struct json *trace = finish_trace();
    assert_int_equal(count_spans(trace, CUSTOM, "Off::pure_python"), 0);
    only_span(trace, "layer", "encoder.0");
    only_span(trace, "layer,backward", "encoder.0");
}

static void interned_inputs_are_arguments_that_others_may_join(void **state)
{
    (void)state;
    opscope_name inputs = opscope_adapter_intern_inputs("[[2, 3]]", "[Float]");
    assert_ok(opscope_start());
    for (int i = 0; i < 3; i++) {
        opscope_span span = opscope_begin(opscope_intern("test", "shaped"));
        if (i == 0)
            opscope_arg_int(span, opscope_intern("", "extra"), 1);
        record_span("test", "child");
        opscope_adapter_set_inputs(span, inputs);
        if (i == 1)
            opscope_arg_int(span, opscope_intern("", "extra"), 1);
        opscope_end(span);
    }
    const struct json *trace = finish_trace();
    for (size_t i = 0; i < 3; i++) {
        const struct json *args = json_get(nth_event(trace, "X", "test", "shaped", i), "args");
        assert_true(json_is(args, "shapes", "[[2, 3]]") && json_is(args, "dtypes", "[Float]"));
        assert_int_equal(args->count, i < 2 ? 3 : 2);
        assert_null(json_find(nth_event(trace, "X", "test", "child", i), "args"));
    }
}

static void endless_inputs_leave_room_for_names(void **state)
{
    (void)state;
    char shapes[32];
    int kept = 0;
    for (int i = 0; i < 70000; i++) {
        snprintf(shapes, sizeof shapes, "[[%d]]", i);
        kept += opscope_adapter_intern_inputs(shapes, "[Float]") != 0;
    }
    assert_in_range(kept, 8000, 8192);
    assert_ok(opscope_start());
    record_span("test", "a late name");
    only_span(finish_trace(), "test", "a late name");
}

static void train(int steps, opscope_frame *frame)
{
    for (int step = 0; step < steps; step++) {
        if (frame)
            assert_ok(opscope_frame_start(frame));
        run_operator("work");
        opscope_adapter_optimizer_step();
        if (frame)
            assert_ok(opscope_frame_stop(frame));
    }
}

static void optimizer_steps_are_frames_around_their_work_and_drive_the_schedule(void **state)
{
    (void)state;
    assert_ok(opscope_set("profile_layers", "true"));
    assert_ok(opscope_set("skip_steps", "2"));
    assert_ok(opscope_start());
    train(5, NULL);

    const struct json *trace = finish_trace();
    assert_int_equal(count_spans(trace, "Optimizer,frame", "step"), 3);
    assert_int_equal(count_spans(trace, "operator", "work"), 3);
    for (size_t i = 0; i < 3; i++) {
        const struct json *step = nth_event(trace, "X", "Optimizer,frame", "step", i);
        const struct json *work = nth_event(trace, "X", "operator", "work", i);
        assert_int_equal(json_int(json_get(step, "args"), "frame"), 2 + i);
        assert_string_equal(track_name(trace, step, "thread_name"), "optimizer steps");
        assert_true(json_ns(step, "ts") < json_ns(work, "ts"));
        assert_true(span_end_ns(work) < span_end_ns(step));
    }
}

static void the_programs_own_frames_drive_the_schedule_alone(void **state)
{
    (void)state;
    opscope_domain *domain = opscope_domain_create("mine");
    opscope_frame *frame = opscope_frame_create(domain, "batch");
    assert_ok(opscope_set("profile_layers", "true"));
    assert_ok(opscope_set("skip_steps", "2"));
    assert_ok(opscope_start());
    train(5, frame);
    assert_int_equal(count_spans(finish_trace(), "operator", "work"), 3);
    assert_ok(opscope_frame_destroy(frame));
    assert_ok(opscope_domain_destroy(domain));
}

static void calls_to_step_take_over_from_the_optimizer(void **state)
{
    (void)state;
    assert_ok(opscope_set("profile_layers", "true"));
    assert_ok(opscope_set("skip_steps", "2"));
    assert_ok(opscope_start());
    for (int step = 0; step < 5; step++) {
        train(1, NULL);
        assert_ok(opscope_step());
    }
    assert_int_equal(count_spans(finish_trace(), "operator", "work"), 3);
}

static void optimizer_steps_drive_a_schedule_without_layers(void **state)
{
    (void)state;
    assert_ok(opscope_set("profile_layers", "false"));
    assert_ok(opscope_set("skip_steps", "0"));
    assert_ok(opscope_start());
    assert_false(opscope_adapter_wants() & OPSCOPE_WANTS_STEPS_READY);
    assert_ok(opscope_set("skip_steps", "2"));
    assert_true(opscope_adapter_wants() & OPSCOPE_WANTS_STEPS_READY);
    train(5, NULL);

    const struct json *trace = finish_trace();
    assert_false(opscope_adapter_wants() & OPSCOPE_WANTS_STEPS_READY);
    assert_int_equal(count_spans(trace, "operator", "work"), 3);
    assert_int_equal(count_spans(trace, "Optimizer,frame", "step"), 0);
}

static void each_recording_has_a_step_0_that_starts_with_the_model(void **state)
{
    (void)state;
    static const char *const files[] = {"first.json", "second.json", "moved.json"};
    assert_ok(opscope_set("skip_steps", "0"));
    assert_ok(opscope_set("profile_layers", "true"));
    for (size_t i = 0; i < 3; i++) {
        assert_ok(opscope_set("filename", files[i]));
        assert_ok(opscope_start());
        run_operator("set_up");
        usleep(1000); /* operators and steps are on two clocks, which agree only so well */
        opscope_adapter_model_called();
        usleep(1000);
        run_operator("forward");
        opscope_adapter_model_called();
        train(2, NULL);
        if (i != 1)
            assert_ok(opscope_adapter_close());
    }
    for (size_t i = 0; i < 3; i++) {
        const struct json *trace = load_trace(files[i]);
        const struct json *step = nth_event(trace, "X", "Optimizer,frame", "step", 0);
        int64_t start_ns = json_ns(step, "ts");
        assert_int_equal(json_int(json_get(step, "args"), "frame"), 0);
        assert_true(span_end_ns(nth_event(trace, "X", "operator", "set_up", 0)) < start_ns);
        assert_true(start_ns < json_ns(nth_event(trace, "X", "operator", "forward", 0), "ts"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDING_TEST(operators_within_a_custom_one_take_its_name_and_count_once),
        RECORDING_TEST(the_latest_open_custom_operator_gives_the_name),
        RECORDING_TEST(a_custom_operator_may_end_on_another_thread),
        RECORDING_TEST(custom_operators_and_layers_have_their_switches),
        RECORDING_TEST(interned_inputs_are_arguments_that_others_may_join),
        RECORDING_TEST(endless_inputs_leave_room_for_names),
        RECORDING_TEST(optimizer_steps_are_frames_around_their_work_and_drive_the_schedule),
        RECORDING_TEST(the_programs_own_frames_drive_the_schedule_alone),
        RECORDING_TEST(calls_to_step_take_over_from_the_optimizer),
        RECORDING_TEST(optimizer_steps_drive_a_schedule_without_layers),
        RECORDING_TEST(each_recording_has_a_step_0_that_starts_with_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
