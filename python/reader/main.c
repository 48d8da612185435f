/* opscope-columns rows|stats FILE...    the helper of opscope.read(). Its output must be a file.
 *
 * Reading is a process of its own so that Ctrl-C ends it at any point, and so that its memory,
 * its warnings and any fault in a file stay apart from the Python that asked. */
#include <stdio.h>
#include <unistd.h>

#include "analysis/columns.h"
#include "format/trace_read.h"

int main(int argc, char **argv)
{
    if (argc < 3 || isatty(STDOUT_FILENO)) {
        fputs("opscope: this program is for opscope.read() to run\n", stderr);
        return 2;
    }
    struct error error;
    struct columns *columns = columns_create(STDOUT_FILENO, strcmp(argv[1], "rows") == 0);
    bool ok = columns ? trace_read((const char *const *)argv + 2, (size_t)argc - 2,
                                   (struct read_options){0}, columns_sink(columns), &error) &&
                            columns_finish(columns, &error)
                      : error_no_memory(&error);
    columns_destroy(columns);
    if (!ok)
        fprintf(stderr, "opscope: %s\n", error.text);
    return ok ? 0 : 2;
}
