#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/quantity.h"
#include "base/temporary_file.h"
#include "cli/conversion.h"
#include "cli/view_page.h"
#include "cli/view_server.h"
#include "format/input.h"
#include "format/trace_read.h"
#include "render/units.h"

#define USUAL_UI "https://ui.perfetto.dev"
#define EXTENSION ".pftrace"

enum { SECRET_BYTES = 16, MAX_STEM_BYTES = 80, LARGE_BYTES = 500 * 1000 * 1000 };

struct request {
    const char *const *paths;
    size_t count;
    struct selection selection;
    struct ui ui;
    bool has_port;
    uint16_t port;
    bool opens_browser;
};

/* ---- The trace ---- */

/* A run of packets, each a newline and a length. JSON may begin with a newline too, but it has none
 * of the control characters that a packet's fields are full of. */
static bool is_perfetto(struct text head)
{
    bool is_binary = false;
    for (size_t i = 0; i < head.size; i++)
        is_binary |= (unsigned char)head.data[i] < '\t';
    return is_binary && head.data[0] == '\n';
}

/* -1 unless it is a file in Perfetto's own format, which needs no converting. */
static int open_if_perfetto(const char *path)
{
    struct stat status;
    struct error ignored;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct input *input = fd < 0 ? NULL : input_open(fd, path, &ignored);
    if (!input)
        return -1;
    int copy = is_perfetto(input_head(input)) ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    input_close(input);
    return copy;
}

/* Even JSON is converted, since whether Perfetto would misread it is known only by reading it. */
static int convert_to_temporary(const struct request *request, struct error *error)
{
    struct stat status;
    int fd = temporary_file_open();
    if (fd < 0 || fstat(fd, &status) != 0) {
        temporary_file_error(error, errno);
        return -1;
    }
    struct output output;
    output_init(&output, (struct held_file){fd, status.st_dev, status.st_ino},
                "a temporary file in $TMPDIR");
    struct conversion result;
    if (!convert_selected(&request->selection, request->paths, request->count, EXTENSION, &output,
                          &result, error)) {
        close(fd);
        return -1;
    }
    struct buffer contents = {0};
    conversion_describe(&result, &contents);
    say("the timeline has %s", buffer_text(&contents));
    buffer_free(&contents);
    return fd;
}

static bool open_trace(const struct request *request, struct site *site, struct error *error)
{
    struct stat status;
    bool is_whole_file = request->count == 1 && selection_is_all(&request->selection);
    site->trace_fd = is_whole_file ? open_if_perfetto(trace_input_path(*request->paths)) : -1;
    if (site->trace_fd < 0 && (site->trace_fd = convert_to_temporary(request, error)) < 0)
        return false;
    if (fstat(site->trace_fd, &status) != 0)
        return error_set_errno(error, errno, "cannot read '%s'", *request->paths);
    site->trace_size = (uint64_t)status.st_size;
    return true;
}

/* What the browser calls it: the input's name, in characters that are safe anywhere. */
static void put_file_name(struct buffer *out, const char *path)
{
    const char *name = path_base_name(path), *dot = strrchr(name, '.');
    size_t size = MIN(dot ? (size_t)(dot - name) : strlen(name), (size_t)MAX_STEM_BYTES);
    if (!size || name[0] == '.' || strcmp(name, "-") == 0)
        buffer_put_text(out, "trace");
    else
        for (const char *at = name; at < name + size; at++)
            buffer_put_char(out, isalnum((unsigned char)*at) || strchr("-.", *at) ? *at : '_');
    buffer_put_text(out, EXTENSION);
}

/* ---- The way to it ---- */

/* os_random_id() would not do: this must be beyond guessing. */
static bool put_secret_folder(struct buffer *out, struct error *error)
{
    uint8_t secret[SECRET_BYTES];
    if (getrandom(secret, sizeof secret, 0) != (ssize_t)sizeof secret)
        return error_set_errno(error, errno, "cannot make a secret address");
    buffer_put_char(out, '/');
    for (size_t i = 0; i < sizeof secret; i++)
        buffer_printf(out, "%02x", secret[i]);
    buffer_put_char(out, '/');
    return true;
}

static int open_port(struct request *request, struct error *error)
{
    int listener = server_listen(&request->port);
    if (listener < 0 && errno == EADDRINUSE && !request->has_port) {
        request->port = 0;
        listener = server_listen(&request->port);
    }
    if (listener < 0)
        error_set_errno(error, errno, "cannot listen on 127.0.0.1:%u", request->port);
    return listener;
}

static void say_ssh_line(unsigned port)
{
    char host[HOST_NAME_MAX + 1] = "HOST";
    gethostname(host, sizeof host - 1);
    const struct passwd *user = getpwuid(getuid());
    struct buffer login = {0}, word = {0};
    buffer_printf(&login, "%s%s%s", user ? user->pw_name : "", user ? "@" : "", host);
    put_shell_word(&word, buffer_text(&login));
    say("if your browser is on another machine, first run this there:\n"
        "  ssh -N -L %u:127.0.0.1:%u %s",
        port, port, buffer_text(&word));
    buffer_free(&login);
    buffer_free(&word);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* In a session of its own, so that the Ctrl-C which ends us does not end the browser. */
static void open_browser(const char *link)
{
    const char *program = variable("BROWSER");
    if (!program || strpbrk(program, ": %")) /* a list or a command line, which xdg-open reads */
        program = "xdg-open";
    sigset_t none, ignored;
    sigemptyset(&none);
    sigemptyset(&ignored);
    sigaddset(&ignored, SIGPIPE);
    sigaddset(&ignored, SIGXFSZ);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &ignored);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDWAIT}, NULL);
    pid_t child;
    int cause = posix_spawnp(&child, program, &actions, &attributes,
                             (char *[]){(char *)program, (char *)link, NULL}, environ);
    if (cause)
        say("cannot start %s (%s): open the link yourself", program, strerror(cause));
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
}

static void announce(const struct request *request, const struct site *site)
{
    struct buffer link = {0};
    unsigned port = request->port;
    if (port == PERFETTO_PORT)
        buffer_printf(&link, "%s#!/?url=http://127.0.0.1:%u%s", request->ui.url, port,
                      site->trace_path);
    else
        buffer_printf(&link, "http://127.0.0.1:%u%s", port, site->page_path);
    say("serving %s on 127.0.0.1:%u until Ctrl-C. Open:",
        format_bytes((struct number){.integer = (int64_t)site->trace_size}).text, port);
    puts(buffer_text(&link));
    fflush(stdout);
    if (port == PERFETTO_PORT)
        say("if the browser will not let Perfetto fetch it, open http://127.0.0.1:%u%s", port,
            site->page_path);
    if (site->trace_size > LARGE_BYTES)
        say("a browser may not hold so much: take a part with --steps, --to or --min-duration");
    say_ssh_line(port);
    if (request->opens_browser && (variable("DISPLAY") || variable("WAYLAND_DISPLAY")))
        open_browser(buffer_text(&link));
    buffer_free(&link);
}

/* From here on Ctrl-C is the usual way to end, and no failure. */
static int catch_stop_signals(struct error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (fd < 0)
        error_set_errno(error, errno, "cannot wait for Ctrl-C");
    return fd;
}

static bool serve(const struct request *request, int listener, struct site site,
                  struct error *error)
{
    struct buffer folder = {0}, path = {0}, page = {0};
    bool ok = put_secret_folder(&folder, error);
    buffer_put_text(&path, buffer_text(&folder));
    put_file_name(&path, *request->paths);
    ui_put_page(&request->ui, path_base_name(buffer_text(&path)), &page);
    site.page_path = buffer_text(&folder);
    site.trace_path = buffer_text(&path);
    site.page = buffer_text(&page);
    ok = ok && (!(folder.failed || path.failed || page.failed) || error_no_memory(error));
    int stop_fd = ok ? catch_stop_signals(error) : -1;
    if (stop_fd >= 0)
        announce(request, &site);
    ok = stop_fd >= 0 && server_run(listener, stop_fd, &site, error);
    buffer_free(&folder);
    buffer_free(&path);
    buffer_free(&page);
    return ok;
}

/* ---- The command line ---- */

/* Returns the status to exit with, if that is not STATUS_OK. */
static int parse_request(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {{"ui", required_argument, NULL, 'u'},
                                            {"port", required_argument, NULL, 'p'},
                                            {"no-browser", no_argument, NULL, 'N'},
                                            ALIGN_OPTION,
                                            SELECTION_OPTIONS,
                                            {0}};
    const struct verb *verb = &view_verb;
    const char *ui = USUAL_UI;
    uint64_t port = PERFETTO_PORT;
    for (int option; (option = verb_next_option(verb, argc, argv, "", options)) != -1;) {
        if (option == 'p' && (!parse_count(optarg, &port) || port > UINT16_MAX))
            return verb_usage_error(verb, "--port takes a number up to 65535, not '%s'", optarg);
        ui = option == 'u' ? optarg : ui;
        request->has_port |= option == 'p';
        request->opens_browser &= option != 'N';
        take_selection_option(verb, option, &request->selection);
    }
    if (!ui_parse(ui, &request->ui))
        return verb_usage_error(verb, "--ui takes a plain URL, such as " USUAL_UI ", not '%s'", ui);
    if (optind == argc)
        return verb_usage_error(verb, "view needs a trace to show");
    request->port = (uint16_t)port;
    request->paths = (const char *const *)argv + optind;
    request->count = (size_t)(argc - optind);
    return STATUS_OK;
}

static bool view(struct request *request, struct error *error)
{
    struct site site = {.ui_origin = request->ui.origin};
    signal(SIGXFSZ, SIG_IGN);
    int listener = open_port(request, error); /* first, as converting may take long */
    return listener >= 0 && open_trace(request, &site, error) &&
           serve(request, listener, site, error);
}

static int run(int argc, char **argv)
{
    struct request request = {.opens_browser = true, .selection.aligns_clocks = true};
    struct error error;
    int status = parse_request(argc, argv, &request);
    if (status == STATUS_OK && !view(&request, &error))
        status = report_error(&error, STATUS_BAD_INPUT);
    selection_free(&request.selection);
    return status;
}

const struct verb view_verb = {
    .name = "view",
    .summary = "open a trace's timeline in Perfetto",
    .help =
        "Usage: opscope view FILE... [OPTION...]\n"
        "\n"
        "Serves the trace on 127.0.0.1, at a secret address, and prints a link that opens it in\n"
        "Perfetto's UI. Where there is a display it starts a browser. Ctrl-C ends it.\n"
        "\n"
        "      --ui URL          where the UI is: " USUAL_UI " by default\n"
        "      --port N          9001 by default, or any if that is taken; 0 for any\n"
        "      --no-browser      only print the link\n" ALIGN_HELP "\n" SELECTION_HELP "\n"
        "Examples:\n"
        "  opscope view profile.ops\n"
        "  opscope view huge.json.gz --steps 100-102\n"
        "  opscope view traces/ --ui http://localhost:10000\n",
    .run = run,
};
