#include "requests.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_REQUESTS = 1 << 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map requests;
static atomic_size_t request_count; /* with those that have been taken out */

void request_start(struct request *request)
{
    request->job = opscope_job_submit(request->operation.name, 0, NULL, 0);
    request->is_active = true;
    request->may_be_cancelled = false;
    operation_enter(&request->operation, opscope_job_begin(request->job));
}

void request_complete(struct request *request, int result, const MPI_Status *status)
{
    if (!request->is_active)
        return;
    request->is_active = false;
    operation_leave(&request->operation, result, status);
    opscope_adapter_end_apart(request->operation.span);
}

void request_close(struct request *request, int result)
{
    request_complete(request, result, NULL);
    group_release(request->operation.group);
    request->operation.group = NULL;
}

static void destroy(struct request *request)
{
    if (!request)
        return;
    request_close(request, MPI_SUCCESS);
    free(request);
    request_count--;
}

int request_keep(struct request *request, int result, const MPI_Request *handle)
{
    bool is_pending = result == MPI_SUCCESS && *handle != mpi.done_request;
    struct request *kept =
        is_pending && request_count < MOST_REQUESTS ? malloc(sizeof *kept) : NULL;
    if (!kept) {
        if (is_pending)
            opscope_adapter_count_dropped(1);
        request_close(request, result);
        return result;
    }
    request_count++;
    *kept = *request;
    kept->handle = *handle;
    request->is_active = false;
    request->operation.group = NULL;
    requests_put_back(1, &kept);
    return result;
}

void requests_take(int count, const MPI_Request *handles, struct request **taken)
{
    pthread_mutex_lock(&lock);
    for (int i = 0; i < count; i++)
        taken[i] = (struct request *)(uintptr_t)map_take(&requests, (uintptr_t)handles[i]);
    pthread_mutex_unlock(&lock);
}

/* Returns the one that is left over: itself, or one that was completed behind our back. */
static struct request *enter(struct request *request)
{
    uint64_t *place = map_find(&requests, (uintptr_t)request->handle);
    if (!place)
        return map_add(&requests, (uintptr_t)request->handle, (uintptr_t)request) ? NULL : request;
    struct request *stale = (struct request *)(uintptr_t)*place;
    *place = (uintptr_t)request;
    return stale;
}

void requests_put_back(int count, struct request **taken)
{
    pthread_mutex_lock(&lock);
    for (int i = 0; i < count; i++)
        if (taken[i] && (taken[i]->is_active || taken[i]->is_persistent))
            taken[i] = enter(taken[i]);
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < count; i++)
        destroy(taken[i]);
}

void requests_note_cancel(MPI_Request handle)
{
    pthread_mutex_lock(&lock);
    const uint64_t *found = map_find(&requests, (uintptr_t)handle);
    if (found)
        ((struct request *)(uintptr_t)*found)->may_be_cancelled = true;
    pthread_mutex_unlock(&lock);
}

void requests_clear(void)
{
    pthread_mutex_lock(&lock);
    struct map left = requests;
    requests = (struct map){0};
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < left.capacity; i++)
        destroy((struct request *)(uintptr_t)left.slots[i].value);
    free(left.slots);
}
