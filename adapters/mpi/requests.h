/* Operations that outlast their call. Each is a job, whose span runs until the program learns that
 * it is complete. */
#pragma once

#include "operation.h"

struct request {
    struct operation operation;
    opscope_job job;
    MPI_Request handle;
    bool is_active;
    bool is_persistent;
    bool may_be_cancelled;
};

/* Around a call that starts one. Keeping takes over the group, and returns `result`. */
void request_start(struct request *request);
int request_keep(struct request *request, int result, const MPI_Request *handle);

/* Ends it, in place of keeping it. Only the first call counts. */
void request_close(struct request *request, int result);

static inline void request_abandon(struct request *request)
{
    request_close(request, MPI_ERR_OTHER);
}
#define REQUEST ENDED_BY(request_abandon) struct request

/* Ends its span, if it is active. `status` may be NULL. */
void request_complete(struct request *request, int result, const MPI_Status *status);

/* Takes them out of the table, with NULL for those that are not there. MPI may give a handle to
 * another thread as soon as it is complete, so do this before any call that may complete it. */
void requests_take(int count, const MPI_Request *handles, struct request **taken);

/* Puts back those that are active or persistent, and frees the rest. */
void requests_put_back(int count, struct request **taken);

/* Only a status tells whether a cancel worked, so its completion will need one. */
void requests_note_cancel(MPI_Request handle);

/* Ends and frees what the program never waited for. */
void requests_clear(void);
