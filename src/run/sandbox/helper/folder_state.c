#include "run/sandbox/helper/folder_state.h"

#include "run/sandbox/protocol.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static struct folder_attributes attributes_of(int folder) {
    struct stat status = {0};
    int flags = 0;
    fstat(folder, &status);
    ioctl(folder, FS_IOC_GETFLAGS, &flags);
    return (struct folder_attributes){
        .changed_s = status.st_ctim.tv_sec,
        .changed_ns = status.st_ctim.tv_nsec,
        .modified_s = status.st_mtim.tv_sec,
        .mode = status.st_mode,
        .links = (int64_t)status.st_nlink,
        .attribute_bytes = flistxattr(folder, NULL, 0),
        .flags = flags,
    };
}

void folder_state_open(struct folder_state *state, int run_folder) {
    static const char *const names[FOLDER_STATE_FOLDERS] = {FOLDER_WORK, FOLDER_TMP};
    for (int i = 0; i < FOLDER_STATE_FOLDERS; i++) {
        state->folders[i] = openat(run_folder, names[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        state->initial[i] = attributes_of(state->folders[i]);
    }
}

/* Closes `folder`. */
static bool is_empty(int folder) {
    DIR *listing = fdopendir(folder);
    if (!listing) {
        close(folder);
        return false;
    }
    const struct dirent *entry;
    while ((entry = readdir(listing)) &&
           (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0))
        continue;
    bool empty = !entry;
    closedir(listing);
    return empty;
}

unsigned folder_state_finish(struct folder_state *state) {
    static const unsigned parts[FOLDER_STATE_FOLDERS] = {CLEAN_WORK, CLEAN_TMP};
    unsigned clean = CLEAN_NONE;
    for (int i = 0; i < FOLDER_STATE_FOLDERS; i++) {
        struct folder_attributes now = attributes_of(state->folders[i]);
        if (is_empty(state->folders[i]) && memcmp(&now, &state->initial[i], sizeof now) == 0)
            clean |= parts[i];
    }
    return clean;
}
