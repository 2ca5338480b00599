#include "run/sandbox/helper/disk_usage.h"

#include "run/sandbox/protocol.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK_BYTES = 512 };

static void descend(struct disk_usage *disk, int parent, const char *name) {
    if (disk->depth == DISK_USAGE_DEPTH_MAX) {
        disk->too_deep = true;
        return;
    }
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return;
    DIR *listing = fdopendir(folder);
    if (listing)
        disk->listings[disk->depth++] = listing;
    else
        close(folder);
}

void disk_usage_clear(struct disk_usage *disk) {
    while (disk->depth > 0)
        closedir(disk->listings[--disk->depth]);
    disk->bytes = disk->largest_bytes = 0;
}

void disk_usage_begin(struct disk_usage *disk, int run_folder) {
    disk_usage_clear(disk);
    descend(disk, run_folder, FOLDER_WORK);
    descend(disk, run_folder, FOLDER_TMP);
}

static void count(struct disk_usage *disk, int parent, const char *name) {
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    uint64_t bytes = (uint64_t)status.st_blocks * BLOCK_BYTES;
    if (S_ISDIR(status.st_mode))
        descend(disk, parent, name);
    else if (status.st_nlink > 1)
        bytes /= status.st_nlink;
    disk->bytes += bytes < ENTRY_DISK_BYTES ? ENTRY_DISK_BYTES : bytes;
    if ((uint64_t)status.st_size > disk->largest_bytes)
        disk->largest_bytes = status.st_size;
}

bool disk_usage_continue(struct disk_usage *disk, uint64_t entries) {
    for (; entries > 0 && disk->depth > 0; entries--) {
        DIR *listing = disk->listings[disk->depth - 1];
        const struct dirent *entry = readdir(listing);
        if (!entry)
            closedir(disk->listings[--disk->depth]);
        else if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            count(disk, dirfd(listing), entry->d_name);
    }
    return disk->depth == 0;
}
