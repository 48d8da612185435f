/* Records so many jobs through the public API, for bench_why.py. It stands for two devices' streams
 * and a thread: each round is a chain across them with one wait at its end, and a decoy. */
#include <stdio.h>
#include <stdlib.h>

#include <opscope/opscope.h>

enum { CHAIN = 19, JOBS_A_ROUND = CHAIN + 1, NAMES = 50 };

static opscope_name kernels[NAMES], streams[2], decoy, finish, forward;

static void play_round(long round)
{
    opscope_job chain[CHAIN];
    int64_t times[CHAIN + 1];
    opscope_span span = opscope_begin(forward);
    for (int i = 0; i < CHAIN; i++)
        chain[i] = opscope_job_submit(kernels[(round + i) % NAMES], streams[i / 4 % 2],
                                      i ? &chain[i - 1] : NULL, i && i % 4 == 0);
    opscope_end(span);
    opscope_end(opscope_job_begin(opscope_job_submit(decoy, 0, NULL, 0)));

    opscope_wait wait = round % 2 ? opscope_wait_begin(finish, &chain[CHAIN - 1], 1)
                                  : opscope_wait_begin_stream(finish, streams[0]);
    for (int i = 0; i <= CHAIN; i++)
        times[i] = opscope_now_ns();
    opscope_wait_end(wait);
    for (int i = 0; i < CHAIN; i++)
        opscope_job_report(chain[i], times[i], times[i + 1]);
}

int main(int argc, char **argv)
{
    if (argc != 3 || opscope_set("filename", argv[2]) != 0 ||
        opscope_set("profile_all", "true") != 0 || opscope_start() != 0) {
        fprintf(stderr, "usage: bench_why_jobs JOBS FILE.ops\n%s\n", opscope_last_error());
        return 2;
    }
    for (int i = 0; i < NAMES; i++) {
        char name[16];
        snprintf(name, sizeof name, "kernel%d", i);
        kernels[i] = opscope_intern_operator(name, "gpu/0", OPSCOPE_IMPERATIVE);
    }
    streams[0] = opscope_intern_stream("gpu/0 stream 7", OPSCOPE_IN_ORDER);
    streams[1] = opscope_intern_stream("gpu/0 stream 20", OPSCOPE_IN_ORDER);
    decoy = opscope_intern("host", "decoy");
    finish = opscope_intern("runtime", "finish");
    forward = opscope_intern("model", "forward");
    for (long round = 0, count = strtol(argv[1], NULL, 10) / JOBS_A_ROUND; round < count; round++)
        play_round(round);
    return opscope_stop() != 0;
}
