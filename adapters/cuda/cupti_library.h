/* Finds and loads the CUPTI that suits this process. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

#define CUPTI_FUNCTIONS(X)                    \
    X(cuptiActivityDisable)                   \
    X(cuptiActivityEnable)                    \
    X(cuptiActivityFlushAll)                  \
    X(cuptiActivityGetNextRecord)             \
    X(cuptiActivityGetNumDroppedRecords)      \
    X(cuptiActivityRegisterCallbacks)         \
    X(cuptiActivityRegisterTimestampCallback) \
    X(cuptiEnableCallback)                    \
    X(cuptiGetCallbackName)                   \
    X(cuptiGetDeviceId)                       \
    X(cuptiGetResultString)                   \
    X(cuptiGetVersion)                        \
    X(cuptiSubscribe)                         \
    X(cuptiUnsubscribe)

extern struct cupti_library {
#define MEMBER(function) __typeof__(function) *function; // NOLINT(bugprone-macro-parentheses)
    CUPTI_FUNCTIONS(MEMBER)
#undef MEMBER
} cupti;

/* Fills `cupti`, or says why not. With no driver in the process it fails without a word. */
bool cupti_load(void);

/* Says on stderr that CUDA goes unrecorded, and why. */
__attribute__((format(printf, 1, 2))) void say_unrecorded(const char *format, ...);
void say_cupti_failed(CUptiResult result);
