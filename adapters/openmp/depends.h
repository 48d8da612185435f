/* The edges between sibling tasks, rebuilt from the addresses of their depend clauses. The runtime
 * reports edges too, but leaves out those from tasks that have finished.
 *
 * The tasks that name an address fall into generations: one writer, or a run of readers, or one of
 * mutexinoutset or inoutset. Each follows the generation before. */
#pragma once

#include <omp-tools.h>

#include "cohort.h"

/* What one task's children have named. Only that task uses it. NULL is empty. */
struct depend_table;

/* One task's or taskwait's place among the generations. NULL is none. */
struct depends;

/* Enters the task `id`. An id of 0 is a taskwait, which nothing follows. */
struct depends *depends_enter(struct depend_table **table, uint64_t id,
                              const ompt_dependence_t *clauses, size_t count);

void depend_table_clear(struct depend_table **table);

/* Gives the jobs that it follows, or the first of them, and returns how many. */
enum { DEPENDS_LISTED = 2 * COHORT_LISTED };
size_t depends_list(struct depends *depends, opscope_job jobs[DEPENDS_LISTED]);

/* Its task starts: of the jobs that were not listed, records the last to finish. */
void depends_start(const struct depends *depends, opscope_job job);

/* Each of these frees it. */
void depends_finish(struct depends *depends, uint64_t id);
void depends_end_wait(struct depends *depends, opscope_span wait);
