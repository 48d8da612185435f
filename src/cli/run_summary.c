#include "cli/run_summary.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/print.h"
#include "cli/verb.h"
#include "format/trace_read.h"
#include "render/display.h"
#include "render/units.h"
#include "render/why_render.h"

enum {
    SUMMARY_ROWS = 15,
    CAUSE_ROWS = 4,
    EXCERPT_BYTES = 8 * MIB, /* some 50,000 jobs, or two million plain spans */
};

static bool has_row(const struct stats *stats, const char *category, const char *name_prefix)
{
    for (size_t i = 0; i < stats->row_count; i++)
        if (strcmp(stats->rows[i]->category, category) == 0 &&
            strncmp(stats->rows[i]->name, name_prefix, strlen(name_prefix)) == 0)
            return true;
    return false;
}

/* PyTorch and llama.cpp are the runtimes that have them. */
static bool could_have_layers(const struct stats *stats)
{
    return has_row(stats, CATEGORY_OPERATOR, "aten::") || has_row(stats, "ggml", "");
}

static bool has_memory(const struct stats *stats)
{
    for (size_t i = 0; i < stats->row_count; i++)
        if (stats->rows[i]->counter && strcmp(stats->rows[i]->category, CATEGORY_MEMORY) == 0)
            return true;
    return false;
}

/* Returns whether `opscope why` has more to say, or may have. */
static bool print_top_wait(const char *path, const struct stats *stats)
{
    struct read_options options = {
        .is_fresh = true, .is_quiet = true, .excerpt.max_bytes = EXCERPT_BYTES};
    if (!why_first_job(stats, &options.excerpt.from_ns))
        return false;
    struct why *why = why_create((struct why_options){0});
    warnings_mute(true); /* the table's reading has given them */
    bool ok = why && trace_read(&path, 1, options, why_sink(why), NULL);
    warnings_mute(false);
    struct why_view view = {ok ? why_finish(why, NULL) : NULL, CAUSE_ROWS,
                            terminal_width(fileno(stderr)), stats->kept_from_ns};
    struct buffer text = {0};
    if (view.report)
        render_why_finding(&view, &text);
    if (text.size && !text.failed)
        fprintf(stderr, "%s\n", buffer_text(&text));
    bool has_more = !view.report || view.report->wait_count || view.report->is_bounded;
    buffer_free(&text);
    why_destroy(why);
    return has_more;
}

struct run_findings print_summary(const char *path, bool is_brief)
{
    struct read_options options = {.is_fresh = true, .is_quiet = true};
    struct error error;
    struct stats *stats = stats_create();
    bool ok =
        stats ? trace_read(&path, 1, options, stats_sink(stats), &error) : error_no_memory(&error);
    bool is_empty = ok && !stats->row_count && !stats->dropped;
    if (is_empty) {
        say("nothing was recorded. opscope sees the operators of PyTorch, MXNet, ONNX Runtime and "
            "llama.cpp, and the "
            "spans of programs that link it or import it: `opscope doctor` checks this machine");
    } else if (ok) {
        fputc('\n', stderr);
        print_stats(stderr, stats,
                    (struct render_options){.top = SUMMARY_ROWS, .is_brief = is_brief}, &error);
        fputc('\n', stderr);
    } else {
        say("%s", error.text);
    }
    struct run_findings findings = {.has_events = !is_empty,
                                    .has_memory = ok && has_memory(stats),
                                    .has_waits = ok && print_top_wait(path, stats),
                                    .has_layers = ok && has_row(stats, CATEGORY_LAYER, ""),
                                    .could_have_layers = ok && could_have_layers(stats),
                                    .has_openmp = ok && has_row(stats, "OpenMP", "")};
    stats_destroy(stats);
    return findings;
}

static const char *as_typed(struct buffer *word, const char *path)
{
    char here[PATH_MAX];
    if (path_absolute(here, "") && text_has_prefix(path, here) && path[strlen(here)] != '-')
        path += strlen(here);
    buffer_clear(word);
    put_shell_word(word, path);
    return buffer_text(word);
}

void print_next_steps(const struct run_trace *trace, size_t left, struct run_findings findings)
{
    const char *path = trace->placeholder.path;
    struct stat status = {0};
    struct buffer word = {0};
    stat(path, &status);
    const char *name = as_typed(&word, path);
    say("wrote %s (%s)", name, format_bytes((struct number){.integer = status.st_size}).text);
    if (left)
        fprintf(stderr,
                "  some processes are still running or await recovery; when they are done:\n"
                "                    opscope recover %s\n",
                name);
    if (findings.has_events && trace->place.role != RUN_ALONE) {
        fprintf(stderr, "  That is this %s alone.",
                trace->place.role == RUN_AS_RANK ? "rank" : "node");
        if (trace->place.family[0]) {
            name = as_typed(&word, trace->place.family);
            fprintf(stderr, " The name %s stands for all their files:\n", name);
        } else {
            name = "FILE...";
            fprintf(stderr, " Name all their files, or their folder:\n");
        }
    }
    if (findings.has_events && text_has_suffix(path, ".pftrace")) { /* which no verb reads */
        fprintf(stderr, "  the timeline:     open it at https://ui.perfetto.dev\n");
    } else if (findings.has_events) {
        fprintf(stderr, "  the whole table:  opscope stats %s\n", name);
        if (findings.has_layers)
            fprintf(stderr, "  layer by layer:   opscope stats %s --by layer\n", name);
        if (findings.has_waits)
            fprintf(stderr, "  all the waits:    opscope why %s\n", name);
        if (findings.has_ranks)
            fprintf(stderr, "  who was late:     opscope ranks %s\n", name);
        if (findings.has_memory)
            fprintf(stderr, "  the memory peak:  opscope memory %s\n", name);
        fprintf(stderr, "  a page to share:  opscope report %s -o report.html\n", name);
        fprintf(stderr, "  the timeline:     opscope view %s\n", name);
        if (findings.could_have_layers && !findings.has_layers)
            fprintf(stderr, "  a model's layers: run again with --set profile_layers=true\n");
    }
    buffer_free(&word);
}
