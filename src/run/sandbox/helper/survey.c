#include "run/sandbox/helper/survey.h"

#include "run/sandbox/protocol.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK_BYTES = 512 };

static void descend(struct survey *survey, int parent, const char *name) {
    if (survey->depth == SURVEY_DEPTH_MAX) {
        survey->too_deep = true;
        return;
    }
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return;
    DIR *listing = fdopendir(folder);
    if (listing)
        survey->listings[survey->depth++] = listing;
    else
        close(folder);
}

void survey_clear(struct survey *survey) {
    while (survey->depth > 0)
        closedir(survey->listings[--survey->depth]);
    survey->bytes = survey->largest_bytes = 0;
}

void survey_begin(struct survey *survey, int run_folder) {
    survey_clear(survey);
    descend(survey, run_folder, FOLDER_WORK);
    descend(survey, run_folder, FOLDER_TMP);
}

static void count(struct survey *survey, int parent, const char *name) {
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    uint64_t bytes = (uint64_t)status.st_blocks * BLOCK_BYTES;
    if (S_ISDIR(status.st_mode))
        descend(survey, parent, name);
    else if (status.st_nlink > 1)
        bytes /= status.st_nlink;
    survey->bytes += bytes < ENTRY_DISK_BYTES ? ENTRY_DISK_BYTES : bytes;
    if ((uint64_t)status.st_size > survey->largest_bytes)
        survey->largest_bytes = status.st_size;
}

bool survey_continue(struct survey *survey, uint64_t entries) {
    for (; entries > 0 && survey->depth > 0; entries--) {
        DIR *listing = survey->listings[survey->depth - 1];
        const struct dirent *entry = readdir(listing);
        if (!entry)
            closedir(survey->listings[--survey->depth]);
        else if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            count(survey, dirfd(listing), entry->d_name);
    }
    return survey->depth == 0;
}
