/* The images that this seller has unpacked, each in home/images/SIZE-HASH. A few that no run uses
 * are kept, also across restarts, until the disk is needed. */
#pragma once

#include "files/task_files.h"
#include "run/runner/folder_pool.h"
#include "run/sandbox/pool.h"

struct cached_image;
struct image_cache;

/* One run's hold on an image. Zeroed, it holds none. */
struct image_use {
    void (*ready)(void *owner, const GError *error);
    void *owner;
    struct cached_image *image;
};

/* The arguments outlive it. */
struct image_cache *image_cache_new(struct files *files, const struct run_area *area,
                                    struct folder_pool *folders, struct sandbox_pool *sandboxes);
/* Call after files_shut_down, and after every image_cache_release. Accepts NULL. */
void image_cache_free(struct image_cache *cache);

/* Takes over the archive's descriptor. True if the image is there already; otherwise `use->ready`
 * comes later, unless it is released first. */
bool image_cache_hold(struct image_cache *cache, const struct task_file *archive,
                      uint64_t bytes_max, struct image_use *use);
/* Holds the image that is unpacked at `path`, if there is one. */
void image_cache_hold_again(struct image_cache *cache, const char *path, struct image_use *use);
void image_cache_release(struct image_use *use);

uint64_t image_cache_unused_bytes(const struct image_cache *cache);
/* Starts deleting unused images, least recently used first, of at least `bytes` if it has them. */
void image_cache_evict(struct image_cache *cache, uint64_t bytes);
/* The image's root, or NULL if `use` holds none. */
const char *image_use_path(const struct image_use *use);
