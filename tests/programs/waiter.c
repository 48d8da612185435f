/* Acts out its arguments, each a word and a count:
 *
 *   spans N    plain spans
 *   waits N    a job each, and a wait for it. The runs are reported late, as a device's are
 *   batch N    so many jobs, and one wait for them all
 *   hang 0     waits for a job that never starts, says "hung" and reads its input */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <opscope/opscope.h>

enum { REPORT_EVERY = 1000 };

static opscope_name stream, sgemm, finish;

static int64_t next_moment(int64_t after_ns)
{
    int64_t now_ns = opscope_now_ns();
    while (now_ns <= after_ns)
        now_ns = opscope_now_ns();
    return now_ns;
}

static void make_waits(long count)
{
    static struct {
        opscope_job job;
        int64_t start_ns, end_ns;
    } runs[REPORT_EVERY];
    for (long i = 0; i < count; i++) {
        long at = i % REPORT_EVERY;
        runs[at].job = opscope_job_submit(sgemm, stream, NULL, 0);
        opscope_wait wait = opscope_wait_begin(finish, &runs[at].job, 1);
        runs[at].start_ns = opscope_now_ns();
        runs[at].end_ns = next_moment(runs[at].start_ns + 500);
        opscope_wait_end(wait);
        for (long j = 0; (at + 1 == REPORT_EVERY || i + 1 == count) && j <= at; j++)
            opscope_job_report(runs[j].job, runs[j].start_ns, runs[j].end_ns);
    }
}

static void make_batch(long count)
{
    opscope_wait wait = opscope_wait_begin_all(finish);
    for (long i = 0; i < count; i++)
        opscope_end(opscope_job_begin(opscope_job_submit(sgemm, stream, NULL, 0)));
    opscope_wait_end(wait);
}

static void hang(void)
{
    opscope_job job = opscope_job_submit(sgemm, stream, NULL, 0);
    opscope_wait_begin(opscope_intern("runtime", "stuck"), &job, 1);
    puts("hung");
    fflush(stdout);
    getchar();
}

int main(int argc, char **argv)
{
    stream = opscope_intern_stream("gpu/0 stream 7", OPSCOPE_IN_ORDER);
    sgemm = opscope_intern("gpu", "sgemm");
    finish = opscope_intern("runtime", "finish");
    const opscope_name plain = opscope_intern("test", "plain");
    for (int i = 1; i + 1 < argc; i += 2) {
        long count = strtol(argv[i + 1], NULL, 10);
        if (strcmp(argv[i], "waits") == 0)
            make_waits(count);
        else if (strcmp(argv[i], "batch") == 0)
            make_batch(count);
        else if (strcmp(argv[i], "hang") == 0)
            hang();
        else
            while (count--)
                opscope_end(opscope_begin(plain));
    }
    return 0;
}
