/* What the annotated programs share. */
#pragma once

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MANY = 80000 }; /* more than any of the adapters' limits */

struct scene {
    const char *name; /* NULL ends a list */
    void (*play)(void);
};

static inline void require(bool condition)
{
    if (!condition)
        abort();
}

static inline void on_another_thread(void *(*work)(void *))
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
}
