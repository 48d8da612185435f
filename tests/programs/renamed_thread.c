/* Records half its spans under one thread name, and half under another. */
#include <opscope/opscope.h>

int main(void)
{
    opscope_start();
    opscope_name work = opscope_intern("user", "work");
    for (int half = 0; half < 2; half++) {
        opscope_set_thread_name(half ? "second" : "first");
        for (int i = 0; i < 1000; i++)
            opscope_end(opscope_begin(work));
        opscope_dump(false);
    }
    return opscope_stop();
}
