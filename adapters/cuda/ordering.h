/* A model of CUDA's streams and events, which knows what a new job or a blocking call must wait
 * for. CUPTI's own records of that come too late for a submission, and are often missing.
 * Handles are only compared, never followed. */
#pragma once

#include <opscope/adapter.h>

/* A default stream has its context's address, and perhaps a thread's, for an identity. */
struct stream_key {
    const void *context;
    uintptr_t handle;
    enum stream_kind { STREAM_MADE, STREAM_LEGACY, STREAM_PER_THREAD } kind;
};

enum { MAX_AWAITED = 64 };

/* An all-zero job stands for work that is not known. */
struct awaited {
    opscope_job jobs[MAX_AWAITED];
    size_t count;
    uint64_t moment;
};

void ordering_stream_made(struct stream_key key, bool is_blocking);
void ordering_stream_destroyed(struct stream_key key);
void ordering_context_destroyed(const void *context);

/* What a job on this stream needs, besides the job ahead of it. Returns false if the stream is
 * being captured into a graph, so that nothing will run. */
bool ordering_dependencies(struct stream_key key, struct awaited *awaited);
void ordering_queued(struct stream_key key, opscope_job job);

void ordering_event_recorded(uintptr_t handle, struct stream_key key);
void ordering_event_destroyed(uintptr_t handle);
void ordering_stream_waits(struct stream_key key, uintptr_t handle);

void ordering_capture_begun(struct stream_key key);
void ordering_capture_ended(struct stream_key key);

/* What a call that begins now waits for. */
void ordering_await_event(uintptr_t handle, struct awaited *awaited);
void ordering_await_stream(struct stream_key key, struct awaited *awaited);
void ordering_await_context(const void *context, struct awaited *awaited);

/* Such a call has returned, so all that was queued by its `moment` has run. */
void ordering_stream_drained(struct stream_key key, uint64_t moment);
void ordering_context_drained(const void *context, uint64_t moment);

/* Launches have gone unseen, so any stream may hold work that is not known. */
void ordering_lose_track(void);
