#include "daemon/activity.h"

#include <glib.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

/* Half a core, in two samples running, is more than a system's housekeeping. */
#define LOADED_CORES 0.5

/* Fields of /proc/PID/stat, counted from the one after the name. */
enum { STAT_PARENT = 1, STAT_USER_TIME = 11, STAT_CHILDRENS_USER_TIME = 13, STAT_NICE = 16 };

struct process_stat {
    int64_t parent, user_ticks;
    bool is_niced;
};

static int64_t number_in(const char *text) {
    return g_ascii_strtoll(text, NULL, 10);
}

static char *read_proc(const char *root, const char *folder, const char *name) {
    g_autofree char *path = g_strjoin("/", root, "proc", folder, name, NULL);
    char *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

/* Every process, by id. This is slow, so it is read only once there is a sign of activity. */
static GHashTable *read_processes(const char *root) {
    GHashTable *processes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autofree char *folder = g_strconcat(root, "/proc", NULL);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *text = g_ascii_isdigit(*name) ? read_proc(root, name, "stat") : NULL;
        const char *name_end = text ? g_strrstr(text, ") ") : NULL;
        g_auto(GStrv) fields = g_strsplit(name_end ? name_end + 2 : "", " ", STAT_NICE + 1);
        if (g_strv_length(fields) <= STAT_NICE)
            continue;
        struct process_stat process = {number_in(fields[STAT_PARENT]),
                                       number_in(fields[STAT_USER_TIME]) +
                                           number_in(fields[STAT_CHILDRENS_USER_TIME]),
                                       number_in(fields[STAT_NICE]) > 0};
        g_hash_table_insert(processes, GINT_TO_POINTER(number_in(name)),
                            g_memdup2(&process, sizeof process));
    }
    return processes;
}

/* Ids that were used again during the reading could form a cycle. */
static bool is_ours(GHashTable *processes, int64_t pid) {
    const struct process_stat *process;
    for (guint steps = g_hash_table_size(processes);
         steps > 0 && (process = g_hash_table_lookup(processes, GINT_TO_POINTER(pid))); steps--) {
        if (pid == getpid())
            return true;
        pid = process->parent;
    }
    return false;
}

/* Terminals. */

/* Adds the paths of the pseudo-terminals whose master side the process holds. */
static void add_terminals_of(GHashTable *paths, const char *root, int pid,
                             const struct stat *multiplexer) {
    g_autofree char *folder = g_strdup_printf("%s/proc/%d/fd", root, pid);
    g_autofree char *details = g_strdup_printf("%d/fdinfo", pid);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        struct stat status;
        if (stat(path, &status) < 0 || status.st_dev != multiplexer->st_dev ||
            status.st_ino != multiplexer->st_ino)
            continue;
        g_autofree char *text = read_proc(root, details, name);
        const char *index = text ? g_strrstr(text, "tty-index:") : NULL;
        if (index)
            g_hash_table_add(paths, g_strdup_printf("%s/dev/pts/%d", root,
                                                    (int)number_in(index + strlen("tty-index:"))));
    }
}

/* A sandbox has pseudo-terminals of its own, but a run without one shares the machine's. */
static GHashTable *own_terminals(const char *root) {
    GHashTable *paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree char *path = g_strconcat(root, "/dev/ptmx", NULL);
    struct stat multiplexer;
    if (stat(path, &multiplexer) < 0)
        return paths;
    g_autoptr(GHashTable) processes = read_processes(root);
    GHashTableIter each;
    g_hash_table_iter_init(&each, processes);
    for (void *pid; g_hash_table_iter_next(&each, &pid, NULL);)
        if (is_ours(processes, GPOINTER_TO_INT(pid)))
            add_terminals_of(paths, root, GPOINTER_TO_INT(pid), &multiplexer);
    return paths;
}

/* The kernel dates a terminal's last input, to within eight seconds, as its access time. */
static int64_t last_typed_wall_s(const char *root, int64_t known_wall_s) {
    g_autofree char *pattern = g_strconcat(root, "/dev/{tty,pts/}[0-9]*", NULL);
    g_autoptr(GHashTable) own = NULL;
    int64_t latest = known_wall_s;
    glob_t terminals = {0};
    glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &terminals);
    for (size_t i = 0; i < terminals.gl_pathc; i++) {
        const char *path = terminals.gl_pathv[i];
        struct stat status;
        if (stat(path, &status) < 0 || status.st_atime <= latest)
            continue;
        own = own ? own : own_terminals(root);
        /* A run's terminal may have closed while its holder was being looked for. */
        if (!g_hash_table_contains(own, path) && access(path, F_OK) == 0)
            latest = status.st_atime;
    }
    globfree(&terminals);
    return latest;
}

/* Load. */

static int64_t ticks_to_us(int64_t ticks) {
    return ticks * (G_USEC_PER_SEC / sysconf(_SC_CLK_TCK));
}

/* The first figure in /proc/stat is time in programs that are not niced. */
static int64_t machine_cpu_us(const char *root) {
    g_autofree char *text = read_proc(root, "stat", NULL);
    return text && g_str_has_prefix(text, "cpu ") ? ticks_to_us(number_in(text + strlen("cpu ")))
                                                  : 0;
}

/* The time of a process that has ended lives on in its parent's. */
static int64_t others_cpu_us(const char *root) {
    g_autoptr(GHashTable) processes = read_processes(root);
    GHashTableIter each;
    g_hash_table_iter_init(&each, processes);
    int64_t ticks = 0;
    for (void *pid, *value; g_hash_table_iter_next(&each, &pid, &value);) {
        const struct process_stat *process = value;
        if (!process->is_niced && !is_ours(processes, GPOINTER_TO_INT(pid)))
            ticks += process->user_ticks;
    }
    return ticks_to_us(ticks);
}

bool activity_sample(struct activity *activity, const char *root, int64_t now_us) {
    struct activity before = *activity;
    *activity = (struct activity){now_us, machine_cpu_us(root), -1,
                                  last_typed_wall_s(root, before.typed_wall_s), false};
    if (before.sampled_us == 0)
        return false;
    int64_t load_us = (int64_t)(LOADED_CORES * (double)(now_us - before.sampled_us));
    if (activity->machine_cpu_us - before.machine_cpu_us > load_us)
        activity->others_cpu_us = others_cpu_us(root);
    activity->was_loaded =
        before.others_cpu_us >= 0 && activity->others_cpu_us - before.others_cpu_us > load_us;
    return (activity->was_loaded && before.was_loaded) ||
           activity->typed_wall_s > before.typed_wall_s;
}

int64_t activity_quiet_us(const struct activity *activity, int64_t wall_us) {
    return MAX(0, wall_us - activity->typed_wall_s * G_USEC_PER_SEC);
}
