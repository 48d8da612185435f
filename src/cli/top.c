#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "analysis/stats_snapshot.h"
#include "base/clock.h"
#include "base/quantity.h"
#include "cli/job.h"
#include "cli/print.h"
#include "cli/verb.h"
#include "render/display.h"

enum { SCREEN_ROWS_A_SECTION = 15 };

struct sample {
    struct stats *stats;
    struct buffer state;
    struct buffer problems;
    size_t answered;
};

static void ask_process(struct sample *sample, const struct job_process *process)
{
    struct error error;
    struct buffer reply = {0};
    enum answer answer = job_ask(process, "stats", &reply, &error);
    if (answer == REFUSED) {
        buffer_printf(&sample->problems, "opscope: %s\n", error.text);
    } else if (answer == ANSWERED) {
        struct stats *stats = stats_snapshot_decode(cursor_over(reply.data, reply.size));
        if (stats && stats_merge(sample->stats, stats))
            sample->answered++;
        else
            buffer_printf(&sample->problems,
                          "opscope: process %" PRId64 " has no room to answer in\n", process->pid);
        stats_destroy(stats);
        if (!sample->state.size)
            job_ask(process, "state", &sample->state, &error);
    }
    buffer_free(&reply);
}

static bool take_sample(struct sample *sample, int64_t pid, struct error *error)
{
    struct job job;
    *sample = (struct sample){.stats = stats_create()};
    if (!sample->stats)
        return error_no_memory(error);
    if (!job_find(&job, pid, error))
        return false;
    for (size_t i = 0; i < job.count; i++)
        ask_process(sample, &job.processes[i]);
    job_free(&job);
    return true;
}

static void free_sample(struct sample *sample)
{
    stats_destroy(sample->stats);
    buffer_free(&sample->state);
    buffer_free(&sample->problems);
}

static void put_heading(struct sample *sample, int64_t pid, struct buffer *out)
{
    buffer_printf(out, "Job %" PRId64 ": %zu recording process%s%s%s\n\n", pid, sample->answered,
                  sample->answered == 1 ? "" : "es", sample->state.size ? ", " : "",
                  buffer_text(&sample->state));
}

/* Overwrites the screen in place, and stops at its last line so that the top stays in view. */
static bool draw(struct sample *sample, int64_t pid, struct render_options table,
                 struct error *error)
{
    struct buffer text = {0};
    struct winsize screen = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen);
    table.width = terminal_width(STDOUT_FILENO);
    put_heading(sample, pid, &text);
    buffer_put_text(&text, buffer_text(&sample->problems));
    bool ok = stats_render(sample->stats, &table, &text, error);
    const char *line = buffer_text(&text);
    fputs("\033[H", stdout);
    for (unsigned row = 1; *line && row != screen.ws_row; row++) {
        size_t length = strcspn(line, "\n");
        printf("\033[K%.*s\n", (int)length, line);
        line += length + (line[length] != '\0');
    }
    fputs("\033[J", stdout);
    fflush(stdout);
    buffer_free(&text);
    return ok;
}

static int watch(int64_t pid, struct render_options table, int64_t interval_ns)
{
    struct error error;
    table.top = table.top ? table.top : SCREEN_ROWS_A_SECTION;
    for (bool has_drawn = false;; has_drawn = true) {
        struct sample sample;
        bool ok = take_sample(&sample, pid, &error) && draw(&sample, pid, table, &error);
        free_sample(&sample);
        if (!ok && !has_drawn)
            return report_error(&error, STATUS_BAD_INPUT);
        if (!ok) {
            say("the job has ended");
            return STATUS_OK;
        }
        sleep_ns(interval_ns);
    }
}

static int print_once(int64_t pid, struct render_options table, bool is_table)
{
    struct sample sample;
    struct error error;
    struct buffer heading = {0};
    bool ok = take_sample(&sample, pid, &error);
    if (ok && is_table)
        put_heading(&sample, pid, &heading);
    fputs(buffer_text(&heading), stdout);
    fputs(buffer_text(&sample.problems), stderr);
    ok = ok && print_stats(stdout, sample.stats, table, &error);
    int status = !ok                    ? report_error(&error, STATUS_BAD_INPUT)
                 : sample.problems.size ? STATUS_FAILED
                                        : STATUS_OK;
    buffer_free(&heading);
    free_sample(&sample);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {TABLE_OPTIONS,
                                            {"once", no_argument, NULL, '1'},
                                            {"interval", required_argument, NULL, 'i'},
                                            {0}};
    struct render_options table = {.is_live = true};
    int64_t interval_ns = NS_PER_S, pid = 0;
    bool is_once = !isatty(STDOUT_FILENO);
    for (int option;
         (option = verb_next_option(&top_verb, argc, argv, TABLE_LETTERS "i:", options)) != -1;) {
        if (option == '1')
            is_once = true;
        else if (option != 'i')
            take_table_option(&top_verb, option, &table);
        else if (!parse_duration(optarg, &interval_ns) || interval_ns <= 0)
            return verb_usage_error(&top_verb, "--interval takes seconds, not '%s'", optarg);
    }
    uint64_t given = 0;
    struct error error;
    if (argc - optind > 1 ||
        (optind < argc && (!parse_count(argv[optind], &given) || given > INT32_MAX)))
        return verb_usage_error(&top_verb, "top takes one process id, or none");
    pid = (int64_t)given;
    if (optind == argc && !job_guess(&pid, &error))
        return report_error(&error, STATUS_BAD_INPUT);
    bool is_table = !table.format || strcmp(table.format, "table") == 0;
    return is_once || !is_table ? print_once(pid, table, is_table) : watch(pid, table, interval_ns);
}

const struct verb top_verb = {
    .name = "top",
    .summary = "show a running job's table, and what each thread is in",
    .help = "Usage: opscope top [PID] [OPTION...]\n"
            "\n"
            "Shows the spans that each thread has open, which explains a hang, and the table so\n"
            "far, for one of your own processes and its living descendants. With no PID, it takes\n"
            "your one recording job. On a terminal it redraws until Ctrl-C.\n"
            "\n"
            "      --once          print once, as it does into a pipe\n"
            "  -i, --interval S    seconds between redraws (1)\n"
            "  -f, --format F      table, json or csv; open spans are under \"unfinished\"\n"
            "  -s, --sort KEY      self, total, avg, min, max, count, p50, p99 or name\n"
            "      --ascending     smallest first\n"
            "  -n, --top N         only the first N rows of each section\n"
            "\n"
            "Examples:\n"
            "  opscope top\n"
            "  opscope top 4711 --format json | jq .unfinished\n",
    .run = run,
};
