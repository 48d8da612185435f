/* What a range costs when it comes in through ITT or NVTX, beside a span of our own. It records
 * into the file that is its argument, and prints a line for each form: its name, both costs in ns,
 * and how many it made. */
#include <opscope/opscope.h>
#include <stdio.h>

#ifdef HAVE_ITT
#include <ittnotify.h>
#endif
#ifdef HAVE_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

enum { BURST = 40000, ROUNDS = 21 };

#define NAME "forward pass"

/* The least of the rounds. Each burst fits the journal, which is then drained. */
#define MEASURE(cost_ns, range)                                        \
    do {                                                               \
        for (int round = 0; round < ROUNDS; round++) {                 \
            int64_t start_ns = opscope_now_ns();                       \
            for (int i = 0; i < BURST; i++)                            \
                (range);                                               \
            double ns = (double)(opscope_now_ns() - start_ns) / BURST; \
            (cost_ns) = !round || ns < (cost_ns) ? ns : (cost_ns);     \
            failed |= opscope_dump(false);                             \
        }                                                              \
    } while (0)

#define COMPARE(label, range)                                                  \
    do {                                                                       \
        double own_ns = 0, cost_ns = 0;                                        \
        MEASURE(own_ns, opscope_end(opscope_begin(own)));                      \
        MEASURE(cost_ns, range);                                               \
        printf("%s\t%.2f\t%.2f\t%d\n", label, cost_ns, own_ns, ROUNDS *BURST); \
    } while (0)

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    opscope_name own = opscope_intern("own", NAME);
    int failed = opscope_set("filename", argv[1]) || opscope_start();
#ifdef HAVE_ITT
    __itt_domain *domain = __itt_domain_create("annotated");
    __itt_string_handle *name = __itt_string_handle_create(NAME);
    __itt_id id = __itt_id_make(domain, 1);
    COMPARE("ITT task",
            (__itt_task_begin(domain, __itt_null, __itt_null, name), __itt_task_end(domain)));
    COMPARE("ITT overlapped task", (__itt_task_begin_overlapped(domain, id, __itt_null, name),
                                    __itt_task_end_overlapped(domain, id)));
#endif
#ifdef HAVE_NVTX
    nvtxEventAttributes_t event = {.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                   .message.registered = nvtxDomainRegisterStringA(NULL, NAME)};
    COMPARE("NVTX push and pop, registered", (nvtxRangePushEx(&event), nvtxRangePop()));
    COMPARE("NVTX push and pop, by text", (nvtxRangePushA(NAME), nvtxRangePop()));
    COMPARE("NVTX start and end, registered", nvtxRangeEnd(nvtxRangeStartEx(&event)));
#endif
    (void)own;
    if (failed || opscope_stop() != 0) {
        fprintf(stderr, "bench_annotations: %s\n", opscope_last_error());
        return 1;
    }
    return 0;
}
