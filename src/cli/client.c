/* libevent 2.1's HTTP client cannot dial a unix socket, and loading libcurl takes longer than a
 * whole `souk run`. HTTP/1.0 needs neither: one request, then the answer up to the end of file. */
#include "cli/client.h"

#include "cli/progress_line.h"
#include "util/json_file.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { BLOCK_BYTES = 64 * 1024, TRANSFER_DELAY_MS = 1100, TRANSFER_REDRAW_MS = 250 };

struct http_answer {
    struct sink *out; /* Takes a successful answer's body, if set. */
    GString *text;
    int status;       /* 0 until the head is complete. */
    uint64_t missing; /* Of the length that the head announced. */
    const char *tag;  /* The request's name for its transfer, if that is to be shown. */
};

void client_catch_signals(struct client *client) {
    sigset_t set;
    sigemptyset(&set);
    const int wanted[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
        struct sigaction now;
        /* What nohup ignores stays ignored. */
        if (sigaction(wanted[i], NULL, &now) == 0 && now.sa_handler != SIG_IGN)
            sigaddset(&set, wanted[i]);
    }
    sigprocmask(SIG_BLOCK, &set, NULL);
    client->signals = signalfd(-1, &set, SFD_CLOEXEC);
    client->catching = true;
}

void client_release_signals(struct client *client) {
    if (!client->catching)
        return;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    close(client->signals);
    client->catching = false;
}

static GString *request_of(const struct client *client, const char *method, const json_t *body,
                           const char *tag, const char *path, va_list arguments) {
    GString *request = g_string_new(method);
    g_string_append_c(request, ' ');
    for (const char *hole; (hole = strstr(path, "%s")); path = hole + 2) {
        g_string_append_len(request, path, hole - path);
        g_string_append_uri_escaped(request, va_arg(arguments, const char *), NULL, false);
    }
    g_string_append(request, path);
    if (tag)
        g_string_append_printf(request, "%ctransfer=%s", strchr(request->str, '?') ? '&' : '?',
                               tag);
    g_autofree char *text = body ? json_dumps(body, JSON_COMPACT) : g_strdup("");
    g_string_append_printf(request, " HTTP/1.0\r\n%sContent-Length: %zu\r\n\r\n",
                           client->keep_open || client->kept ? "Connection: keep-alive\r\n" : "",
                           strlen(text));
    return g_string_append(request, text);
}

/* An error is ignored: a peer that refuses a request before its end says why in its answer. */
static void send_all(int fd, const GString *request) {
    for (size_t sent = 0; sent < request->len;) {
        ssize_t count = send(fd, request->str + sent, request->len - sent, MSG_NOSIGNAL);
        if (count < 0)
            return;
        sent += count;
    }
}

/* With `fd` -1, only looks for a signal. */
static bool await_input(struct client *client, int fd, GError **error) {
    struct pollfd polls[] = {{fd, POLLIN, 0}, {client->signals, POLLIN, 0}};
    struct signalfd_siginfo signal;
    if (!client->catching || poll(polls, 2, fd < 0 ? 0 : -1) < 0 || !polls[1].revents ||
        read(client->signals, &signal, sizeof signal) != sizeof signal)
        return true;
    client->caught = (int)signal.ssi_signo;
    g_set_error_literal(error, G_FILE_ERROR, G_FILE_ERROR_INTR, "interrupted");
    return false;
}

static void take_head(struct http_answer *answer) {
    char *head = answer->text->str, *end = strstr(head, "\r\n\r\n");
    if (!end)
        return;
    *end = '\0';
    const char *status = strchr(head, ' '), *length = strcasestr(head, "\nContent-Length:");
    answer->status = status ? (int)strtol(status, NULL, 10) : 500;
    answer->missing = length ? strtoull(strchr(length, ':') + 1, NULL, 10) : 0;
    g_string_erase(answer->text, 0, end + 4 - head);
    answer->missing -= MIN(answer->missing, answer->text->len);
}

static bool take_bytes(struct http_answer *answer, const char *bytes, size_t size, GError **error) {
    GString *text = g_string_append_len(answer->text, bytes, (gssize)size);
    if (answer->status)
        answer->missing -= MIN(answer->missing, size);
    else
        take_head(answer);
    if (!answer->out || answer->status != 200)
        return text->len <= JSON_BYTES_MAX ||
               fail_with(error, SOUK_ERROR_FAILED, "the peer's answer is over %d MiB",
                         JSON_BYTES_MAX >> 20);
    bool written = sink_write(answer->out, text->str, text->len, error);
    g_string_truncate(text, 0);
    return written;
}

static bool receive(struct client *client, int fd, struct http_answer *answer, GError **error) {
    char block[BLOCK_BYTES];
    while (!answer->status || answer->missing > 0) {
        if (!await_input(client, fd, error))
            return false;
        ssize_t count = read(fd, block, BLOCK_BYTES);
        if (count <= 0)
            return fail_with(error, SOUK_ERROR_DOWN,
                             "the peer stopped before it answered; its jobs go on after `souk up`");
        if (!take_bytes(answer, block, count, error)) {
            await_input(client, -1, NULL); /* Takes this write's SIGPIPE, or the next call would. */
            return false;
        }
    }
    return true;
}

static json_t *parse_answer(const GString *text, GError **error) {
    return json_parse("the peer's answer", text->str, text->len, JSON_ALLOW_NUL, error);
}

static int error_code_of(int status) {
    return status == 400 ? SOUK_ERROR_INVALID : status == 503 ? SOUK_ERROR_DOWN : SOUK_ERROR_FAILED;
}

static void report_refusal(const struct http_answer *answer, GError **error) {
    json_auto_t *body = parse_answer(answer->text, NULL);
    const char *message = json_string_value(json_object_get(body, "error"));
    if (message)
        fail_with(error, error_code_of(answer->status), "%s", message);
    else if (answer->status == 413)
        fail_with(error, SOUK_ERROR_INVALID, "the job is too large; split it into several");
    else
        fail_with(error, SOUK_ERROR_FAILED, "the peer answered with status %d; see `souk doctor`",
                  answer->status);
}

/* Asks on other connections how far the request's files have come, until its answer or a signal
 * is there. False if a signal came while it asked. */
static bool show_transfer(struct client *client, int fd, const char *tag, GError **error) {
    struct pollfd polls[] = {{fd, POLLIN, 0}, {client->catching ? client->signals : -1, POLLIN, 0}};
    struct client asker = {
        .home = client->home, .catching = client->catching, .signals = client->signals};
    g_autoptr(GError) failure = NULL;
    if (poll(polls, 2, TRANSFER_DELAY_MS) != 0)
        return true;
    do {
        json_auto_t *answer = client_call(&asker, "GET", NULL, &failure, "/api/transfers/%s", tag);
        progress_line_draw_transfer(json_object_get(answer, "transfer"));
    } while (!failure && poll(polls, 2, TRANSFER_REDRAW_MS) == 0);
    progress_line_erase();
    if (!asker.caught)
        return true;
    client->caught = asker.caught;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

static bool has_live_connection(const struct client *client) {
    return client->kept && poll(&(struct pollfd){client->kept, POLLIN, 0}, 1, 0) <= 0;
}

static bool exchange(struct client *client, const GString *request, struct http_answer *answer,
                     GError **error) {
    bool reuses = has_live_connection(client);
    int fd = reuses ? client->kept : home_connect(client->home, error);
    if (fd < 0)
        return false;
    send_all(fd, request);
    bool received = (!answer->tag || show_transfer(client, fd, answer->tag, error)) &&
                    receive(client, fd, answer, error);
    if (reuses || client->keep_open)
        client->kept = received ? fd : 0;
    if (client->kept != fd)
        close(fd);
    client->keep_open = false;
    if (received && answer->status / 100 != 2)
        report_refusal(answer, error);
    return received && answer->status / 100 == 2;
}

/* NULL unless the next call is to show its transfer. */
static char *take_tag(struct client *client) {
    bool shown = client->shows_transfer && progress_line_is_possible();
    client->shows_transfer = false;
    return shown ? g_strdup_printf("%d-%" G_GINT64_FORMAT, getpid(), g_get_monotonic_time()) : NULL;
}

json_t *client_call(struct client *client, const char *method, const json_t *body, GError **error,
                    const char *path, ...) {
    va_list arguments;
    va_start(arguments, path);
    g_autofree char *tag = take_tag(client);
    g_autoptr(GString) request = request_of(client, method, body, tag, path, arguments);
    va_end(arguments);
    g_autoptr(GString) text = g_string_new(NULL);
    if (!exchange(client, request, &(struct http_answer){.text = text, .tag = tag}, error))
        return NULL;
    return parse_answer(text, error);
}

void client_notify_last(const struct client *client, const char *path, ...) {
    va_list arguments;
    va_start(arguments, path);
    g_autoptr(GString) request = request_of(client, "POST", NULL, NULL, path, arguments);
    va_end(arguments);
    int fd = has_live_connection(client) ? client->kept : home_connect(client->home, NULL);
    if (fd >= 0)
        send_all(fd, request);
}

bool client_download(struct client *client, struct sink *out, GError **error, const char *path,
                     ...) {
    va_list arguments;
    va_start(arguments, path);
    g_autofree char *tag = take_tag(client);
    g_autoptr(GString) request = request_of(client, "GET", NULL, tag, path, arguments);
    va_end(arguments);
    g_autoptr(GString) text = g_string_new(NULL);
    return exchange(client, request, &(struct http_answer){.out = out, .text = text, .tag = tag},
                    error);
}

bool client_lost_kept_connection(struct client *client) {
    if (!client->kept || has_live_connection(client))
        return false;
    close(client->kept);
    client->kept = 0;
    return true;
}

bool client_found_no_peer(GError **error) {
    bool absent = g_error_matches(*error, SOUK_ERROR, SOUK_ERROR_DOWN) ||
                  g_error_matches(*error, SOUK_ERROR, SOUK_ERROR_NOT_FOUND);
    if (absent)
        g_clear_error(error);
    return absent;
}
