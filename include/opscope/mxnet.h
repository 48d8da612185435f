/* The profiler functions of MXNet 1.x's C API, recording into opscope. Include this in place of
 * <mxnet/c_api.h>, or beside it in either order, and link with -lopscope. Valid as C and C++.
 *
 * Each MX name is a macro for a static function, so no symbol can clash with a libmxnet in the
 * same process. Calls below this #include go to opscope, and all others still go to MXNet. The two
 * profilers' handles do not mix.
 *
 * Any thread may call these. Each returns 0, or -1 with the cause in MXGetLastError(). With
 * OPSCOPE_DISABLE they record nothing and need no library. See docs/from-mxnet.md. */
#ifndef OPSCOPE_MXNET_H
#define OPSCOPE_MXNET_H

#include <stdlib.h>
#include <string.h>

#include "opscope.h"

/* c_api.h declares the functions again if it comes later, so the linkage must be the same. */
#ifdef __cplusplus
extern "C" {
#define OPSCOPE_AS_(type, value) static_cast<type>(value)
#else
#define OPSCOPE_AS_(type, value) ((type)(value))
#endif

#ifndef MXNET_C_API_H_
typedef void *ProfileHandle;
typedef void *KVStoreHandle;
#endif

#define OPSCOPE_WRAPPER_ static __inline__

/* ---- Not for direct use ---- */

#ifdef OPSCOPE_DISABLE
/* clang-format off */
OPSCOPE_WRAPPER_ int opscope_private_start_any(void *handle) { return (void)handle, 0; }
OPSCOPE_WRAPPER_ int opscope_private_stop_any(void *handle) { return (void)handle, 0; }
OPSCOPE_WRAPPER_ int opscope_private_destroy_any(void *handle) { return (void)handle, 0; }
OPSCOPE_WRAPPER_ int opscope_private_fail(const char *cause) { return (void)cause, 0; }
OPSCOPE_WRAPPER_ const char *opscope_private_keep_text(char *text) { return free(text), ""; }
/* clang-format on */
#else
/* For a Task, Frame or Event. Destroying also takes a Counter, and leaves a Domain as it is. */
OPSCOPE_API int opscope_private_start_any(void *handle);
OPSCOPE_API int opscope_private_stop_any(void *handle);
OPSCOPE_API int opscope_private_destroy_any(void *handle);

/* Sets opscope_last_error(), and returns -1. */
OPSCOPE_API int opscope_private_fail(const char *cause);

/* Takes `text`, and frees it at the thread's next call or exit. NULL if that is, or on failure. */
OPSCOPE_API const char *opscope_private_keep_text(char *text);
#endif

/* A program that also links libmxnet asks one MXGetLastError() about both libraries. So where
 * these exist, our errors are put beside MXNet's own. The second is MXAPISetLastError(). */
static const char *opscope_mx_their_error(void) __attribute__((weakref("MXGetLastError")));
static void opscope_mx_set_their_error(const char *cause)
    __attribute__((weakref("_Z17MXAPISetLastErrorPKc")));

OPSCOPE_WRAPPER_ int opscope_mx_result(int status)
{
    if (status < 0 && opscope_mx_set_their_error)
        opscope_mx_set_their_error(opscope_last_error());
    return status < 0 ? -1 : 0;
}

OPSCOPE_WRAPPER_ int opscope_mx_refuse(const char *cause)
{
    return opscope_mx_result(opscope_private_fail(cause));
}

OPSCOPE_WRAPPER_ int opscope_mx_tell(int profile_process, opscope_servers_command command)
{
    if (profile_process != 1)
        return opscope_mx_refuse("profile_process must be 0 (worker) or 1 (server)");
    return opscope_mx_result(opscope_tell_servers(command));
}

OPSCOPE_WRAPPER_ int opscope_mx_refuse_null(void)
{
    return opscope_mx_refuse("the pointer to the result must not be null");
}

/* Results are set on failure too, or a caller that does not check gets a compiler's warning. */
OPSCOPE_WRAPPER_ int opscope_mx_created(void *handle, ProfileHandle *out)
{
    *out = handle;
    return opscope_mx_result(handle ? 0 : -1);
}

/* ---- MXNet's names ---- */

#define MXGetLastError opscope_MXGetLastError
#define MXSetProfilerConfig opscope_MXSetProfilerConfig
#define MXSetProcessProfilerConfig opscope_MXSetProcessProfilerConfig
#define MXSetProfilerState opscope_MXSetProfilerState
#define MXSetProcessProfilerState opscope_MXSetProcessProfilerState
#define MXDumpProfile opscope_MXDumpProfile
#define MXDumpProcessProfile opscope_MXDumpProcessProfile
#define MXProfilePause opscope_MXProfilePause
#define MXProcessProfilePause opscope_MXProcessProfilePause
#define MXAggregateProfileStatsPrint opscope_MXAggregateProfileStatsPrint
#define MXAggregateProfileStatsPrintEx opscope_MXAggregateProfileStatsPrintEx
#define MXProfileCreateDomain opscope_MXProfileCreateDomain
#define MXProfileCreateTask opscope_MXProfileCreateTask
#define MXProfileCreateFrame opscope_MXProfileCreateFrame
#define MXProfileCreateEvent opscope_MXProfileCreateEvent
#define MXProfileCreateCounter opscope_MXProfileCreateCounter
#define MXProfileDestroyHandle opscope_MXProfileDestroyHandle
#define MXProfileDurationStart opscope_MXProfileDurationStart
#define MXProfileDurationStop opscope_MXProfileDurationStop
#define MXProfileSetCounter opscope_MXProfileSetCounter
#define MXProfileAdjustCounter opscope_MXProfileAdjustCounter
#define MXProfileSetMarker opscope_MXProfileSetMarker
#define MXNVTXRangePush opscope_MXNVTXRangePush
#define MXNVTXRangePop opscope_MXNVTXRangePop

/* Why the calling thread's last call failed, be it one of these or of a linked libmxnet. */
OPSCOPE_WRAPPER_ const char *MXGetLastError(void)
{
    if (opscope_mx_their_error && opscope_mx_set_their_error)
        return opscope_mx_their_error();
    return opscope_last_error();
}

/* ---- Settings and state ----
 * `profile_process` is 0 for this process, or 1 for the servers. They are reached through
 * opscope_set_transport(), and `kvstore` is not used. */

/* Takes any of opscope's settings. MXNet's keys that are left out go back to their defaults. */
OPSCOPE_WRAPPER_ int MXSetProfilerConfig(int num_params, const char *const *keys,
                                         const char *const *vals)
{
    if (num_params < 0)
        return opscope_mx_refuse("num_params must not be negative");
    return opscope_mx_result(opscope_configure(OPSCOPE_AS_(size_t, num_params), keys, vals));
}

OPSCOPE_WRAPPER_ int MXSetProcessProfilerConfig(int num_params, const char *const *keys,
                                                const char *const *vals, KVStoreHandle kvstore)
{
    (void)kvstore;
    return MXSetProfilerConfig(num_params, keys, vals);
}

/* 0 stops, and 1 runs. */
OPSCOPE_WRAPPER_ int MXSetProfilerState(int state)
{
    if (state != 0 && state != 1)
        return opscope_mx_refuse("the state must be 0 (stop) or 1 (run)");
    return opscope_mx_result(state ? opscope_start() : opscope_stop());
}

OPSCOPE_WRAPPER_ int MXSetProcessProfilerState(int state, int profile_process,
                                               KVStoreHandle kvstore)
{
    (void)kvstore;
    if (profile_process == 0 || (state != 0 && state != 1))
        return MXSetProfilerState(state);
    return opscope_mx_tell(profile_process, state ? OPSCOPE_SERVERS_START : OPSCOPE_SERVERS_STOP);
}

OPSCOPE_WRAPPER_ int MXDumpProfile(int finished)
{
    return opscope_mx_result(opscope_dump(finished != 0));
}

OPSCOPE_WRAPPER_ int MXDumpProcessProfile(int finished, int profile_process, KVStoreHandle kvstore)
{
    (void)kvstore;
    if (profile_process == 0)
        return MXDumpProfile(finished);
    return opscope_mx_tell(profile_process,
                           finished ? OPSCOPE_SERVERS_DUMP_FINISHED : OPSCOPE_SERVERS_DUMP);
}

OPSCOPE_WRAPPER_ int MXProfilePause(int paused)
{
    return opscope_mx_result(paused ? opscope_pause() : opscope_resume());
}

OPSCOPE_WRAPPER_ int MXProcessProfilePause(int paused, int profile_process, KVStoreHandle kvstore)
{
    (void)kvstore;
    if (profile_process == 0)
        return MXProfilePause(paused);
    return opscope_mx_tell(profile_process,
                           paused ? OPSCOPE_SERVERS_PAUSE : OPSCOPE_SERVERS_RESUME);
}

/* ---- Statistics ----
 * `*out_str` is valid until the thread asks again or ends. It is "" without aggregate_stats. */

/* format: 0 table, 1 JSON. sort_by: 0 total, 1 avg, 2 min, 3 max, 4 count. */
OPSCOPE_WRAPPER_ int MXAggregateProfileStatsPrintEx(const char **out_str, int reset, int format,
                                                    int sort_by, int ascending)
{
    static const char *const formats[] = {"mxnet", "mxnet-json"};
    static const char *const sort_keys[] = {"total", "avg", "min", "max", "count"};
    char *setting;
    bool wanted;
    opscope_stats *stats;
    const char *text = "";

    if (!out_str)
        return opscope_mx_refuse_null();
    *out_str = text;
    if (format < 0 || format > 1)
        return opscope_mx_refuse("the format must be 0 (table) or 1 (JSON)");
    if (sort_by < 0 || sort_by > 4)
        return opscope_mx_refuse("sort_by must be 0 to 4: total, avg, min, max or count");
    setting = opscope_get("aggregate_stats");
    if (!setting)
        return opscope_mx_result(-1);
    wanted = strcmp(setting, "false") != 0;
    free(setting);

    stats = opscope_stats_take(reset && wanted); /* it flushes either way */
    if (!stats)
        return opscope_mx_result(-1);
    if (wanted)
        text = opscope_private_keep_text(
            opscope_stats_render(stats, formats[format], sort_keys[sort_by], ascending != 0));
    opscope_stats_destroy(stats);
    if (text)
        *out_str = text;
    return opscope_mx_result(text ? 0 : -1);
}

OPSCOPE_WRAPPER_ int MXAggregateProfileStatsPrint(const char **out_str, int reset)
{
    return MXAggregateProfileStatsPrintEx(out_str, reset, 0, 0, 0);
}

/* ---- Objects ----
 * A ProfileHandle is opscope.h's handle of the same kind, and is checked in the same way. */

OPSCOPE_WRAPPER_ int MXProfileCreateDomain(const char *domain, ProfileHandle *out)
{
    return out ? opscope_mx_created(opscope_domain_create(domain), out) : opscope_mx_refuse_null();
}

OPSCOPE_WRAPPER_ int MXProfileCreateTask(ProfileHandle domain, const char *name, ProfileHandle *out)
{
    opscope_domain *in = OPSCOPE_AS_(opscope_domain *, domain);
    return out ? opscope_mx_created(opscope_task_create(in, name), out) : opscope_mx_refuse_null();
}

OPSCOPE_WRAPPER_ int MXProfileCreateFrame(ProfileHandle domain, const char *name,
                                          ProfileHandle *out)
{
    opscope_domain *in = OPSCOPE_AS_(opscope_domain *, domain);
    return out ? opscope_mx_created(opscope_frame_create(in, name), out) : opscope_mx_refuse_null();
}

OPSCOPE_WRAPPER_ int MXProfileCreateEvent(const char *name, ProfileHandle *out)
{
    return out ? opscope_mx_created(opscope_event_create(name), out) : opscope_mx_refuse_null();
}

OPSCOPE_WRAPPER_ int MXProfileCreateCounter(ProfileHandle domain, const char *name,
                                            ProfileHandle *out)
{
    opscope_domain *in = OPSCOPE_AS_(opscope_domain *, domain);
    return out ? opscope_mx_created(opscope_counter_create(in, name), out)
               : opscope_mx_refuse_null();
}

/* As in MXNet, a domain stays usable. */
OPSCOPE_WRAPPER_ int MXProfileDestroyHandle(ProfileHandle handle)
{
    return opscope_mx_result(opscope_private_destroy_any(handle));
}

OPSCOPE_WRAPPER_ int MXProfileDurationStart(ProfileHandle duration)
{
    return opscope_mx_result(opscope_private_start_any(duration));
}

OPSCOPE_WRAPPER_ int MXProfileDurationStop(ProfileHandle duration)
{
    return opscope_mx_result(opscope_private_stop_any(duration));
}

/* Counters are signed, so a negative number that was passed as `value` is negative again. */
OPSCOPE_WRAPPER_ int MXProfileSetCounter(ProfileHandle counter, uint64_t value)
{
    return opscope_mx_result(
        opscope_counter_set(OPSCOPE_AS_(opscope_counter *, counter), OPSCOPE_AS_(int64_t, value)));
}

OPSCOPE_WRAPPER_ int MXProfileAdjustCounter(ProfileHandle counter, int64_t value)
{
    return opscope_mx_result(opscope_counter_add(OPSCOPE_AS_(opscope_counter *, counter), value));
}

/* `scope` is "global", "process", "thread", "task" or "marker". */
OPSCOPE_WRAPPER_ int MXProfileSetMarker(ProfileHandle domain, const char *name, const char *scope)
{
    /* In the order of opscope_mark_scope. */
    static const char *const scopes[] = {"global", "process", "thread", "task", "marker"};
    size_t at;
    for (at = 0; scope && at < sizeof scopes / sizeof *scopes; at++)
        if (strcmp(scope, scopes[at]) == 0)
            return opscope_mx_result(opscope_mark(OPSCOPE_AS_(opscope_domain *, domain), name,
                                                  OPSCOPE_AS_(opscope_mark_scope, at)));
    return opscope_mx_refuse("a marker's scope must be global, process, thread, task or marker");
}

/* ---- From MXNet 2.0. They need no CUDA ---- */

OPSCOPE_WRAPPER_ int MXNVTXRangePush(const char *name, uint32_t color)
{
    return opscope_mx_result(opscope_range_push(name, color));
}

OPSCOPE_WRAPPER_ int MXNVTXRangePop(void)
{
    return opscope_mx_result(opscope_range_pop());
}

#undef OPSCOPE_AS_
#undef OPSCOPE_WRAPPER_

#ifdef __cplusplus
}
#endif
#endif
