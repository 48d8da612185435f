/* Every profiler function of MXNet 1.x. -DREAL_MXNET changes the #include and nothing else.
 * It prints each statistics text between lines of "@@", and then a line for each refusal. */
#ifdef REAL_MXNET
#include <mxnet/c_api.h>
#else
#include <opscope/mxnet.h>
#endif

#include <stdio.h>
#include <stdlib.h>

static void check(int status, int line)
{
    if (status != 0) {
        fprintf(stderr, "line %d: %s\n", line, MXGetLastError());
        exit(1);
    }
}

#define CHECK(call) check(call, __LINE__)

static void show_refusal(const char *what, int status)
{
    printf("%s: %d, %s\n", what, status, MXGetLastError()[0] ? "explained" : "unexplained");
}

static void repeat(ProfileHandle duration, int times)
{
    for (int i = 0; i < times; i++) {
        CHECK(MXProfileDurationStart(duration));
        CHECK(MXProfileDurationStop(duration));
    }
}

int main(void)
{
    const char *keys[] = {"filename", "aggregate_stats", "profile_api", "no_such_key"};
    const char *values[] = {"c.json", "True", "0", "1"};
    const char *scopes[] = {"global", "process", "thread", "task", "marker"};
    const char *text = "";
    ProfileHandle domain, task, other_task, frame, event, counter;
    int (*const pause_profiler)(int) = MXProfilePause;

    CHECK(MXAggregateProfileStatsPrint(&text, 0));
    printf("%s@@\n", text);
    CHECK(MXSetProfilerConfig(1, keys, values));
    CHECK(MXSetProcessProfilerConfig(3, keys, values, NULL));
    CHECK(MXSetProfilerState(1));

    CHECK(MXProfileCreateDomain("engine", &domain));
    CHECK(MXProfileCreateTask(domain, "load", &task));
    CHECK(MXProfileDestroyHandle(domain));
    CHECK(MXProfileCreateTask(domain, "save", &other_task));
    CHECK(MXProfileCreateFrame(domain, "batch", &frame));
    CHECK(MXProfileCreateEvent("tick", &event));
    CHECK(MXProfileCreateCounter(domain, "depth", &counter));
    repeat(task, 3);
    repeat(other_task, 1);
    repeat(frame, 2);
    repeat(event, 4);
    CHECK(MXProfileSetCounter(counter, 5000000000));
    CHECK(MXProfileAdjustCounter(counter, -4999999000));
    for (size_t i = 0; i < sizeof scopes / sizeof *scopes; i++)
        CHECK(MXProfileSetMarker(domain, scopes[i], scopes[i]));

    CHECK(pause_profiler(1));
    repeat(task, 10);
    CHECK(MXProcessProfilePause(0, 0, NULL));
    repeat(task, 2);
    CHECK(MXProfileDestroyHandle(task));
    CHECK(MXProfileDestroyHandle(other_task));
    CHECK(MXProfileDestroyHandle(frame));
    CHECK(MXProfileDestroyHandle(event));
    CHECK(MXProfileDestroyHandle(counter));
    CHECK(MXDumpProfile(0));
    CHECK(MXSetProcessProfilerState(0, 0, NULL));

    CHECK(MXAggregateProfileStatsPrintEx(&text, 0, 1, 4, 1));
    printf("%s@@\n", text);
    CHECK(MXAggregateProfileStatsPrintEx(&text, 0, 0, 4, 0));
    printf("%s@@\n", text);
    CHECK(MXAggregateProfileStatsPrint(&text, 1));
    printf("%s@@\n", text);
    CHECK(MXAggregateProfileStatsPrint(&text, 0));
    printf("%s@@\n", text);
    CHECK(MXDumpProcessProfile(1, 0, NULL));

    show_refusal("unknown key", MXSetProfilerConfig(4, keys, values));
    values[0] = NULL;
    show_refusal("null value", MXSetProfilerConfig(1, keys, values));
    show_refusal("state of a server", MXSetProcessProfilerState(1, 1, NULL));
    show_refusal("dump of a server", MXDumpProcessProfile(1, 1, NULL));
    show_refusal("pause of a server", MXProcessProfilePause(1, 1, NULL));
    show_refusal("null start", MXProfileDurationStart(NULL));
    show_refusal("null stop", MXProfileDurationStop(NULL));
    show_refusal("null destroy", MXProfileDestroyHandle(NULL));
    show_refusal("null text", MXAggregateProfileStatsPrint(NULL, 0));
    show_refusal("unknown scope", MXProfileSetMarker(domain, "mark", "galaxy"));
    return 0;
}
