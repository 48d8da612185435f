/* Records from several threads until it is killed, and confirms each finished span in a shared
 * file. Thread t's nth round is a span "work t" holding a sample n of the counter "round t", and a
 * span "handed t" that the next thread ends.
 *
 *   victim CONFIRMATIONS_FILE DUMPS */
#include <fcntl.h>
#include <opscope/opscope.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { THREADS = 3, IDLE_SPINS = 400 };

static struct confirmed {
    _Atomic int64_t rounds;
    _Atomic int64_t handed;
} * confirmed;

static struct handover {
    opscope_span span;
    atomic_bool is_full;
} handovers[THREADS];

static opscope_name named(const char *stem, int thread)
{
    char name[32];
    snprintf(name, sizeof name, "%s %d", stem, thread);
    return opscope_intern("test", name);
}

static void *work(void *argument)
{
    int self = (int)((struct handover *)argument - handovers), previous = (self + 1) % THREADS;
    opscope_name job = named("work", self), round = named("round", self);
    opscope_name handed = named("handed", self), key = opscope_intern("", "n");
    opscope_begin(named("life", self));
    for (int64_t n = 1;; n++) {
        opscope_span span = opscope_begin(job);
        opscope_arg_int(span, key, n);
        opscope_sample(round, n);
        for (volatile int spins = 0; spins < IDLE_SPINS; spins = spins + 1)
            continue;
        opscope_end(span);
        confirmed[self].rounds = n;
        if (!handovers[self].is_full) {
            handovers[self].span = opscope_begin(handed);
            handovers[self].is_full = true;
        }
        if (handovers[previous].is_full) {
            opscope_end(handovers[previous].span);
            confirmed[previous].handed++;
            handovers[previous].is_full = false;
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    confirmed = mmap(NULL, THREADS * sizeof *confirmed, PROT_READ | PROT_WRITE, MAP_SHARED,
                     open(argv[1], O_RDWR), 0);
    if (confirmed == MAP_FAILED)
        return 2;
    puts("ready");
    fflush(stdout);
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, &handovers[i]) != 0)
            return 2;
    }
    for (long dumps = strtol(argv[2], NULL, 10); dumps > 0; dumps--) {
        usleep(2000);
        opscope_dump(false);
    }
    pause();
}
