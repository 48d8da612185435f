/* A program that is annotated for VTune, and knows nothing of opscope. Its argument picks a scene.
 * Built with -DPLUGIN, it is a library with its own copy of ittnotify. */
#define INTEL_ITTNOTIFY_API_PRIVATE
#include <ittnotify.h>
#include <legacy/ittnotify.h>

#include "annotated.h"

#define NAME(text) __itt_string_handle_create(text)

static __itt_domain *domain;

static void begin(const char *name)
{
    __itt_task_begin(domain, __itt_null, __itt_null, NAME(name));
}

static void end(void)
{
    __itt_task_end(domain);
}

static __itt_id numbered(unsigned long long number)
{
    return __itt_id_make(&domain, number);
}

static void start_range(unsigned long long number, const char *name)
{
    __itt_task_begin_overlapped(domain, numbered(number), __itt_null, NAME(name));
}

static void end_range(unsigned long long number)
{
    __itt_task_end_overlapped(domain, numbered(number));
}

static void prepare(void)
{
    domain = __itt_domain_create("app");
}

static void name_this_thread(const char *name)
{
    __itt_thread_set_name(name);
}

#include "annotated_scenes.h"

#ifndef PLUGIN
void named_function(void) {}

static void add_metadata(void)
{
    int16_t narrow = -3;
    uint64_t hash = UINT64_MAX;
    float ratio = 0.5F;
    uint32_t shape[] = {2, 3, 4};
    __itt_task_begin(domain, numbered(1), __itt_null, NAME("described"));
    __itt_metadata_add(domain, __itt_null, NAME("narrow"), __itt_metadata_s16, 1, &narrow);
    __itt_metadata_add(domain, __itt_null, NAME("hash"), __itt_metadata_u64, 1, &hash);
    __itt_metadata_add(domain, __itt_null, NAME("shape"), __itt_metadata_u32, 3, shape);
    __itt_metadata_add(domain, __itt_null, NAME("untyped"), __itt_metadata_unknown, 1, shape);
    __itt_metadata_str_add(domain, __itt_null, NAME("cut"), "abcdef", 3);
    __itt_metadata_str_add_with_scope(domain, __itt_scope_task, NAME("whole"), "abcdef", 0);
    __itt_metadata_str_add_with_scope(domain, __itt_scope_global, NAME("global"), "no", 0);
    __itt_formatted_metadata_add(domain, NAME("%s of %d"), "one", 2);
    begin("within");
    __itt_metadata_add(domain, numbered(1), NAME("ratio"), __itt_metadata_float, 1, &ratio);
    end();
    end();
    __itt_metadata_str_add(domain, __itt_null, NAME("late"), "no", 0);
    start_range(2, "described later");
    __itt_metadata_str_add(domain, numbered(2), NAME("by id"), "yes", 0);
    end_range(2);
}

/* `early` was made before the collector was loaded. */
static void count(__itt_counter early)
{
    uint64_t ten = 10;
    double half = 0.5;
    __itt_counter_set_value(early, &ten);
    __itt_counter_inc(early);
    __itt_counter_dec_delta(__itt_counter_create("items", "app"), 4);
    __itt_counter_inc_delta_v3(domain, NAME("items"), 100);
    __itt_counter_dec_v3(domain, NAME("items"));
    __itt_counter_set_value(__itt_counter_create_typed("load", NULL, __itt_metadata_double), &half);
    __itt_counter_set_value_v3(__itt_counter_create_v3(domain, "v3", __itt_metadata_u64), &ten);
}

static void add_frames(void)
{
    __itt_id first = numbered(1), second = numbered(2);
    __itt_frame_end_v3(domain, NULL);
    __itt_frame_begin_v3(domain, &first);
    __itt_frame_begin_v3(domain, &first);
    __itt_frame_begin_v3(domain, &second);
    __itt_frame_end_v3(domain, &first);
    begin("in the second frame");
    end();
    __itt_frame_end_v3(domain, NULL);
    __itt_frame_end_v3(domain, &second);

    __itt_timestamp now = __itt_get_timestamp();
    __itt_frame_submit_v3(__itt_domain_create("late"), NULL, now - 1000, now);
    __itt_frame old = __itt_frame_create("old");
    __itt_frame_begin(old);
    __itt_frame_end(old);
}

static void add_events(void)
{
    __itt_event timed = __itt_event_create("timed, and more", 5);
    __itt_event tick = __itt_event_create("tick", 4);
    __itt_event_end(timed);
    for (int i = 0; i < 3; i++) {
        __itt_event_start(timed);
        __itt_event_start(tick);
        __itt_event_end(timed);
    }
    __itt_event_start(0);
    __itt_event_start(1 << 30);
}

static void everything(void)
{
    __itt_counter early = __itt_counter_create("items", "app");
    begin("outer");
    __itt_domain *other = __itt_domain_create("operator");
    __itt_task_begin(other, __itt_null, __itt_null, NAME("outer"));
    __itt_task_end(other);
    __itt_task_begin_fn(domain, __itt_null, __itt_null, (void *)named_function);
    end();
    __itt_task_begin(domain, __itt_null, __itt_null, NULL);
    end();
    __itt_marker(domain, __itt_null, NAME("here"), __itt_scope_global);
    end();
    for (int i = 0; i < 2; i++)
        __itt_region_begin(domain, numbered(9), __itt_null, NAME("region"));
    __itt_region_end(domain, numbered(9));
    other->flags = 0;
    __itt_task_begin(other, __itt_null, __itt_null, NAME("disabled"));
    __itt_task_end(other);
    add_metadata();
    count(early);
    add_frames();
    add_events();
}

static void *be_ignored(void *unused)
{
    __itt_thread_ignore();
    task("ignored");
    return unused;
}

static void pauses(void)
{
    begin("across");
    __itt_pause();
    __itt_pause();
    task("paused");
    begin("begun in the pause");
    __itt_resume();
    end();
    task("resumed");
    end();
    on_another_thread(be_ignored);
    __itt_pause_scoped(__itt_collection_scope_offload);
    task("resumed");
    __itt_detach();
    __itt_resume();
    task("detached");
}

/* As oneDNN does within an operator. */
static void detail(void)
{
    __itt_domain *onednn = __itt_domain_create("dnnl::primitive::execute");
    begin("operator");
    __itt_task_begin(onednn, __itt_null, __itt_null, NAME("convolution"));
    __itt_formatted_metadata_add(onednn, NAME("%s"), "shapes");
    __itt_task_end(onednn);
    end();
    task("afterwards");
}

/* It ticks once a microsecond. */
static void read_device_clock(__itt_clock_info *info, void *reading)
{
    *info = (__itt_clock_info){.clock_freq = 1000000, .clock_base = *(unsigned *)reading};
}

static void timed(void)
{
    unsigned reading = 1000;
    __itt_clock_domain *clock = __itt_clock_domain_create(read_device_clock, &reading);
    begin("host");
    __itt_task_begin_ex(domain, clock, 1010, __itt_null, __itt_null, NAME("kernel"));
    __itt_task_begin_fn_ex(domain, clock, 1020, numbered(1), __itt_null, (void *)named_function);
    __itt_task_end_ex(domain, clock, 1025);
    __itt_task_end_ex(domain, clock, 1050);
    __itt_task_begin_overlapped_ex(domain, clock, 1030, numbered(1), __itt_null, NAME("copy"));
    __itt_task_end_overlapped_ex(domain, clock, 1090, numbered(1));
    __itt_marker_ex(domain, clock, 1100, __itt_null, NAME("done"), __itt_scope_global);

    __itt_task_begin_ex(domain, NULL, 5, __itt_null, __itt_null, NAME("long ago"));
    end();
    __itt_task_begin_ex(domain, clock, 1010, __itt_null, __itt_null, NAME("backwards"));
    __itt_task_end_ex(domain, clock, 1009);
    __itt_marker_ex(domain, clock, -1ULL, __itt_null, NAME("far ahead"), __itt_scope_global);

    reading = 4000000000;
    __itt_clock_domain_reset();
    __itt_marker_ex(domain, clock, reading, __itt_null, NAME("reset"), __itt_scope_global);
    __itt_task_begin_ex(domain, NULL, __itt_get_timestamp(), __itt_null, __itt_null, NAME("now"));
    end();
    __itt_task_end_ex(domain, clock, 0);
}

static void idle(void)
{
    __itt_thread_set_name("idle");
    __itt_counter_create("items", "app");
    __itt_event_create("event", 5);
    NAME("name");
}

int main(int argc, char **argv)
{
    static const struct scene own[] = {
        {"everything", everything}, {"pauses", pauses}, {"detail", detail},
        {"timed", timed},           {"idle", idle},     {0}};
    return play(own, argc, argv);
}
#endif
