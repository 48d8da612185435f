/* Uses the allocator in the way that its argument names. It does not know of opscope, and it exits
 * with the number of the line whose expectation failed. */
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : _exit(__LINE__))

enum { THREADS = 4, ROUNDS = 20000, FORKS = 10, CHILD_BLOCKS = 30000 };

/* Passing through it keeps the compiler from leaving a call out. */
static void *kept(void *block)
{
    void *volatile copy = block;
    EXPECT(copy);
    return copy;
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): blocks are left live on purpose
static void use_every_function(void)
{
    volatile size_t too_much = SIZE_MAX / 2;
    void *blocks[8], *untouched = &blocks;
    errno = EDOM;
    blocks[0] = kept(malloc(1001));
    blocks[1] = kept(calloc(2, 501));
    EXPECT(posix_memalign(&blocks[2], 256, 1003) == 0 && (uintptr_t)blocks[2] % 256 == 0);
    blocks[3] = kept(aligned_alloc(64, 1024));
    blocks[4] = kept(memalign(128, 1005));
    blocks[5] = kept(valloc(1006));
    blocks[6] = kept(pvalloc(1007));
    blocks[7] = kept(realloc(NULL, 1008));
    memset(blocks[7], 'x', 1008);
    blocks[7] = kept(realloc(blocks[7], 500000));
    blocks[7] = kept(reallocarray(blocks[7], 3, 1000));
    EXPECT(errno == EDOM && ((char *)blocks[7])[1007] == 'x');

    EXPECT(!malloc(too_much) && errno == ENOMEM);
    EXPECT(!calloc(too_much, 4));
    EXPECT(!realloc(kept(blocks[0]), too_much));
    errno = 0;
    EXPECT(!reallocarray(kept(blocks[0]), too_much, 4) && errno == ENOMEM);
    EXPECT(posix_memalign(&untouched, 3, 8) == EINVAL && untouched == &blocks);

    errno = EDOM;
    EXPECT(!realloc(blocks[7], 0)); // NOLINT(clang-analyzer-optin.portability.UnixAPI)
    for (int i = 0; i < 7; i++)
        free(blocks[i]);
    free(NULL);
    EXPECT(errno == EDOM);
}

/* Blocks pass between threads, which share one arena, so addresses are reused at once. */
static void *churn(void *unused)
{
    static void *shared;
    for (int i = 0; i < ROUNDS; i++) {
        void *block = kept(realloc(kept(malloc(2001)), 9001));
        free(__atomic_exchange_n(&shared, block, __ATOMIC_ACQ_REL));
    }
    return unused;
}

static void fork_while_churning(int forks)
{
    pthread_t threads[THREADS];
    mallopt(M_ARENA_MAX, 1);
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, churn, NULL) == 0);
    for (int i = 0, status; i < forks; i++) {
        pid_t child = fork();
        for (int n = 0; !child && n < (i ? 1 : CHILD_BLOCKS); n++)
            free(kept(malloc(7001)));
        if (!child && i % 3 == 0)
            exit(0);
        if (!child && i % 3 == 1)
            execlp("true", "true", NULL);
        if (!child)
            _exit(0);
        EXPECT(waitpid(child, &status, 0) == child && status == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    if (strcmp(argv[1], "every") == 0) {
        use_every_function();
    } else if (strcmp(argv[1], "killed") == 0) {
        for (int i = 0; i < 100; i++)
            kept(malloc(30001));
        raise(SIGKILL);
    } else {
        fork_while_churning(strcmp(argv[1], "forks") == 0 ? FORKS : 0);
    }
    return 0;
}
// NOLINTEND(clang-analyzer-unix.Malloc)
