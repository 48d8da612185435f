/* The way in, and the adapter's life. The driver loads this library as it starts, if
 * CUDA_INJECTION64_PATH names it. From then on one thread of ours switches and flushes CUPTI, so
 * that the program's threads wait for that only so long. */
#include <errno.h>
#include <opscope/adapter.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "calls.h"
#include "record_buffers.h"

#define EXPORTED __attribute__((visibility("default")))

enum { FLUSH_PERIOD_MS = 100, SWITCH_TIMEOUT_MS = 1000, LEAVE_TIMEOUT_MS = 5000 };

enum state { ABSENT, PAUSED, RECORDING, GONE };

static const CUpti_CallbackDomain domains[] = {CUPTI_CB_DOMAIN_RUNTIME_API,
                                               CUPTI_CB_DOMAIN_DRIVER_API};
enum { DOMAINS = sizeof domains / sizeof *domains };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed;
static _Atomic enum state wanted, state; /* changed under the lock */
static uint64_t requests, served;        /* likewise */
static _Atomic bool is_forked, is_clock_given_back;
static _Atomic bool has_made_way;
static CUpti_SubscriberHandle subscriber;
static uint8_t needs[DOMAINS][MAX_CALLBACK_ID];

/* ---- What CUPTI calls ---- */

/* It cannot be taken back, so it becomes CUPTI's own default for whoever comes next. */
static uint64_t CUPTIAPI read_clock(void)
{
    struct timespec time;
    clock_gettime(is_clock_given_back ? CLOCK_REALTIME : CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void CUPTIAPI on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                 const void *data)
{
    (void)unused;
    int saved_errno = errno;
    if (!is_forked)
        calls_handle(domain, id, data);
    errno = saved_errno;
}

/* CUDA is of no use in a child, where our locks may be held. */
static void CUPTIAPI on_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                               size_t valid_size)
{
    if (!is_forked)
        record_buffers_take_back(context, stream, buffer, size, valid_size);
}

static void on_fork(void)
{
    is_forked = true;
}

/* ---- Switching CUPTI ---- */

static void switch_callbacks(enum call_need need, bool is_on)
{
    for (int domain = 0; domain < DOMAINS; domain++)
        for (CUpti_CallbackId id = 0; id < MAX_CALLBACK_ID; id++)
            if (needs[domain][id] == need)
                cupti.cuptiEnableCallback(is_on, subscriber, domains[domain], id);
}

/* Kernels are the one kind that we cannot do without. With GRAPH_TRACE, a graph is one record. */
static CUptiResult switch_activities(bool is_on)
{
    static const CUpti_ActivityKind others[] = {
        CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET,
        CUPTI_ACTIVITY_KIND_GRAPH_TRACE};
    __typeof__(cuptiActivityEnable) *change =
        is_on ? cupti.cuptiActivityEnable : cupti.cuptiActivityDisable;
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        change(others[i]);
    return change(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

/* A forced flush also returns the records of work that has not ended, which are then lost. */
static void flush(bool is_forced)
{
    if (record_buffers_are_out() || is_forced)
        cupti.cuptiActivityFlushAll(is_forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
    record_buffers_count_dropped();
}

static void let_go(void)
{
    flush(true);
    switch_activities(false);
    flush(true); /* other threads may have launched meanwhile, and no buffer of ours may stay */
    cupti.cuptiUnsubscribe(subscriber);
    is_clock_given_back = true;
}

/* Returns the state that it has reached. */
static enum state move_to(enum state next)
{
    CUptiResult result = next == GONE ? CUPTI_SUCCESS : switch_activities(next == RECORDING);
    if (next == RECORDING && result != CUPTI_SUCCESS) {
        say_cupti_failed(result);
        next = GONE;
    }
    if (next == RECORDING) {
        calls_set_recording(true);
        switch_callbacks(NEEDED_WHILE_RECORDING, true);
    } else if (next == PAUSED) {
        switch_callbacks(NEEDED_WHILE_RECORDING, false);
        calls_set_recording(false);
    } else {
        let_go();
    }
    return next;
}

/* ---- The thread ---- */

static struct timespec in_ms(int64_t milliseconds)
{
    int64_t ns = opscope_now_ns() + milliseconds * 1000000;
    return (struct timespec){ns / 1000000000, ns % 1000000000};
}

static void *serve(void *unused)
{
    pthread_setname_np(pthread_self(), "opscope-cuda");
    pthread_mutex_lock(&lock);
    while (state != GONE) {
        struct timespec deadline = in_ms(FLUSH_PERIOD_MS);
        if (served == requests && state == PAUSED && !record_buffers_are_out())
            pthread_cond_wait(&changed, &lock);
        else if (served == requests)
            pthread_cond_timedwait(&changed, &lock, &deadline);
        enum state next = wanted;
        uint64_t latest = requests;
        pthread_mutex_unlock(&lock);
        if (next != state)
            next = move_to(next);
        if (next != GONE)
            flush(false);
        pthread_mutex_lock(&lock);
        state = next;
        served = latest;
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
    return unused;
}

/* Waits for that state, and for the records of the work that has ended. */
static void request(enum state next, int timeout_ms)
{
    if (is_forked || state == ABSENT)
        return;
    struct timespec deadline = in_ms(timeout_ms);
    pthread_mutex_lock(&lock);
    requests += wanted != next || record_buffers_are_out();
    if (wanted != GONE)
        wanted = next;
    uint64_t ours = requests;
    pthread_cond_broadcast(&changed);
    while (served < ours && state != GONE &&
           pthread_cond_timedwait(&changed, &lock, &deadline) == 0) {
    }
    pthread_mutex_unlock(&lock);
}

static enum state state_for(unsigned wants)
{
    return wants & OPSCOPE_WANTS_ANYTHING ? RECORDING : PAUSED;
}

/* It waits, so that the first launch after a resume is seen, and the last before a stop. */
static void on_wants_changed(unsigned wants)
{
    request(state_for(wants), SWITCH_TIMEOUT_MS);
}

/* Registered after CUPTI's own handlers, so it runs before them, and before the recorder closes. */
static void on_exit_begun(void)
{
    request(GONE, LEAVE_TIMEOUT_MS);
}

static bool start_thread(void)
{
    pthread_t thread;
    sigset_t all, earlier;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &earlier);
    bool has_started = pthread_create(&thread, NULL, serve, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    if (has_started)
        pthread_detach(thread);
    return has_started;
}

/* ---- Starting ---- */

static void declare_functions(void)
{
    calls_init(cupti.cuptiGetDeviceId);
    for (int domain = 0; domain < DOMAINS; domain++) {
        for (CUpti_CallbackId id = 1; id < MAX_CALLBACK_ID; id++) {
            const char *name = NULL;
            if (cupti.cuptiGetCallbackName(domains[domain], id, &name) == CUPTI_SUCCESS && name)
                needs[domain][id] = calls_declare(domains[domain], id, name);
        }
    }
}

/* Subscribing comes first: it is how CUPTI's users learn of each other, and the rest would take
 * another's buffers and clock. */
static bool take_cupti(void)
{
    CUptiResult result = cupti.cuptiSubscribe(&subscriber, on_callback, NULL);
    if (result == CUPTI_SUCCESS) {
        result = cupti.cuptiActivityRegisterTimestampCallback(read_clock);
        if (result == CUPTI_SUCCESS)
            result = cupti.cuptiActivityRegisterCallbacks(record_buffers_lend, on_buffer);
        if (result != CUPTI_SUCCESS) {
            cupti.cuptiUnsubscribe(subscriber);
            is_clock_given_back = true;
        }
    }
    if (result != CUPTI_SUCCESS)
        say_cupti_failed(result);
    return result == CUPTI_SUCCESS;
}

static void say_stepped_back(void)
{
    say_unrecorded("from here on the program's own profiler has CUPTI, which serves one tool");
}

static void start(void)
{
    if (has_made_way) {
        say_stepped_back();
        return;
    }
    if (!cupti_load() || !take_cupti())
        return;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&changed, &attributes);
    pthread_atfork(NULL, NULL, on_fork);

    declare_functions();
    switch_callbacks(NEEDED_ALWAYS, true);
    cupti.cuptiEnableCallback(true, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                              CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    /* On this thread, as any other would wait for the driver, which waits for us. */
    wanted = state_for(opscope_adapter_wants());
    state = move_to(wanted);
    if (state == GONE)
        return;
    if (atexit(on_exit_begun) != 0 || !start_thread()) {
        say_unrecorded("a thread could not be started");
        state = move_to(GONE);
    } else {
        opscope_adapter_watch(on_wants_changed); /* failing that, pauses save nothing */
    }
}

/* A result of 0 would be a failure of the driver's. CUPTI may start the driver, and so come here.
 */
EXPORTED int InitializeInjection(void)
{
    static atomic_flag has_begun = ATOMIC_FLAG_INIT;
    int saved_errno = errno;
    if (!atomic_flag_test_and_set(&has_begun))
        start();
    errno = saved_errno;
    return 1;
}

/* Gives CUPTI up for good, to a tool in this process that is about to ask for it. */
EXPORTED void opscope_cuda_step_back(void)
{
    if (atomic_exchange(&has_made_way, true) || is_forked || state == ABSENT || state == GONE)
        return;
    request(GONE, LEAVE_TIMEOUT_MS);
    say_stepped_back();
}
