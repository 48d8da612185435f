/* What the wrappers of opscope/mxnet.h cannot do in a header: ask a handle for its kind, and keep
 * something for a thread. They do not use adapter.h, which may change under a built program. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "opscope/adapter.h"
#include "opscope/mxnet.h"
#include "record/host/handles.h"
#include "record/host/last_error.h"

int opscope_private_start_any(void *handle)
{
    return opscope_adapter_start_as(handle, NULL);
}

int opscope_private_stop_any(void *handle)
{
    return opscope_adapter_stop_as(handle, NULL);
}

static bool is_domain(void *handle)
{
    struct object *object = handle_lock(handle, OBJECT_DOMAIN);
    if (object)
        object_unlock(object);
    return object != NULL;
}

int opscope_private_destroy_any(void *handle)
{
    /* A wrong guess must not replace the error that the caller is cleaning up after. */
    struct error earlier;
    snprintf(earlier.text, sizeof earlier.text, "%s", opscope_last_error());
    if (!is_domain(handle) && handle_destroy(handle, OBJECT_COUNTER) < 0 &&
        handle_destroy(handle, OBJECT_ANY_TIMED) < 0)
        return fail(handle ? "the object was destroyed, or this is not its handle"
                           : "the handle is null");
    fail_with(&earlier);
    return 0;
}

int opscope_private_fail(const char *cause)
{
    return fail("%s", cause);
}

static pthread_key_t text_key;
static bool has_text_key;

static void create_text_key(void)
{
    has_text_key = pthread_key_create(&text_key, free) == 0;
}

const char *opscope_private_keep_text(char *text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!text)
        return NULL;
    pthread_once(&once, create_text_key);
    char *earlier = has_text_key ? pthread_getspecific(text_key) : NULL;
    if (!has_text_key || pthread_setspecific(text_key, text) != 0) {
        free(text);
        fail("out of memory");
        return NULL;
    }
    free(earlier);
    return text;
}
