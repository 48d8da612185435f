#include <errno.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/draft.h"
#include "cli/reduction.h"
#include "cli/run_place.h"
#include "cli/verb.h"
#include "format/ops/ops_reduction.h"
#include "format/parts.h"
#include "format/trace_family.h"
#include "format/trace_file.h"
#include "format/trace_share.h"
#include "record/file_pattern.h"
#include "record/launcher.h"
#include "render/units.h"

struct request {
    const char *const *inputs;
    size_t input_count;
    const char *pattern;
    char output[PATH_MAX]; /* the same, with its placeholders filled in */
    bool is_shared;
    struct rank rank; /* of this reducer. All zero if it is alone */
};

/* ---- The output's name ---- */

static bool is_within(const char *path, const char *folder)
{
    char parent[PATH_MAX], inner[PATH_MAX], outer[PATH_MAX];
    path_folder(parent, path);
    if (!realpath(parent, inner) || !realpath(folder, outer))
        return false;
    size_t size = strlen(outer);
    return strncmp(inner, outer, size) == 0 && (!inner[size] || inner[size] == '/');
}

static bool check_inputs(const struct request *request, struct error *error)
{
    char input[PATH_MAX], output[PATH_MAX];
    for (size_t i = 0; i < request->input_count; i++) {
        if (path_absolute(input, request->inputs[i]) && path_absolute(output, request->output) &&
            strcmp(input, output) == 0)
            return error_set(error, "'%s' is also an input: give the output another name",
                             request->output);
        if (is_within(request->output, request->inputs[i]))
            return error_set(error,
                             "'%.400s' would be read with the traces in '%.400s': put it in "
                             "another folder",
                             request->output, request->inputs[i]);
    }
    return true;
}

/* Reducers move an earlier reduction aside before they read. */
static bool check_not_an_input(const struct request *request, const char *path, struct error *error)
{
    struct stat own, input;
    if (!request->rank.is_known || stat(path, &own) != 0)
        return true;
    for (size_t i = 0; i < request->input_count; i++)
        if (stat(request->inputs[i], &input) == 0 && input.st_dev == own.st_dev &&
            input.st_ino == own.st_ino)
            return error_set(error, "'%.800s' is also an input: give the output another name",
                             path);
    return true;
}

static bool check_replaceable(const char *path, struct error *error)
{
    struct stat status;
    bool has_content = stat(path, &status) == 0 && status.st_size > 0;
    /* Another reducer may move it aside between the two looks. */
    if (parts_exist(path) || (has_content && !ops_file_is_reduced(path) && path_exists(path)))
        return error_set(error, "'%.800s' is not a reduced file: give the output another name",
                         path);
    return true;
}

/* Events are never replaced, nor hidden behind the name that stands for their files. */
static bool check_family(const struct request *request, struct error *error)
{
    struct path_list members = {0};
    bool ok = check_replaceable(request->output, error) &&
              (trace_family_list(request->output, &members) || error_no_memory(error));
    /* Each of the others looks at its own file, and at enough to refuse with the first. */
    size_t count = request->rank.number ? MIN(members.count, 1) : members.count;
    for (size_t i = 0; ok && i < count; i++)
        ok = check_replaceable(members.paths[i], error) &&
             check_not_an_input(request, members.paths[i], error);
    path_list_free(&members);
    return ok;
}

static bool expand_name(struct request *request, struct error *error)
{
    struct utsname system = {0};
    uname(&system);
    struct pattern_values values = {getpid(), system.nodename, request->rank.number};
    return pattern_expand(request->output, request->pattern, &values) ||
           error_set_errno(error, errno, "cannot write '%.800s'", request->pattern);
}

static bool take_name(const struct request *request, char path[PATH_MAX], struct error *error)
{
    struct run_place place = {.role = request->rank.is_known ? RUN_AS_RANK : RUN_ALONE,
                              .rank = request->rank,
                              .node = -1,
                              .job_start_ns = INT64_MAX};
    if (!text_has_suffix(request->output, ".ops"))
        return error_set(error, "cannot write '%.800s': a reduced file's name ends in .ops",
                         request->output);
    if (!check_inputs(request, error) || !check_family(request, error))
        return false;
    memcpy(path, request->output, PATH_MAX);
    if (!run_place_take_name(&place, request->pattern, path))
        return error_set(error, "cannot write '%.800s': the name is too long", request->output);
    if (!check_replaceable(path, error) || !check_not_an_input(request, path, error))
        return false;
    /* If this reducer fails, an earlier job's file must not be read with those of the others. */
    if (request->rank.is_known)
        trace_set_aside(path, INT64_MAX);
    return true;
}

/* ---- Reducing ---- */

/* Reducers that share promise each the next one's seal. So the result is incomplete if one of them
 * fails, or if they did not see the same files. */
static uint64_t seal_of(const struct path_list *files, struct rank rank, uint32_t number)
{
    uint64_t id = hash_mix(hash_mix(0, rank.world_size), number % rank.world_size);
    for (size_t i = 0; i < files->count; i++)
        id = hash_text(id, text_of(path_base_name(files->paths[i])));
    return id;
}

static bool append(struct output *output, struct buffer *bytes, struct error *error)
{
    bool ok = bytes->failed ? error_no_memory(error)
                            : output_append(output, bytes->data, bytes->size, 0) ||
                                  error_set(error, "%s", output->error.text);
    buffer_free(bytes);
    return ok;
}

static bool write_file(const struct request *request, const struct path_list *files,
                       struct output *output, size_t *process_count, struct error *error)
{
    struct rank rank = request->rank;
    bool shares = request->is_shared && rank.is_known;
    uint64_t seal = shares ? seal_of(files, rank, rank.number) : os_random_id();
    struct ops_file_header header = ops_file_header();
    struct buffer bytes = {0};
    struct path_list share = {0};
    buffer_append(&bytes, &header, sizeof header);
    ops_put_promise(&bytes, seal);
    if (shares)
        ops_put_promise(&bytes, seal_of(files, rank, rank.number + 1));
    bytes.failed |= shares && !trace_share(files, rank.number, rank.world_size, &share);
    bool ok = append(output, &bytes, error) &&
              reduce_traces(shares ? &share : files, output, process_count, error);
    path_list_free(&share);
    if (ok)
        ops_put_seal(&bytes, seal);
    return ok && append(output, &bytes, error);
}

static bool reduce(const struct request *request, const struct path_list *files, const char *path,
                   struct error *error)
{
    struct draft draft;
    size_t process_count = 0;
    if (!draft_open(&draft, path, files, error) ||
        !draft_close(&draft, write_file(request, files, &draft.output, &process_count, error),
                     error))
        return false;
    if (request->rank.number)
        return true;
    struct buffer name = {0};
    bool has_one_name = !request->rank.is_known || strcmp(request->pattern, request->output) == 0;
    if (has_one_name)
        put_shell_word(&name, request->output);
    else
        buffer_put_text(&name, "FILE...");
    say("reduced %zu process%s into '%s', %s%s\nNext: opscope ranks %s", process_count,
        process_count == 1 ? "" : "es", path,
        format_bytes((struct number){.integer = (int64_t)draft.output.size}).text,
        request->rank.is_known ? ". The other reducers write beside it" : "", buffer_text(&name));
    buffer_free(&name);
    return true;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'}, {"shared", no_argument, NULL, 'S'}, {0}};
    struct request request = {0};
    for (int option; (option = verb_next_option(&reduce_verb, argc, argv, "o:", options)) != -1;)
        if (option == 'o')
            request.pattern = optarg;
        else
            request.is_shared = true;
    if (optind == argc || !request.pattern || !request.pattern[0])
        return verb_usage_error(&reduce_verb, "reduce needs a trace to read, and -o OUT.ops");
    request.inputs = (const char *const *)argv + optind;
    request.input_count = (size_t)(argc - optind);
    if (rank_has_company(launcher_rank()))
        request.rank = launcher_rank();
    if (request.is_shared && request.rank.is_known && !request.rank.world_size)
        return verb_usage_error(&reduce_verb,
                                "--shared needs the number of reducers, which this launcher does "
                                "not give: set RANK and WORLD_SIZE");

    char path[PATH_MAX];
    struct error error;
    struct path_list files = {0};
    bool ok = expand_name(&request, &error) && take_name(&request, path, &error) &&
              trace_paths_expand(request.inputs, request.input_count, &files, &error) &&
              reduce(&request, &files, path, &error);
    path_list_free(&files);
    return ok ? STATUS_OK : report_error(&error, STATUS_BAD_INPUT);
}

const struct verb reduce_verb = {
    .name = "reduce",
    .summary = "keep only what `ranks` and `stats` need of a large job's traces",
    .help = "Usage: opscope reduce FILE... -o OUT.ops [--shared]\n"
            "\n"
            "Writes each process's statistics and collectives, without its events. `ranks`,\n"
            "`stats` and `stats --by rank` give the same answers from that as from the traces.\n"
            "Under srun, mpirun or torchrun each reducer writes OUT.rankN.ops, and OUT.ops stands\n"
            "for them all. A process that several of them reduce counts once.\n"
            "\n"
            "  -o, --output OUT.ops  where to write; %r is the rank, %h the host\n"
            "      --shared          every reducer sees the same files, so each takes a share\n"
            "\n"
            "Examples:\n"
            "  srun --ntasks-per-node=1 opscope reduce /scratch/profile.ops -o /shared/job.ops\n"
            "  mpirun -n 16 opscope reduce /shared/profile.ops -o /shared/job.ops --shared\n"
            "  opscope ranks /shared/job.ops\n",
    .run = run,
};
