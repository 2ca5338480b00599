#include "util/log.h"

#include <event2/event.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static struct {
    GMutex lock;
    char *path;
    int fd;
    bool echo, verbose, captures;
    GHashTable *faults; /* From a format to its struct fault_count. */
} sink = {.fd = -1};

static void reopen(void) {
    if (sink.fd >= 0)
        close(sink.fd);
    sink.fd = open(sink.path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (sink.captures && sink.fd >= 0) {
        dup2(sink.fd, STDOUT_FILENO);
        dup2(sink.fd, STDERR_FILENO);
    }
}

static void write_line(const char *domain, GLogLevelFlags level, const char *message,
                       void *unused) {
    (void)domain, (void)unused;
    bool trouble = level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    if (!trouble && !(level & G_LOG_LEVEL_MESSAGE) && !sink.verbose)
        return;
    /* Other peers' words may be quoted: they must not forge a line or drive a terminal. */
    g_autofree char *text = g_utf8_make_valid(message, -1);
    for (char *at = text; *at; at = g_utf8_next_char(at))
        if (g_unichar_iscntrl(g_utf8_get_char(at)))
            memset(at, '?', (size_t)(g_utf8_next_char(at) - at));
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%F %T.%f");
    g_autofree char *line = g_strdup_printf("%.23s %s%s\n", time, trouble ? "warning: " : "", text);

    g_mutex_lock(&sink.lock);
    if (lseek(sink.fd, 0, SEEK_END) >= LOG_BYTES_MAX) {
        g_autofree char *former = g_strconcat(sink.path, ".1", NULL);
        rename(sink.path, former);
        reopen();
    }
    dprintf(sink.fd, "%s", line);
    if (sink.echo)
        fputs(line, stderr);
    g_mutex_unlock(&sink.lock);
}

struct fault_count {
    int64_t minute_ends_us;
    unsigned written, omitted;
};

/* Returns whether to write the line, and then how many were omitted before it. */
static bool count_fault(const char *format, unsigned *omitted) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sink.lock);
    if (!sink.faults)
        sink.faults = g_hash_table_new(NULL, NULL);
    struct fault_count *count = g_hash_table_lookup(sink.faults, format);
    if (!count) {
        count = g_new0(struct fault_count, 1);
        g_hash_table_insert(sink.faults, (void *)format, count);
    }
    int64_t now_us = g_get_monotonic_time();
    if (now_us >= count->minute_ends_us) {
        count->minute_ends_us = now_us + G_TIME_SPAN_MINUTE;
        count->written = 0;
    }
    if (count->written == LOG_FAULTS_PER_MINUTE) {
        count->omitted++;
        return false;
    }
    count->written++;
    *omitted = count->omitted;
    count->omitted = 0;
    return true;
}

void log_fault(const char *format, ...) {
    unsigned omitted;
    if (!count_fault(format, &omitted))
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (omitted > 0)
        g_warning("%s (and %u more like it since the last)", text, omitted);
    else
        g_warning("%s", text);
}

static void on_libevent_message(int severity, const char *message) {
    if (severity >= EVENT_LOG_WARN)
        log_fault("libevent: %s", message);
}

void log_open(const char *path, bool echo) {
    g_free(sink.path);
    sink.path = g_strdup(path);
    sink.echo = echo;
    reopen();
    g_log_set_default_handler(write_line, NULL);
    event_set_log_callback(on_libevent_message);
}

void log_set_verbose(bool verbose) {
    sink.verbose = verbose;
}

void log_capture_streams(void) {
    g_mutex_lock(&sink.lock);
    sink.captures = true;
    sink.echo = false;
    reopen();
    g_mutex_unlock(&sink.lock);
}
