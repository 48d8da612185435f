#include "record/host/last_error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "opscope/opscope.h"

/* Not thread-local storage: the library's must stay small to get the C library's fast kind. */
static pthread_key_t key;
static bool has_key;

static void create_key(void)
{
    has_key = pthread_key_create(&key, free) == 0;
}

static struct error *own_error(bool may_create)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    struct error *error = has_key ? pthread_getspecific(key) : NULL;
    if (error || !has_key || !may_create)
        return error;
    error = malloc(sizeof *error);
    if (error && pthread_setspecific(key, error) != 0) {
        free(error);
        return NULL;
    }
    return error;
}

int fail_with(const struct error *error)
{
    struct error *own = own_error(true);
    if (own)
        *own = *error;
    return -1;
}

int fail(const char *format, ...)
{
    struct error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.text, sizeof error.text, format, arguments);
    va_end(arguments);
    return fail_with(&error);
}

const char *opscope_last_error(void)
{
    const struct error *error = own_error(false);
    return error ? error->text : "";
}
