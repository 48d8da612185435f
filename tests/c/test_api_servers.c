/* A worker drives two forked servers over socket pairs, and a server is given bad commands. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <opscope/mxnet.h>

#include "support/recording.h"

enum { SERVERS = 2, MESSAGE_BYTES = 1 << 16 };

struct servers {
    int sockets[SERVERS];
    pid_t pids[SERVERS];
};

/* Its own traffic is "+NAME", for which it records a span. It answers with a cause, or "". */
static void serve(int socket, int rank)
{
    static char message[MESSAGE_BYTES + 1];
    opscope_set_rank(rank, SERVERS + 1);
    for (ssize_t size; (size = recv(socket, message, MESSAGE_BYTES, 0)) > 0;) {
        const char *answer = "";
        message[size] = '\0';
        if (message[0] == '+')
            record_span("server", message + 1);
        else if (opscope_apply_command(message, (size_t)size) != 0)
            answer = opscope_last_error();
        send(socket, answer, strlen(answer) + 1, MSG_NOSIGNAL);
    }
    exit(0);
}

static int send_to_all(void *context, const char *command, char *cause, size_t cause_size)
{
    const struct servers *servers = context;
    int status = 0;
    for (int i = 0; i < SERVERS; i++) {
        char answer[1024] = "no answer";
        if (send(servers->sockets[i], command, strlen(command), MSG_NOSIGNAL) > 0)
            recv(servers->sockets[i], answer, sizeof answer, 0);
        if (answer[0]) {
            snprintf(cause, cause_size, "server %d: %.900s", i + 1, answer);
            status = -1;
        }
    }
    return status;
}

static void start_servers(struct servers *servers)
{
    fflush(NULL);
    for (int i = 0; i < SERVERS; i++) {
        int ends[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
        servers->sockets[i] = ends[0];
        if ((servers->pids[i] = fork()) == 0) {
            for (int earlier = 0; earlier <= i; earlier++)
                close(servers->sockets[earlier]);
            serve(ends[1], i + 1);
        }
        close(ends[1]);
    }
    assert_ok(opscope_set_transport(send_to_all, servers));
}

static void end_server(const struct servers *servers, int index)
{
    int status;
    shutdown(servers->sockets[index], SHUT_RDWR);
    assert_int_equal(waitpid(servers->pids[index], &status, 0), servers->pids[index]);
    assert_int_equal(status, 0);
}

static void give_work(struct servers *servers, const char *message)
{
    char cause[1024];
    assert_int_equal(send_to_all(servers, message, cause, sizeof cause), 0);
}

/* Each span is named by one letter. */
static void assert_servers_hold(const char *letters)
{
    for (int rank = 1; rank <= SERVERS; rank++) {
        char path[64], name[2] = "";
        snprintf(path, sizeof path, "a:1,b/rank%d_c:2,d.json", rank);
        const struct json *trace = load_trace(path);
        for (name[0] = 'a'; name[0] <= 'e'; name[0]++)
            assert_int_equal(count_spans(trace, "server", name), strchr(letters, name[0]) != NULL);
    }
}

/* First, since a sanitizer lets no child of a process with threads start one. */
static void servers_are_configured_run_and_dumped_from_a_worker(void **state)
{
    (void)state;
    struct servers servers;
    const char *keys[] = {"filename", "profile_process", "dump_period"};
    const char *values[] = {"a:1,b/c:2,d.json", "server", "1h"};
    start_servers(&servers);
    assert_ok(MXSetProcessProfilerConfig(3, keys, values, NULL));
    assert_refused(opscope_tell_servers(OPSCOPE_SERVERS_START), "server 2: cannot create");
    assert_int_equal(mkdir("a:1,b", 0777), 0);
    give_work(&servers, "+a");
    assert_ok(MXSetProcessProfilerState(1, 1, NULL));
    assert_int_equal(opscope_get_state(), OPSCOPE_STOPPED);
    give_work(&servers, "+b");
    assert_ok(MXDumpProcessProfile(0, 1, NULL));
    assert_servers_hold("b");
    assert_ok(MXProcessProfilePause(1, 1, NULL));
    give_work(&servers, "+c");
    assert_ok(MXProcessProfilePause(0, 1, NULL));
    give_work(&servers, "+d");
    assert_ok(MXSetProcessProfilerState(0, 1, NULL));
    give_work(&servers, "+e");
    assert_servers_hold("bd");

    end_server(&servers, 0);
    assert_refused(MXDumpProcessProfile(1, 1, NULL), "server 1: no answer");
    end_server(&servers, 1);
    assert_servers_hold("bd");
    assert_ok(opscope_set_transport(NULL, NULL));
    assert_refused(opscope_configure(3, keys, values), "opscope_set_transport");
    assert_refused(opscope_tell_servers(OPSCOPE_SERVERS_STOP), "opscope_set_transport");
}

static int fill_the_cause(void *calls, const char *command, char *cause, size_t cause_size)
{
    (void)command;
    ++*(int *)calls;
    memset(cause, '\a', cause_size);
    return -1;
}

static void a_workers_mistakes_are_never_sent(void **state)
{
    (void)state;
    int calls = 0;
    const char *refused[][3] = {{"profile_al", "1", "did you mean"},
                                {"profile_all", "maybe", "bad value"},
                                {"filename", NULL, "null"},
                                {NULL, "1", "null"},
                                {"buffer_size", "1GiB", "where the server starts"}};
    assert_ok(opscope_set_transport(fill_the_cause, &calls));
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
        const char *keys[] = {"profile_process", refused[i][0]};
        const char *values[] = {"server", refused[i][1]};
        assert_refused(opscope_configure(2, keys, values), refused[i][2]);
    }
    assert_refused(opscope_set("profile_process", "server"), "opscope_configure");
    assert_refused(opscope_tell_servers((opscope_servers_command)6), "not a command");
    assert_refused(MXSetProcessProfilerState(2, 1, NULL), "the state must be");
    assert_refused(MXProcessProfilePause(1, 2, NULL), "profile_process must be");
    assert_int_equal(calls, 0);
    assert_refused(opscope_tell_servers(OPSCOPE_SERVERS_STOP), "obeyed: \\x07");
    assert_ok(opscope_set_transport(NULL, NULL));
}

/* From a block of exactly that size, so that a sanitizer sees a read past it. */
static int apply(const char *bytes, size_t size)
{
    char *copy = malloc(size ? size : 1);
    memcpy(copy, bytes, size);
    int status = opscope_apply_command(copy, size);
    free(copy);
    return status;
}

static int apply_repeated(const char *start, const char *part, size_t times)
{
    static char line[2 * MESSAGE_BYTES];
    char *end = stpcpy(line, start);
    for (size_t i = 0; i < times; i++)
        end = stpcpy(end, part);
    *end++ = '\n';
    return apply(line, (size_t)(end - line));
}

static void bad_commands_leave_a_recording_as_it_was(void **state)
{
    (void)state;
    static const char whole[] = "opscope/1 config filename=other%20name.json\n";
    const char *refused[][2] = {
        {"opscope/2 stop\n", "this version"},
        {"opscope/1 \n", "does not know"},
        {"opscope/1 halt\n", "does not know"},
        {"opscope/1 stop now=1\n", "takes no settings"},
        {"opscope/1 stop\nopscope/1 stop\n", "one whole line"},
        {"opscope/1 config filename=\xff\n", "one whole line"},
        {"opscope/1 config \n", "damaged"},
        {"opscope/1 config filename\n", "damaged"},
        {"opscope/1 config filename=a%\n", "damaged"},
        {"opscope/1 config filename=a%4\n", "damaged"},
        {"opscope/1 config filename=a%00b\n", "damaged"},
        {"opscope/1 config filename=\n", "names no file"},
        {"opscope/1 config filename=folder/\n", "names no file"},
        {"opscope/1 config filename=missing/a.json\n", "cannot create"},
        {"opscope/1 config profile_all=%1B[2J\n", "'\\x1b[2J'"},
        {"opscope/1 config profile_process=server\n", "not a setting to keep"},
        {"opscope/1 config on_full=drop\n", "where the server starts"},
    };
    assert_ok(opscope_start());
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        assert_refused(apply(refused[i][0], strlen(refused[i][0])), refused[i][1]);
    for (size_t size = 0; size <= sizeof whole; size++)
        assert_true(size == strlen(whole) || apply(whole, size) < 0);
    assert_refused(opscope_apply_command(NULL, 20), "not a command");
    assert_refused(apply_repeated("opscope/1 config", " profile_all=1", 129), "too many");
    assert_refused(apply_repeated("opscope/1 config filename=", "a", 4090), "too long");
    assert_refused(apply_repeated("opscope/1 config filename=", "a", MESSAGE_BYTES), "longer");
    record_span("test", "still recorded");
    only_span(finish_trace(), "test", "still recorded");
}

static void a_command_touches_only_files_with_the_servers_prefix(void **state)
{
    (void)state;
    assert_ok(opscope_set_rank(3, 4));
    write_file("config.json", "precious");
    assert_ok(apply_repeated("opscope/1 config", " file_name=config.json", 128));
    assert_ok(apply_repeated("opscope/1 run", "", 0));
    assert_ok(apply_repeated("opscope/1 config filename=/dev/null", "", 0));
    char *name = opscope_get("filename"), *text = read_file("config.json");
    assert_string_equal(name, "/dev/null");
    assert_string_equal(text, "precious");
    assert_non_null(load_trace("rank3_config.json"));
    free(name);
    free(text);
}

static void a_start_keeps_the_name_that_the_server_chose(void **state)
{
    (void)state;
    assert_ok(opscope_set("filename", "mine.json"));
    assert_ok(apply_repeated("opscope/1 run", "", 0));
    assert_true(file_exists("mine.json"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDING_TEST(servers_are_configured_run_and_dumped_from_a_worker),
        RECORDING_TEST(a_workers_mistakes_are_never_sent),
        RECORDING_TEST(bad_commands_leave_a_recording_as_it_was),
        RECORDING_TEST(a_command_touches_only_files_with_the_servers_prefix),
        RECORDING_TEST(a_start_keeps_the_name_that_the_server_chose),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
