#include "run/runner/image_cache.h"

#include "files/store/disk.h"
#include "run/runner/unpack.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { UNUSED_IMAGES_MAX = 4 };

struct image_cache {
    struct files *files;
    const struct run_area *area;
    struct folder_pool *folders;
    struct sandbox_pool *sandboxes;
    char *path;
    GQueue all; /* Most recently used first. */
};

enum image_state { IMAGE_UNPACKING, IMAGE_READY, IMAGE_FAILED };

struct cached_image {
    struct image_cache *cache;
    char *path;
    enum image_state state;
    uint64_t bytes;
    unsigned holds;
    GQueue waiting;

    /* Only the unpacking thread uses these while it runs. */
    int archive;
    struct run_folder scratch;
    uint64_t bytes_max;
    atomic_bool abandoned;
    GError *error;
};

static struct cached_image *image_new(struct image_cache *cache, const char *name,
                                      enum image_state state) {
    struct cached_image *image = g_new0(struct cached_image, 1);
    image->cache = cache;
    image->path = g_build_filename(cache->path, name, NULL);
    image->state = state;
    image->archive = -1;
    g_queue_push_head(&cache->all, image);
    return image;
}

static void image_free(struct cached_image *image) {
    g_queue_remove(&image->cache->all, image);
    disk_close(&image->archive);
    folder_pool_give_back(image->cache->folders, &image->scratch, CLEAN_NONE, -1);
    g_clear_error(&image->error);
    g_free(image->path);
    g_free(image);
}

struct image_cache *image_cache_new(struct files *files, const struct run_area *area,
                                    struct folder_pool *folders, struct sandbox_pool *sandboxes) {
    struct image_cache *cache = g_new(struct image_cache, 1);
    *cache = (struct image_cache){
        files,       area, folders, sandboxes, g_build_filename(area->home, "images", NULL),
        G_QUEUE_INIT};
    g_autoptr(GDir) listing = g_dir_open(cache->path, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        image_new(cache, name, IMAGE_READY)->bytes =
            strchr(name, '-') ? g_ascii_strtoull(name, NULL, 10) : 0;
    return cache;
}

void image_cache_free(struct image_cache *cache) {
    if (!cache)
        return;
    while (cache->all.length > 0)
        image_free(g_queue_peek_head(&cache->all));
    g_free(cache->path);
    g_free(cache);
}

/* The image is renamed before it is deleted, so that a crash never leaves half an image under its
 * hash. */
static void evict(struct cached_image *image) {
    g_assert(image->holds == 0 && image->state == IMAGE_READY);
    struct image_cache *cache = image->cache;
    struct run_folder bin;
    if (folder_make_bare(&bin, cache->area, NULL)) {
        g_autofree char *path = folder_path(&bin, cache->area, "image");
        if (rename(image->path, path) == 0)
            image_free(image);
    }
    sandbox_pool_close_used(cache->sandboxes);
    folder_pool_give_back(cache->folders, &bin, CLEAN_NONE, -1);
}

static bool is_unused(const struct cached_image *image) {
    return image->state == IMAGE_READY && image->holds == 0;
}

uint64_t image_cache_unused_bytes(const struct image_cache *cache) {
    uint64_t bytes = 0;
    for (GList *link = cache->all.head; link; link = link->next) {
        const struct cached_image *image = link->data;
        bytes += is_unused(image) ? image->bytes : 0;
    }
    return bytes;
}

void image_cache_evict(struct image_cache *cache, uint64_t bytes) {
    for (GList *link = cache->all.tail, *previous; link && bytes > 0; link = previous) {
        previous = link->prev;
        struct cached_image *image = link->data;
        if (is_unused(image)) {
            bytes -= MIN(bytes, image->bytes);
            evict(image);
        }
    }
}

static void evict_surplus(struct image_cache *cache) {
    unsigned unused = 0;
    for (GList *link = cache->all.head, *next; link; link = next) {
        next = link->next;
        struct cached_image *image = link->data;
        if (is_unused(image) && ++unused > UNUSED_IMAGES_MAX)
            evict(image);
    }
}

static bool unpack_into_scratch(struct cached_image *image) {
    g_autofree char *path = folder_path(&image->scratch, image->cache->area, "image");
    CLOSING int root = mkdir(path, 0700) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return errno_fail(&image->error, "cannot unpack the image");
    uint64_t bytes_left = image->bytes_max;
    if (!unpack_image(image->archive, root, &bytes_left, &image->abandoned, &image->error))
        return false;
    image->bytes = image->bytes_max - bytes_left;
    return syncfs(root) == 0 || errno_fail(&image->error, "cannot unpack the image");
}

static void unpack(void *owner) {
    struct cached_image *image = owner;
    if (folder_make_bare(&image->scratch, image->cache->area, &image->error))
        unpack_into_scratch(image);
    close(image->archive);
    image->archive = -1;
}

static bool install(struct cached_image *image) {
    g_autofree char *hash = g_path_get_basename(image->path);
    g_free(image->path);
    image->path =
        g_strdup_printf("%s/%" G_GUINT64_FORMAT "-%s", image->cache->path, image->bytes, hash);
    g_autofree char *path = folder_path(&image->scratch, image->cache->area, "image");
    return (g_mkdir_with_parents(image->cache->path, 0700) == 0 &&
            rename(path, image->path) == 0) ||
           errno_fail(&image->error, "cannot keep the image");
}

static void drop_hold(struct cached_image *image) {
    g_assert(image->holds > 0);
    if (--image->holds > 0)
        return;
    if (image->state == IMAGE_UNPACKING)
        image->abandoned = true;
    else if (image->state == IMAGE_FAILED)
        image_free(image);
}

static void on_unpacked(void *owner) {
    struct cached_image *image = owner;
    struct image_cache *cache = image->cache;
    image->state =
        !image->error && !image->abandoned && install(image) ? IMAGE_READY : IMAGE_FAILED;
    folder_pool_give_back(cache->folders, &image->scratch, CLEAN_NONE, -1);
    image->holds++;
    for (struct image_use *use; (use = g_queue_pop_head(&image->waiting));)
        use->ready(use->owner, image->error);
    drop_hold(image);
    evict_surplus(cache);
}

static struct cached_image *find(struct image_cache *cache, const char *name) {
    for (GList *link = cache->all.head; link; link = link->next) {
        struct cached_image *image = link->data;
        if (g_str_has_suffix(image->path, name) && image->state != IMAGE_FAILED &&
            !image->abandoned) {
            g_queue_unlink(&cache->all, link);
            g_queue_push_head_link(&cache->all, link);
            return image;
        }
    }
    return NULL;
}

bool image_cache_hold(struct image_cache *cache, const struct task_file *archive,
                      uint64_t bytes_max, struct image_use *use) {
    char name[ID_TEXT_SIZE];
    struct cached_image *image = find(cache, id_to_text(&archive->id, name));
    if (image) {
        close(archive->descriptor);
    } else {
        image = image_new(cache, name, IMAGE_UNPACKING);
        image->archive = archive->descriptor;
        image->bytes_max = bytes_max;
        files_work(cache->files, unpack, on_unpacked, image);
    }
    use->image = image;
    image->holds++;
    if (image->state == IMAGE_UNPACKING)
        g_queue_push_tail(&image->waiting, use);
    return image->state == IMAGE_READY;
}

void image_cache_hold_again(struct image_cache *cache, const char *path, struct image_use *use) {
    use->image = find(cache, path);
    if (use->image)
        use->image->holds++;
}

void image_cache_release(struct image_use *use) {
    struct cached_image *image = g_steal_pointer(&use->image);
    if (!image)
        return;
    g_queue_remove(&image->waiting, use);
    drop_hold(image);
}

const char *image_use_path(const struct image_use *use) {
    return use->image ? use->image->path : NULL;
}
