/* Reads the input as Chrome JSON. Whatever is read must give the same statistics as an .ops.
 * Statistics ignore arguments and the writer does not, so that compares both ways of reading. */
#include <stdio.h>
#include <unistd.h>

#include "harness.h"

static void require_same(const struct stats *a, const struct stats *b)
{
    struct buffer texts[2] = {0};
    render(a, "csv", &texts[0]);
    render(b, "csv", &texts[1]);
    bool is_same = strcmp(buffer_text(&texts[0]), buffer_text(&texts[1])) == 0;
    if (!is_same)
        fprintf(stderr, "%s\n%s", buffer_text(&texts[0]), buffer_text(&texts[1]));
    REQUIRE(is_same);
    render(a, "table", &texts[0]);
    buffer_free(&texts[0]);
    buffer_free(&texts[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memory_file(data, size);
    struct stats *stats = checked_stats(read_as_chrome, fd);
    if (stats) {
        struct stats *converted = stats_after_writing(read_as_chrome, fd, &ops_format);
        require_same(stats, converted);
        stats_destroy(converted);
        stats_destroy(stats);
        stats_destroy(stats_after_writing(read_as_chrome, fd, &chrome_format));
    }
    close(fd);
    return 0;
}
