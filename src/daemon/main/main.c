/* souk-peer, which `souk up` becomes: one host and its local API. */
#include "api/api.h"
#include "daemon/main/options.h"
#include "util/log.h"
#include "web/web.h"

#include <event2/event.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

struct daemon {
    struct options options;
    struct host *host;
    int starter; /* A pipe to the process that waits for this one to be ready, or -1. */
};

static int complain(const GError *error) {
    fprintf(stderr, "souk up: %s\n", error->message);
    return EXIT_FAILURE;
}

/* Returns in the child. The parent exits once the child is ready, or with its failure. */
static int detach(void) {
    int ends[2], status = 0;
    close_range(STDERR_FILENO + 1, ~0U, 0); /* Or a caller's pipe would stay open for good. */
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) {
        perror("souk up: cannot start the peer");
        _exit(EXIT_FAILURE);
    }
    close(ends[child == 0 ? 0 : 1]);
    if (child == 0) {
        setsid();
        return ends[1];
    }
    if (read(ends[0], &(char){0}, 1) == 1)
        _exit(EXIT_SUCCESS);
    waitpid(child, &status, 0);
    if (WIFSIGNALED(status))
        fprintf(stderr, "souk up: the peer died while starting: %s\n", strsignal(WTERMSIG(status)));
    _exit(EXIT_FAILURE);
}

static void report_ready(const struct daemon *daemon) {
    struct host *host = daemon->host;
    const struct profile *own = host_own_profile(host);
    char id[ID_TEXT_SIZE];
    id_to_text(&own->contact.id, id);
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%s (%.12s) is up on %s", own->name, id, host_listening(host));
    if (own->slots > 0)
        g_string_append_printf(line, " with %u slot%s, %s", own->slots, own->slots > 1 ? "s" : "",
                               profile_state(own));
    if (own->keeps)
        g_string_append(line, ", and keeps jobs for others");
    g_message("souk " SOUK_VERSION ": %s", line->str);

    if (daemon->options.json) {
        g_autoptr(json_t) json = json_pack("{sssssssisiss}", "id", id, "name", own->name,
                                           "listening", host_listening(host), "pid", getpid(),
                                           "slots", (int)own->slots, "state", profile_state(own));
        json_dumpf(json, stdout, 0);
    }
    puts(daemon->options.json ? "" : line->str);
    fflush(stdout);
}

static void on_joined(void *owner, bool in_time) {
    struct daemon *daemon = owner;
    report_ready(daemon);
    if (!in_time)
        fputs("The market has not answered yet. This peer keeps trying; see `souk doctor`.\n",
              stderr);
    if (daemon->starter < 0)
        return;
    int nothing = open("/dev/null", O_RDONLY);
    dup2(nothing, STDIN_FILENO);
    close(nothing);
    log_capture_streams();
    if (write(daemon->starter, "", 1) != 1)
        g_info("`souk up` did not wait");
    close(daemon->starter);
}

static void on_signal(evutil_socket_t number, short what, void *owner) {
    (void)what;
    g_autoptr(GError) error = NULL;
    if (number != SIGHUP)
        host_stop(owner, false);
    else if (!host_reload(owner, NULL, &error))
        g_warning("the settings stay as they were: %s", error->message);
}

static bool serve(struct daemon *daemon, GError **error) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct host *host = daemon->host;
    struct api *api = api_new(host, error);
    if (!api)
        return false;
    struct web *web = web_new(api, host);
    struct event *signals[G_N_ELEMENTS(numbers)];
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        signals[i] = evsignal_new(host_events(host), numbers[i], on_signal, host);
        event_add(signals[i], NULL);
    }
    host_when_joined(host, on_joined, daemon);
    bool ok = host_run(host, error);
    api_free(api);
    web_free(web);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        event_free(signals[i]);
    return ok;
}

/* Most often the founder, who now wants to sell too. */
static int complain_of_running_peer(const GError *error, json_t *overrides) {
    const char *key = json_object_iter_key(json_object_iter(overrides));
    json_t *value = key ? json_object_get(overrides, key) : NULL;
    fprintf(stderr, "souk up: %s; ", error->message);
    if (key)
        fprintf(stderr, "`souk config set %s %s` changes it, ", key,
                json_is_true(value)    ? "yes"
                : json_is_false(value) ? "no"
                                       : "VALUE");
    fputs("`souk down` stops it, and a second peer or machine needs a --home of its own\n", stderr);
    return EXIT_FAILURE;
}

static int run(struct daemon *daemon) {
    const struct options *options = &daemon->options;
    g_autoptr(GError) error = NULL;
    if (!home_require_market(options->home, &error))
        return complain(error);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    daemon->starter = options->foreground ? -1 : detach();
    if (chdir("/") != 0)
        return EXIT_FAILURE;
    log_open(options->home, options->foreground);
    daemon->host = host_new(options->home, options->overrides, &error);
    if (g_error_matches(error, HOST_ERROR, HOST_ERROR_RUNNING))
        return complain_of_running_peer(error, options->overrides);
    if (!daemon->host)
        return complain(error);
    bool ok = serve(daemon, &error);
    g_message("stopped");
    host_free(daemon->host);
    return ok ? EXIT_SUCCESS : complain(error);
}

int main(int count, char **arguments) {
    (void)count;
    setlocale(LC_CTYPE, "");
    g_set_prgname("souk up");
    struct daemon daemon = {0};
    g_autoptr(GError) error = NULL;
    int status = EXIT_SUCCESS;
    if (!options_parse(&daemon.options, arguments, &error)) {
        fprintf(stderr, "souk up: %s; see `souk up --help`\n", error->message);
        status = EXIT_USAGE;
    } else if (daemon.options.version) {
        puts("souk " SOUK_VERSION);
    } else if (daemon.options.offline) {
        status = api_print_offline(daemon.options.home, daemon.options.offline);
    } else {
        status = run(&daemon);
    }
    options_clear(&daemon.options);
    return status;
}
