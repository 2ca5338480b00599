#include "files/store/draft.h"

#include "files/store/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Another try is needed only when two writers of one name get in each other's way. */
enum { TRIES_MAX = 16 };

static void init(struct file_draft *draft, int folder, const char *name) {
    *draft = (struct file_draft){.file = -1, .folder = folder, .name = name};
    g_snprintf(draft->part, sizeof draft->part, ".souk-%08x.part", g_str_hash(name));
}

/* A writer holds this lock for as long as its file has the part name. Waits for it, and returns
 * whether `file` still has that name. */
static bool lock_part(const struct file_draft *draft, int file) {
    struct stat own, named;
    flock(file, LOCK_EX);
    return fstat(file, &own) == 0 &&
           fstatat(draft->folder, draft->part, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           own.st_ino == named.st_ino;
}

/* Waits for a writer that is alive, and removes the part of one that was killed. */
static void free_part_name(const struct file_draft *draft) {
    CLOSING int file =
        openat(draft->folder, draft->part, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 ? errno != ENOENT : lock_part(draft, file))
        unlinkat(draft->folder, draft->part, 0);
}

bool draft_open_named(struct file_draft *draft, int folder, const char *name, mode_t mode) {
    init(draft, folder, name);
    for (int try = 0; try < TRIES_MAX && !draft->has_part_name; try++) {
        disk_close(&draft->file);
        draft->file = openat(folder, draft->part, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (draft->file >= 0)
            draft->has_part_name = lock_part(draft, draft->file);
        else if (errno == EEXIST)
            free_part_name(draft);
        else
            break;
    }
    return draft->has_part_name;
}

bool draft_open(struct file_draft *draft, int folder, const char *name, mode_t mode) {
    init(draft, folder, name);
    draft->file = openat(folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
    return draft->file >= 0 || (errno == EOPNOTSUPP && draft_open_named(draft, folder, name, mode));
}

/* Only a rename can replace a file, and that needs a name to start from. */
static bool take_part_name(struct file_draft *draft) {
    flock(draft->file, LOCK_EX);
    for (int try = 0; try < TRIES_MAX; try++) {
        draft->has_part_name = disk_link(draft->file, draft->folder, draft->part);
        if (draft->has_part_name || errno != EEXIST)
            break;
        free_part_name(draft);
    }
    return draft->has_part_name;
}

bool draft_publish(struct file_draft *draft) {
    if (draft->has_part_name) {
        /* A network file system reports a full disk only when a descriptor is closed. */
        if (close(fcntl(draft->file, F_DUPFD_CLOEXEC, 0)) != 0)
            return false;
    } else if (disk_link(draft->file, draft->folder, draft->name)) {
        return true;
    } else if (errno != EEXIST || !take_part_name(draft)) {
        return false;
    }
    if (renameat(draft->folder, draft->part, draft->folder, draft->name) != 0)
        return false;
    draft->has_part_name = false;
    return true;
}

void draft_clear(struct file_draft *draft) {
    if (draft->has_part_name)
        unlinkat(draft->folder, draft->part, 0);
    draft->has_part_name = false;
    disk_close(&draft->file);
}
