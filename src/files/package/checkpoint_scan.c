#include "files/package/checkpoint_scan.h"

#include "files/package/declared_outputs.h"
#include "files/package/untouched.h"
#include "files/store/disk.h"
#include "job/recipe.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <signal.h>

struct scanning {
    struct checkpoint_scan scan;
    const struct untouched *untouched;
    bool is_frozen;
};

/* The kernel refuses a read lease on a file that any process may write through a descriptor or a
 * mapping. Closing the file ends the lease. Should somebody break it first, SIGURG is harmless. */
static void check_unwritten(struct scanning *scanning, int file, const char *path) {
    if (fcntl(file, F_SETSIG, SIGURG) == 0 && fcntl(file, F_SETLEASE, F_RDLCK) == 0)
        return;
    g_autofree char *words =
        errno == EAGAIN
            ? g_strdup_printf("'%.80s' stays open for writing", path)
            : g_strdup("the seller's file system cannot tell whether a file is being written");
    text_assign(scanning->scan.obstacle, REASON_SIZE, words);
}

/* A running task may replace what is being looked at, but only with something else of its own. */
static void visit(struct scanning *scanning, int folder, const char *name, const char *path,
                  int depth) {
    struct checkpoint_scan *scan = &scanning->scan;
    uint64_t resolve = RESOLVE_BENEATH | (depth > 0 ? RESOLVE_NO_SYMLINKS : 0);
    struct stat status;
    CLOSING int found = disk_open(folder, name, O_PATH | (depth > 0 ? O_NOFOLLOW : 0), resolve);
    if (found < 0 || fstat(found, &status) != 0)
        return;
    bool is_input = untouched_has(scanning->untouched, path, &status);
    if (!is_input) {
        scan->entries++;
        scan->changed_wall_us = MAX(scan->changed_wall_us, status.st_ctim.tv_sec * SECOND_US +
                                                               status.st_ctim.tv_nsec / 1000);
    }
    bool is_checked = S_ISREG(status.st_mode) && scanning->is_frozen && !is_input;
    if (!is_checked && (!S_ISDIR(status.st_mode) || depth == TREE_DEPTH_MAX))
        return;
    disk_close(&found);
    CLOSING int opened = disk_open(folder, name, O_RDONLY | O_NONBLOCK | O_NOCTTY, resolve);
    if (opened >= 0 && is_checked)
        check_unwritten(scanning, opened, path);
    g_autoptr(GPtrArray) names = opened < 0 || is_checked ? NULL : disk_list(opened);
    for (guint i = 0; names && i < names->len && !*scan->obstacle; i++) {
        g_autofree char *child = path_join(path, names->pdata[i]);
        visit(scanning, opened, names->pdata[i], child, depth + 1);
    }
}

struct checkpoint_scan checkpoint_scan(const struct gathered_task *task, int folder,
                                       bool is_frozen) {
    char *const *patterns = task->task->checkpoints;
    struct scanning scanning = {.untouched = outputs_are_changes(patterns) ? task->untouched : NULL,
                                .is_frozen = is_frozen};
    g_autoptr(GPtrArray) paths = declared_expand(patterns, folder);
    for (guint i = 0; i < paths->len && !*scanning.scan.obstacle; i++)
        visit(&scanning, folder, paths->pdata[i], paths->pdata[i], 0);
    return scanning.scan;
}
