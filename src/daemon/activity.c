#include "daemon/activity.h"

#include <glib.h>
#include <glob.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Half a core, in two samples running, is more than a system's housekeeping. */
#define LOADED_CORES 0.5

/* The kernel dates a terminal's last input, to within eight seconds, as its access time. */
static int64_t last_typed_wall_s(const char *root) {
    g_autofree char *pattern = g_build_filename(root, "dev/{tty,pts/}[0-9]*", NULL);
    int64_t latest = 0;
    glob_t terminals = {0};
    glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &terminals);
    for (size_t i = 0; i < terminals.gl_pathc; i++) {
        struct stat status;
        if (stat(terminals.gl_pathv[i], &status) == 0)
            latest = MAX(latest, status.st_atime);
    }
    globfree(&terminals);
    return latest;
}

/* The first figure in /proc/stat is time in programs that are not niced. */
static int64_t others_cpu_us(const char *root) {
    g_autofree char *path = g_build_filename(root, "proc/stat", NULL), *text = NULL;
    struct rusage own;
    if (!g_file_get_contents(path, &text, NULL, NULL) || !g_str_has_prefix(text, "cpu ") ||
        getrusage(RUSAGE_SELF, &own) != 0)
        return 0;
    int64_t ticks = g_ascii_strtoll(text + strlen("cpu "), NULL, 10);
    return ticks * (G_USEC_PER_SEC / sysconf(_SC_CLK_TCK)) -
           (own.ru_utime.tv_sec * G_USEC_PER_SEC + own.ru_utime.tv_usec);
}

bool activity_sample(struct activity *activity, const char *root, int64_t now_us) {
    struct activity before = *activity;
    *activity = (struct activity){now_us, others_cpu_us(root), last_typed_wall_s(root), false};
    if (before.sampled_us == 0)
        return false;
    activity->was_loaded = (double)(activity->others_cpu_us - before.others_cpu_us) >
                           LOADED_CORES * (double)(now_us - before.sampled_us);
    return (activity->was_loaded && before.was_loaded) ||
           activity->typed_wall_s > before.typed_wall_s;
}

int64_t activity_quiet_us(const struct activity *activity, int64_t wall_us) {
    return MAX(0, wall_us - activity->typed_wall_s * G_USEC_PER_SEC);
}
