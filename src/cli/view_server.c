/* One thread polls every client and never blocks on one. A connection carries one request. */
#include "cli/view_server.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"

enum {
    MAX_CLIENTS = 64,
    MAX_REQUEST_BYTES = 32 * KIB, /* other servers on 127.0.0.1 leave their cookies in it */
    SLICE_BYTES = 1024 * KIB,     /* of the trace, at one turn */
};

enum stage { UNUSED, READING, REPLYING, CLOSING };

struct client {
    enum stage stage;
    int fd;
    uint64_t last_turn; /* when it came, or last took some of the trace */
    struct buffer text; /* the request, and then the reply but for the trace */
    size_t text_sent;
    off_t trace_sent;
    off_t trace_size; /* 0 unless it asked for the trace */
};

/* ---- HTTP ---- */

/* Empty if it is absent. */
static struct text header_of(const char *request, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = request; (at = strchr(at, '\n'));) {
        at++;
        if (strncasecmp(at, name, length) == 0 && at[length] == ':') {
            at += length + 1 + strspn(at + length + 1, " \t");
            return (struct text){at, strcspn(at, "\r\n")};
        }
    }
    return text_of("");
}

/* A site that points its own name at 127.0.0.1 still sends that name. Any port will do, as a tunnel
 * may change it. */
static bool is_loopback_host(struct text host)
{
    static const char *const names[] = {"127.0.0.1", "localhost", "[::1]"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        size_t end = strlen(names[i]);
        if (strncasecmp(host.data, names[i], end) != 0)
            continue;
        if (host.data[end] == ':')
            end += 1 + strspn(host.data + end + 1, "0123456789");
        return end == host.size;
    }
    return false;
}

/* It takes as long whichever byte of the secret is wrong. */
static bool is_path(struct text asked, const char *path)
{
    if (asked.size != strlen(path))
        return false;
    unsigned difference = 0;
    for (size_t i = 0; i < asked.size; i++)
        difference |= (unsigned char)(asked.data[i] ^ path[i]);
    return !difference;
}

static void begin_reply(struct buffer *out, const char *status, const char *type, uint64_t size)
{
    buffer_printf(out,
                  "HTTP/1.1 %s\r\n"
                  "Content-Type: %s\r\n"
                  "Content-Length: %" PRIu64 "\r\n"
                  "Cache-Control: no-store\r\n"
                  "X-Content-Type-Options: nosniff\r\n"
                  "Connection: close\r\n",
                  status, type, size);
}

static void refuse(struct buffer *out, const char *status)
{
    begin_reply(out, status, "text/plain", strlen(status) + 1);
    buffer_printf(out, "\r\n%s\n", status);
}

static void put_page(const struct site *site, bool has_body, struct buffer *out)
{
    begin_reply(out, "200 OK", "text/html; charset=utf-8", strlen(site->page));
    buffer_printf(out,
                  "Referrer-Policy: no-referrer\r\n"
                  "Content-Security-Policy: default-src 'none'; script-src 'unsafe-inline'; "
                  "style-src 'unsafe-inline'; connect-src 'self'; frame-src %s\r\n"
                  "\r\n%s",
                  site->ui_origin, has_body ? site->page : "");
}

/* Returns whether the trace is to follow. */
static bool answer(const struct site *site, const char *request, struct buffer *out)
{
    struct text method = {request, strcspn(request, " \r\n")};
    const char *target = request + method.size + (request[method.size] == ' ');
    struct text path = {target, strcspn(target, " ?\r\n")};
    bool is_get = text_equal(method, text_of("GET")), is_head = text_equal(method, text_of("HEAD"));
    bool is_trace = is_path(path, site->trace_path);
    bool is_preflight = is_trace && text_equal(method, text_of("OPTIONS"));

    if (!is_loopback_host(header_of(request, "Host"))) {
        refuse(out, "403 Forbidden");
    } else if (!is_trace && !is_path(path, site->page_path)) {
        refuse(out, "404 Not Found");
    } else if (!is_get && !is_head && !is_preflight) {
        refuse(out, "501 Not Implemented");
    } else if (!is_trace) {
        put_page(site, is_get, out);
    } else {
        begin_reply(out, "200 OK", "application/octet-stream", is_preflight ? 0 : site->trace_size);
        buffer_printf(out, "Access-Control-Allow-Origin: %s\r\n", site->ui_origin);
        if (is_preflight) /* some Chromes ask before a public site may reach this machine */
            buffer_put_text(out, "Access-Control-Allow-Private-Network: true\r\n");
        buffer_put_text(out, "\r\n");
        return is_get;
    }
    return false;
}

/* ---- Clients. Each of their turns returns whether to keep the connection. ---- */

static bool is_transient(ssize_t result)
{
    return result < 0 && (errno == EAGAIN || errno == EINTR);
}

static bool read_request(struct client *client, const struct site *site)
{
    size_t room = MAX_REQUEST_BYTES - client->text.size;
    char *end = buffer_reserve(&client->text, room);
    ssize_t size = end ? read(client->fd, end, room) : 0;
    if (size <= 0)
        return is_transient(size);
    client->text.size += (size_t)size;
    const char *request = buffer_text(&client->text);
    struct buffer reply = {0};
    if (strstr(request, "\r\n\r\n") || strstr(request, "\n\n"))
        client->trace_size = answer(site, request, &reply) ? (off_t)site->trace_size : 0;
    else if (client->text.size == MAX_REQUEST_BYTES)
        refuse(&reply, "431 Request Header Fields Too Large");
    else
        return true;
    buffer_free(&client->text);
    client->text = reply;
    client->stage = REPLYING;
    return !reply.failed;
}

static bool send_reply(struct client *client, const struct site *site)
{
    ssize_t size = 0;
    if (client->text_sent < client->text.size) {
        size = write(client->fd, client->text.data + client->text_sent,
                     client->text.size - client->text_sent);
        client->text_sent += (size_t)MAX(size, 0);
    } else if (client->trace_sent < client->trace_size) {
        size = sendfile(client->fd, site->trace_fd, &client->trace_sent,
                        (size_t)MIN(client->trace_size - client->trace_sent, (off_t)SLICE_BYTES));
    } else {
        client->stage = CLOSING;
        return shutdown(client->fd, SHUT_WR) == 0;
    }
    return size > 0 || is_transient(size);
}

/* To close with some of a request unread would reset the connection, and lose the reply. */
static bool await_close(const struct client *client)
{
    char ignored[4 * KIB];
    ssize_t size = read(client->fd, ignored, sizeof ignored);
    return size > 0 || is_transient(size);
}

static void drop(struct client *client)
{
    if (client->stage != UNUSED)
        close(client->fd);
    buffer_free(&client->text);
    *client = (struct client){0};
}

static void take_turn(struct client *client, const struct site *site, uint64_t turn)
{
    if (client->stage == REPLYING)
        client->last_turn = turn;
    if (!(client->stage == READING    ? read_request(client, site)
          : client->stage == REPLYING ? send_reply(client, site)
                                      : await_close(client)))
        drop(client);
}

static int claim_to_stay(const struct client *client)
{
    return (client->stage != UNUSED) + (client->stage == REPLYING && client->trace_size);
}

/* With no room it drops whoever has been idle longest, so no client needs a timeout. One that is
 * downloading has shown the secret, and goes last. */
static bool admit(int listener, struct client *clients, uint64_t turn)
{
    struct client *place = clients;
    for (struct client *client = clients; client < clients + MAX_CLIENTS; client++) {
        int order = COMPARE(claim_to_stay(client), claim_to_stay(place));
        if (order < 0 || (order == 0 && client->last_turn < place->last_turn))
            place = client;
    }
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return errno != EMFILE && errno != ENFILE;
    drop(place);
    *place = (struct client){.stage = READING, .fd = fd, .last_turn = turn};
    return true;
}

bool server_run(int listener, int stop_fd, const struct site *site, struct error *error)
{
    enum { LISTENER = MAX_CLIENTS, STOP, WATCHED };
    struct client clients[MAX_CLIENTS] = {0};
    struct pollfd watched[WATCHED] = {
        [LISTENER] = {listener, POLLIN, 0}, [STOP] = {stop_fd, POLLIN, 0}};
    bool ok = true;
    for (uint64_t turn = 1; ok && !watched[STOP].revents; turn++) {
        for (size_t i = 0; i < MAX_CLIENTS; i++)
            watched[i] = (struct pollfd){clients[i].stage == UNUSED ? -1 : clients[i].fd,
                                         clients[i].stage == REPLYING ? POLLOUT : POLLIN, 0};
        if (poll(watched, WATCHED, -1) < 0) {
            ok = errno == EINTR;
            continue;
        }
        for (size_t i = 0; i < MAX_CLIENTS; i++)
            if (watched[i].revents)
                take_turn(&clients[i], site, turn);
        ok = !watched[LISTENER].revents || admit(listener, clients, turn);
    }
    if (!ok)
        error_set_errno(error, errno, "cannot go on serving");
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        drop(&clients[i]);
    return ok;
}

int server_listen(uint16_t *port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) != 0) {
        int cause = errno;
        close(fd);
        errno = cause;
        return -1;
    }
    *port = ntohs(address.sin_port);
    return fd;
}
