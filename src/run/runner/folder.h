/* A run's folder on the seller's disk; sandbox/protocol.h names its parts. Everything here blocks,
 * and may be called from any thread. */
#pragma once

#include "run/sandbox/protocol.h"
#include "run/sandbox/view.h"

/* Makes `home`/runs. Needs run_area_clear even if it fails. */
bool run_area_open(struct run_area *area, const char *home, GError **error);
void run_area_clear(struct run_area *area);
/* Gives a tree that no run is using to the site's user. */
bool run_area_chown(const struct run_area *area, const char *path, GError **error);

/* An empty name means no folder. */
struct run_folder {
    char name[FOLDER_NAME_SIZE];
};

/* Names a new folder, and makes it with nothing in it. */
bool folder_make_bare(struct run_folder *folder, const struct run_area *area, GError **error);
/* The same, with an empty working folder and /tmp. */
bool folder_make(struct run_folder *folder, const struct run_area *area, GError **error);
/* Makes a used folder as good as new, keeping only the `clean` parts (enum clean). */
bool folder_renew(const struct run_folder *folder, const struct run_area *area, unsigned clean);
/* Whatever a run has made of it, however deep and whatever its modes. Clears the name. */
void folder_remove(struct run_folder *folder, const struct run_area *area);

/* Free with g_free. `part` may be NULL. */
char *folder_path(const struct run_folder *folder, const struct run_area *area, const char *part);
/* For reading. Returns -1, with errno set, on failure. */
int folder_open(const struct run_folder *folder, const struct run_area *area, const char *part);

/* Has the store's open `file` appear at `path` of the working folder without copying it, in the
 * overlay's read-only layer. False if it has to be copied after all. */
bool folder_link_input(const struct run_folder *folder, const struct run_area *area,
                       const char *path, int file, mode_t mode, struct timespec date);
/* Only a confined run is kept from writing to it, so only then may it be the store's own file. */
bool folder_put_stdin(const struct run_folder *folder, const struct run_area *area, int file,
                      uint64_t size, bool confined, GError **error);

/* Removes a file or folder with all that is in it, following no link. Blocks. */
void folder_remove_tree(const char *path);
