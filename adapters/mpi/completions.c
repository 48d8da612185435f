/* The calls that take requests. MPI_Wait and its relatives are waits. MPI_Test and its relatives
 * end jobs too, but have no spans: a loop that polls would make millions. */
#include <stdlib.h>

#include "requests.h"

enum { FEW = 16, JOBS_IN_ONE_ARGUMENT = 100 };

/* The requests of one call. */
struct batch {
    int count;
    const MPI_Request *handles;
    struct request **taken;
    opscope_job *jobs;
    MPI_Status *statuses; /* to give to MPI: ours, if the program ignores what we need */
    opscope_span span;
    opscope_wait wait;
    void *memory;
    struct {
        struct request *taken[FEW];
        opscope_job jobs[FEW];
        MPI_Status statuses[FEW];
    } room;
};

/* Without a status, later messages would get the wrong numbers. */
static bool needs_status(const struct request *request)
{
    return request && request->is_active &&
           (request->may_be_cancelled || operation_has_wildcard(&request->operation));
}

/* A receive's status also says how much came. */
static bool wants_status(const struct request *request)
{
    return needs_status(request) || (request && request->operation.kind == KIND_RECEIVE);
}

static bool is_active_persistent(const struct request *request)
{
    return request && request->is_active && request->is_persistent;
}

static bool has_any(const struct batch *batch, bool (*test)(const struct request *))
{
    for (int i = 0; i < batch->count; i++)
        if (test(batch->taken[i]))
            return true;
    return false;
}

/* With bad arguments or no memory the batch is empty, and the call is only passed on. */
static void open_batch(struct batch *batch, int count, const MPI_Request *handles,
                       MPI_Status *statuses)
{
    MPI_Status *spare = batch->room.statuses;
    batch->count = handles && count > 0 ? count : 0;
    batch->handles = handles;
    batch->taken = batch->room.taken;
    batch->jobs = batch->room.jobs;
    batch->statuses = statuses;
    batch->span = (opscope_span){{0}};
    batch->wait = (opscope_wait){{0}};
    batch->memory = NULL;
    if (batch->count > FEW) {
        if (!(batch->memory = malloc((size_t)count * (sizeof batch->room / FEW)))) {
            batch->count = 0;
            return;
        }
        batch->taken = batch->memory;
        batch->jobs = (opscope_job *)(batch->taken + count);
        spare = (MPI_Status *)(batch->jobs + count);
    }
    requests_take(batch->count, handles, batch->taken);
    if (!statuses && has_any(batch, wants_status))
        batch->statuses = spare;
}

static void name_jobs(struct batch *batch, size_t count)
{
    if (count || batch->wait.opaque[0])
        batch->wait = opscope_adapter_waits_for(batch->span, batch->jobs, count);
}

/* A request that we never saw, as one for a file, is the job 0: not known. */
static bool find_job(const struct batch *batch, int at, opscope_job *job)
{
    const struct request *request = batch->taken[at];
    *job = request ? request->job : (opscope_job){{0}};
    return request ? request->is_active
                   : batch->handles[at] != mpi.no_request && batch->handles[at] != mpi.done_request;
}

/* A wait for only some of them names a list short enough to be replaced when it knows which. */
static void begin_wait(struct batch *batch, opscope_name name, bool is_for_all)
{
    size_t count = 0;
    batch->span = opscope_begin(name);
    for (int i = 0; batch->span.opaque[0] && i < batch->count; i++)
        if (is_for_all || count < JOBS_IN_ONE_ARGUMENT)
            count += find_job(batch, i, &batch->jobs[count]);
    name_jobs(batch, count);
}

static void complete(struct batch *batch, int at, int status_at, int result)
{
    const MPI_Status *status = batch->statuses ? &batch->statuses[status_at] : NULL;
    if (result == MPI_ERR_IN_STATUS && status)
        result = status->MPI_ERROR;
    if (batch->taken[at] && result != MPI_ERR_PENDING)
        request_complete(batch->taken[at], result, status);
}

static int close_batch(struct batch *batch, int result)
{
    for (int i = 0; result != MPI_SUCCESS && i < batch->count; i++)
        if (batch->taken[i] && batch->handles[i] != batch->taken[i]->handle)
            request_complete(batch->taken[i], result, NULL); /* MPI has freed it */
    if (batch->wait.opaque[0])
        opscope_wait_end(batch->wait);
    else
        opscope_end(batch->span);
    requests_put_back(batch->count, batch->taken);
    free(batch->memory);
    batch->taken = NULL;
    return result;
}

static void abandon_batch(struct batch *batch)
{
    if (batch->taken)
        close_batch(batch, MPI_ERR_OTHER);
}
#define BATCH ENDED_BY(abandon_batch) struct batch

/* Whether the call got as far as to fill in its results. */
static bool has_answered(const struct batch *batch, int result)
{
    return result == MPI_SUCCESS || result == MPI_ERR_TRUNCATE ||
           (result == MPI_ERR_IN_STATUS && batch->statuses);
}

/* `is_done` is a test's flag, and NULL for a wait. */
static int complete_all(struct batch *batch, int result, const int *is_done)
{
    if (has_answered(batch, result) && (!is_done || *is_done))
        for (int i = 0; i < batch->count; i++)
            complete(batch, i, i, result);
    return close_batch(batch, result);
}

/* `count` is NULL for one at most. MPI_UNDEFINED is negative, as a count and as an index. */
static int complete_some(struct batch *batch, int result, const int *count, const int *indices)
{
    size_t done = 0;
    int total = !batch->count || !has_answered(batch, result) ? 0 : count ? *count : 1;
    for (int i = 0; i < total; i++) {
        if (indices[i] < 0 || indices[i] >= batch->count)
            continue;
        done += find_job(batch, indices[i], &batch->jobs[done]);
        complete(batch, indices[i], i, result);
    }
    name_jobs(batch, done);
    return close_batch(batch, result);
}

TRACED(Wait, (MPI_Request * handle, MPI_Status *status), (handle, status))
{
    BATCH batch;
    open_batch(&batch, 1, handle, status);
    begin_wait(&batch, CALL(Wait), true);
    return complete_all(&batch, next(handle, batch.statuses), NULL);
}

/* Whether it is complete. MPI still has it, and has called no error handler. */
static bool peek(const struct batch *batch, int at)
{
    int is_done = 0;
    batch->statuses[at].MPI_ERROR = MPI_SUCCESS;
    if (batch->taken[at] && batch->taken[at]->is_active)
        mpi.Request_get_status(batch->handles[at], &is_done, &batch->statuses[at]);
    return is_done;
}

/* Waits as MPI_Waitall will, until all are complete or one has failed, and ends their jobs. */
static void complete_by_peeking(struct batch *batch)
{
    for (bool is_pending = true, has_failed = false; is_pending && !has_failed;) {
        is_pending = false;
        for (int i = 0; i < batch->count; i++) {
            bool is_done = peek(batch, i);
            has_failed |= is_done && batch->statuses[i].MPI_ERROR != MPI_SUCCESS;
            is_pending |= !is_done && batch->taken[i] && batch->taken[i]->is_active;
        }
    }
    for (int i = 0; i < batch->count; i++)
        if (peek(batch, i))
            complete(batch, i, i, MPI_ERR_IN_STATUS);
}

TRACED(Waitall, (int count, MPI_Request *handles, MPI_Status *statuses), (count, handles, statuses))
{
    BATCH batch;
    open_batch(&batch, count, handles, statuses);
    begin_wait(&batch, CALL(Waitall), true);
    /* Given statuses, Open MPI 4 puts a persistent request's error there alone, and returns
     * success. So ours would hide that from the program. */
    if (!statuses && has_any(&batch, is_active_persistent)) {
        if (has_any(&batch, needs_status))
            complete_by_peeking(&batch);
        batch.statuses = MPI_STATUSES_IGNORE;
    }
    return complete_all(&batch, next(count, handles, batch.statuses), NULL);
}

TRACED(Waitany, (int count, MPI_Request *handles, int *index, MPI_Status *status),
       (count, handles, index, status))
{
    BATCH batch;
    open_batch(&batch, count, handles, status);
    begin_wait(&batch, CALL(Waitany), false);
    return complete_some(&batch, next(count, handles, index, batch.statuses), NULL, index);
}

TRACED(Waitsome, (int count, MPI_Request *handles, int *done, int *indices, MPI_Status *statuses),
       (count, handles, done, indices, statuses))
{
    BATCH batch;
    open_batch(&batch, count, handles, statuses);
    begin_wait(&batch, CALL(Waitsome), false);
    return complete_some(&batch, next(count, handles, done, indices, batch.statuses), done,
                         indices);
}

TRACED(Test, (MPI_Request * handle, int *flag, MPI_Status *status), (handle, flag, status))
{
    BATCH batch;
    open_batch(&batch, 1, handle, status);
    return complete_all(&batch, next(handle, flag, batch.statuses), flag);
}

TRACED(Testall, (int count, MPI_Request *handles, int *flag, MPI_Status *statuses),
       (count, handles, flag, statuses))
{
    BATCH batch;
    open_batch(&batch, count, handles, statuses);
    return complete_all(&batch, next(count, handles, flag, batch.statuses), flag);
}

TRACED(Testany, (int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status),
       (count, handles, index, flag, status))
{
    BATCH batch;
    open_batch(&batch, count, handles, status);
    return complete_some(&batch, next(count, handles, index, flag, batch.statuses), NULL, index);
}

TRACED(Testsome, (int count, MPI_Request *handles, int *done, int *indices, MPI_Status *statuses),
       (count, handles, done, indices, statuses))
{
    BATCH batch;
    open_batch(&batch, count, handles, statuses);
    return complete_some(&batch, next(count, handles, done, indices, batch.statuses), done,
                         indices);
}

static void start_batch(struct batch *batch, int count, const MPI_Request *handles)
{
    open_batch(batch, count, handles, NULL);
    for (int i = 0; i < batch->count; i++)
        if (batch->taken[i] && !batch->taken[i]->is_active)
            request_start(batch->taken[i]);
}

TRACED(Start, (MPI_Request * handle), (handle))
{
    BATCH batch;
    start_batch(&batch, 1, handle);
    return close_batch(&batch, next(handle));
}

TRACED(Startall, (int count, MPI_Request *handles), (count, handles))
{
    BATCH batch;
    start_batch(&batch, count, handles);
    return close_batch(&batch, next(count, handles));
}

TRACED(Cancel, (MPI_Request * handle), (handle))
{
    requests_note_cancel(handle ? *handle : NULL);
    return next(handle);
}

/* The program will never learn when it is complete, so its span ends here. */
TRACED(Request_free, (MPI_Request * handle), (handle))
{
    BATCH batch;
    open_batch(&batch, 1, handle, NULL);
    if (batch.count && batch.taken[0]) {
        batch.taken[0]->is_persistent = false;
        request_complete(batch.taken[0], MPI_SUCCESS, NULL);
    }
    return close_batch(&batch, next(handle));
}
