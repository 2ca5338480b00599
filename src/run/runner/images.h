/* The images that this seller has unpacked, in home/images under their sizes and their archives'
 * hashes. A few that no run uses are kept, also across restarts, until the disk is needed. */
#pragma once

#include "files/task_files.h"
#include "run/runner/folders.h"
#include "run/sandbox/sandbox.h"

struct image;
struct images;

/* One run's hold on an image. Zeroed, it holds none. */
struct image_use {
    void (*ready)(void *owner, const GError *error);
    void *owner;
    struct image *image;
};

/* The arguments outlive it. */
struct images *images_new(struct files *files, const struct site *site, struct folders *folders,
                          struct sandbox *sandbox);
/* Call after files_shut_down, and after every images_release. Accepts NULL. */
void images_free(struct images *images);

/* Takes over the archive's descriptor. True if the image is there already; otherwise `use->ready`
 * comes later, unless it is released first. */
bool images_hold(struct images *images, const struct task_file *archive, uint64_t bytes_max,
                 struct image_use *use);
/* Holds the image that is unpacked at `path`, if there is one. */
void images_hold_again(struct images *images, const char *path, struct image_use *use);
void images_release(struct image_use *use);

uint64_t images_unused_bytes(const struct images *images);
/* Starts deleting unused images, least recently used first, of at least `bytes` if it has them. */
void images_evict(struct images *images, uint64_t bytes);
/* The image's root, or NULL if `use` holds none. */
const char *image_use_path(const struct image_use *use);
