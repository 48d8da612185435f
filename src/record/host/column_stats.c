/* The statistics of opscope.read(), as the object that opscope_stats_render() takes. */
#include "analysis/stats_snapshot.h"
#include "opscope/columns.h"
#include "record/host/last_error.h"

opscope_stats *opscope_adapter_column_stats(const opscope_column_file *file)
{
    struct stats *stats = stats_snapshot_decode(
        cursor_over((const char *)file + file->stats_place, file->stats_size));
    if (!stats)
        fail("out of memory");
    return (opscope_stats *)stats;
}
