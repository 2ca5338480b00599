/* souk-peer, which `souk up` becomes: one daemon and its local API. */
#include "api/api.h"
#include "daemon/main/options.h"
#include "util/log.h"
#include "web/web.h"

#include <event2/event.h>
#include <fcntl.h>
#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

struct peer_process {
    struct up_options options;
    struct daemon *daemon;
    int starter; /* A pipe to the process that waits for this one to be ready, or -1. */
};

static int report_error(const GError *error) {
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

static void report_ready(const struct peer_process *process) {
    struct daemon *daemon = process->daemon;
    const struct profile *own = peer_directory_self(daemon_directory(daemon));
    char id[ID_TEXT_SIZE];
    id_to_text(&own->contact.id, id);
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%s (%.12s) is up on %s", own->name, id, daemon_listening(daemon));
    if (own->slots > 0)
        g_string_append_printf(line, " with %u slot%s, %s", own->slots, own->slots > 1 ? "s" : "",
                               profile_state(own));
    if (own->keeps)
        g_string_append(line, ", and keeps jobs for others");
    g_message("souk " SOUK_VERSION ": %s", line->str);

    if (process->options.json) {
        g_autoptr(json_t) json = json_pack("{sssssssisiss}", "id", id, "name", own->name,
                                           "listening", daemon_listening(daemon), "pid", getpid(),
                                           "slots", (int)own->slots, "state", profile_state(own));
        json_dumpf(json, stdout, 0);
    }
    puts(process->options.json ? "" : line->str);
    fflush(stdout);
}

static void on_joined(void *owner, bool in_time) {
    struct peer_process *process = owner;
    report_ready(process);
    if (!in_time)
        fputs("The market has not answered yet. This peer keeps trying; see `souk doctor`.\n",
              stderr);
    if (process->starter < 0)
        return;
    int nothing = open("/dev/null", O_RDONLY);
    dup2(nothing, STDIN_FILENO);
    close(nothing);
    log_capture_streams();
    if (write(process->starter, "", 1) != 1)
        g_info("`souk up` did not wait");
    close(process->starter);
}

static void on_signal(evutil_socket_t number, short what, void *owner) {
    (void)what;
    g_autoptr(GError) error = NULL;
    if (number != SIGHUP)
        daemon_stop(owner, false);
    else if (!daemon_reload(owner, NULL, &error))
        g_warning("the settings stay as they were: %s", error->message);
}

static bool serve(struct peer_process *process, GError **error) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct daemon *daemon = process->daemon;
    struct api *api = api_new(daemon, error);
    if (!api)
        return false;
    struct web *web = web_new(api, daemon);
    struct event *signals[G_N_ELEMENTS(numbers)];
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        signals[i] = evsignal_new(daemon_events(daemon), numbers[i], on_signal, daemon);
        event_add(signals[i], NULL);
    }
    daemon_when_joined(daemon, on_joined, process);
    bool ok = daemon_run(daemon, error);
    api_free(api);
    web_free(web);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        event_free(signals[i]);
    return ok;
}

/* The usual cause is `souk up --sell` on a peer that is up, so the advice names that flag. */
static int report_running_peer(const GError *error, json_t *overrides) {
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

static int run(struct peer_process *process) {
    const struct up_options *options = &process->options;
    g_autoptr(GError) error = NULL;
    if (!home_require_market(options->home, &error))
        return report_error(error);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    process->starter = options->foreground ? -1 : detach();
    if (chdir("/") != 0)
        return EXIT_FAILURE;
    g_autofree char *log = g_build_filename(options->home, HOME_LOG, NULL);
    log_open(log, options->foreground);
    process->daemon = daemon_new(options->home, options->overrides, &error);
    if (g_error_matches(error, SOUK_ERROR, SOUK_ERROR_RUNNING))
        return report_running_peer(error, options->overrides);
    if (!process->daemon)
        return report_error(error);
    bool ok = serve(process, &error);
    g_message("stopped");
    daemon_free(process->daemon);
    return ok ? EXIT_SUCCESS : report_error(error);
}

/* By default the buffers of a transfer go back to the kernel as they are freed, and each new one
 * costs a page fault for every 4 KiB. */
static void keep_freed_buffers(void) {
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
}

int main(int count, char **arguments) {
    (void)count;
    setlocale(LC_CTYPE, "");
    g_set_prgname("souk up");
    keep_freed_buffers();
    struct peer_process process = {0};
    g_autoptr(GError) error = NULL;
    int status = EXIT_SUCCESS;
    if (!options_parse(&process.options, arguments, &error)) {
        fprintf(stderr, "souk up: %s; see `souk up --help`\n", error->message);
        status = EXIT_USAGE;
    } else if (process.options.version) {
        puts("souk " SOUK_VERSION);
    } else if (process.options.offline) {
        status = api_print_offline(process.options.home, process.options.offline);
    } else {
        status = run(&process);
    }
    options_clear(&process.options);
    return status;
}
