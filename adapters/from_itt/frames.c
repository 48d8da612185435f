/* A domain's frames are one Frame of ours, so they are numbered, and are the steps of the run. */
#include <stdio.h>

#include "handles.h"
#include "ranges.h"

enum { MAX_OPEN_FRAMES = 1024, UNNUMBERED = 2 /* the numbers of ids are odd */ };

#define FRAME_NAME "frame"

static opscope_frame *frame_of(struct domain *domain)
{
    opscope_frame *frame = domain->frame, *earlier = NULL;
    if (frame)
        return frame;
    frame = opscope_frame_create(domain_object(domain), FRAME_NAME);
    if (frame && !atomic_compare_exchange_strong(&domain->frame, &earlier, frame))
        opscope_frame_destroy(frame);
    return domain->frame;
}

static uint64_t frame_number(const __itt_id *id)
{
    uint64_t number = id ? id_number(*id) : 0;
    return number ? number : UNNUMBERED;
}

/* The table of ranges says only which are open. The Frame pairs them, by a coroutine's token. */
static void on_frame_begin_v3(const __itt_domain *handle, __itt_id *id)
{
    struct domain *domain = domain_of(handle);
    uint64_t number = frame_number(id);
    opscope_frame *frame = domain_is_heard(domain) ? frame_of(domain) : NULL;
    if (frame && domain->open_frames >= MAX_OPEN_FRAMES) {
        opscope_adapter_count_dropped(1);
    } else if (frame && range_open(frame, number, (opscope_span){0})) {
        domain->open_frames++;
        domain->latest_frame = number;
        opscope_adapter_start_as(frame, (const void *)(uintptr_t)number);
    }
}

static bool end_frame(struct domain *domain, uint64_t number)
{
    opscope_frame *frame = domain->frame;
    opscope_span unused;
    if (!frame || !range_close(frame, number, &unused))
        return false;
    opscope_adapter_stop_as(frame, (const void *)(uintptr_t)number);
    domain->open_frames--;
    return true;
}

/* With no id, it ends the current frame. */
static void on_frame_end_v3(const __itt_domain *handle, __itt_id *id)
{
    struct domain *domain = domain_of(handle);
    if (!end_frame(domain, frame_number(id)) && !id)
        end_frame(domain, domain->latest_frame);
}

static __itt_timestamp on_get_timestamp(void)
{
    return (__itt_timestamp)opscope_now_ns();
}

static void on_frame_submit_v3(const __itt_domain *handle, __itt_id *id, __itt_timestamp begin,
                               __itt_timestamp end)
{
    (void)id;
    const struct domain *domain = domain_of(handle);
    if (!domain_is_heard(domain))
        return;
    __itt_timestamp now = on_get_timestamp();
    end = end == __itt_timestamp_none ? now : end;
    if (!begin || begin > end || end > now) { /* these did not come from us */
        opscope_adapter_count_dropped(1);
        return;
    }
    char category[sizeof domain->categories.spans + sizeof ",frame"];
    sprintf(category, "%s,frame", domain->categories.spans);
    opscope_adapter_report(opscope_intern("", category), opscope_intern(category, FRAME_NAME),
                           (int64_t)begin, (int64_t)end, 0, 0);
}

/* The older form, whose handle is opaque. */
static const __itt_domain *on_frame_create(const char *domain)
{
    return &domain_named(domain)->handle;
}

static void on_frame_begin(const __itt_domain *handle)
{
    on_frame_begin_v3(handle, NULL);
}

static void on_frame_end(const __itt_domain *handle)
{
    on_frame_end_v3(handle, NULL);
}

const struct hook frame_hooks[] = {
    HOOK(frame_begin_v3),         HOOK(frame_end_v3),
    HOOK(frame_submit_v3),        HOOK(get_timestamp),
    UNCHECKED_HOOK(frame_create), UNCHECKED_HOOK(frame_begin),
    UNCHECKED_HOOK(frame_end),    {0},
};
