#include "run/runner/images.h"

#include "files/disk.h"
#include "run/runner/unpack.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { UNUSED_IMAGES_MAX = 4 };

struct images {
    struct files *files;
    const struct site *site;
    struct folders *folders;
    struct sandbox *sandbox;
    char *path;
    GQueue all; /* Most recently used first. */
};

enum image_state { IMAGE_UNPACKING, IMAGE_READY, IMAGE_FAILED };

struct image {
    struct images *images;
    char *path;
    enum image_state state;
    uint64_t bytes;
    unsigned holds;
    GQueue waiting;

    /* The unpacking thread's. */
    int archive;
    struct folder scratch;
    uint64_t bytes_max;
    atomic_bool abandoned;
    GError *error;
};

static struct image *image_new(struct images *images, const char *name, enum image_state state) {
    struct image *image = g_new0(struct image, 1);
    image->images = images;
    image->path = g_build_filename(images->path, name, NULL);
    image->state = state;
    image->archive = -1;
    g_queue_push_head(&images->all, image);
    return image;
}

static void image_free(struct image *image) {
    g_queue_remove(&image->images->all, image);
    disk_close(&image->archive);
    folders_give_back(image->images->folders, &image->scratch, CLEAN_NONE, -1);
    g_clear_error(&image->error);
    g_free(image->path);
    g_free(image);
}

struct images *images_new(struct files *files, const struct site *site, struct folders *folders,
                          struct sandbox *sandbox) {
    struct images *images = g_new(struct images, 1);
    *images = (struct images){
        files, site, folders, sandbox, g_build_filename(site->home, "images", NULL), G_QUEUE_INIT};
    g_autoptr(GDir) listing = g_dir_open(images->path, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        image_new(images, name, IMAGE_READY)->bytes =
            strchr(name, '-') ? g_ascii_strtoull(name, NULL, 10) : 0;
    return images;
}

void images_free(struct images *images) {
    if (!images)
        return;
    while (images->all.length > 0)
        image_free(g_queue_peek_head(&images->all));
    g_free(images->path);
    g_free(images);
}

/* It moves out in one step, so that a crash never leaves half an image under its hash. */
static void evict(struct image *image) {
    struct images *images = image->images;
    struct folder bin;
    if (folder_make_bare(&bin, images->site, NULL)) {
        g_autofree char *path = folder_path(&bin, images->site, "image");
        if (rename(image->path, path) == 0)
            image_free(image);
    }
    sandbox_forget_views(images->sandbox);
    folders_give_back(images->folders, &bin, CLEAN_NONE, -1);
}

static bool is_unused(const struct image *image) {
    return image->state == IMAGE_READY && image->holds == 0;
}

uint64_t images_unused_bytes(const struct images *images) {
    uint64_t bytes = 0;
    for (GList *link = images->all.head; link; link = link->next) {
        const struct image *image = link->data;
        bytes += is_unused(image) ? image->bytes : 0;
    }
    return bytes;
}

void images_evict(struct images *images, uint64_t bytes) {
    for (GList *link = images->all.tail, *previous; link && bytes > 0; link = previous) {
        previous = link->prev;
        struct image *image = link->data;
        if (is_unused(image)) {
            bytes -= MIN(bytes, image->bytes);
            evict(image);
        }
    }
}

static void evict_surplus(struct images *images) {
    unsigned unused = 0;
    for (GList *link = images->all.head, *next; link; link = next) {
        next = link->next;
        struct image *image = link->data;
        if (is_unused(image) && ++unused > UNUSED_IMAGES_MAX)
            evict(image);
    }
}

static bool unpack_into_scratch(struct image *image) {
    g_autofree char *path = folder_path(&image->scratch, image->images->site, "image");
    CLOSING int root = mkdir(path, 0700) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return sandbox_fail(&image->error, "cannot unpack the image");
    uint64_t bytes_left = image->bytes_max;
    if (!unpack_image(image->archive, root, &bytes_left, &image->abandoned, &image->error))
        return false;
    image->bytes = image->bytes_max - bytes_left;
    return syncfs(root) == 0 || sandbox_fail(&image->error, "cannot unpack the image");
}

static void unpack(void *owner) {
    struct image *image = owner;
    if (folder_make_bare(&image->scratch, image->images->site, &image->error))
        unpack_into_scratch(image);
    close(image->archive);
    image->archive = -1;
}

static bool install(struct image *image) {
    g_autofree char *hash = g_path_get_basename(image->path);
    g_free(image->path);
    image->path =
        g_strdup_printf("%s/%" G_GUINT64_FORMAT "-%s", image->images->path, image->bytes, hash);
    g_autofree char *path = folder_path(&image->scratch, image->images->site, "image");
    return (g_mkdir_with_parents(image->images->path, 0700) == 0 &&
            rename(path, image->path) == 0) ||
           sandbox_fail(&image->error, "cannot keep the image");
}

static void drop_hold(struct image *image) {
    if (--image->holds > 0)
        return;
    if (image->state == IMAGE_UNPACKING)
        image->abandoned = true;
    else if (image->state == IMAGE_FAILED)
        image_free(image);
}

static void on_unpacked(void *owner) {
    struct image *image = owner;
    struct images *images = image->images;
    image->state =
        !image->error && !image->abandoned && install(image) ? IMAGE_READY : IMAGE_FAILED;
    folders_give_back(images->folders, &image->scratch, CLEAN_NONE, -1);
    image->holds++;
    for (struct image_use *use; (use = g_queue_pop_head(&image->waiting));)
        use->ready(use->owner, image->error);
    drop_hold(image);
    evict_surplus(images);
}

static struct image *find(struct images *images, const char *name) {
    for (GList *link = images->all.head; link; link = link->next) {
        struct image *image = link->data;
        if (g_str_has_suffix(image->path, name) && image->state != IMAGE_FAILED &&
            !image->abandoned) {
            g_queue_unlink(&images->all, link);
            g_queue_push_head_link(&images->all, link);
            return image;
        }
    }
    return NULL;
}

bool images_hold(struct images *images, const struct task_file *archive, uint64_t bytes_max,
                 struct image_use *use) {
    char name[ID_TEXT_SIZE];
    struct image *image = find(images, id_to_text(&archive->id, name));
    if (image) {
        close(archive->descriptor);
    } else {
        image = image_new(images, name, IMAGE_UNPACKING);
        image->archive = archive->descriptor;
        image->bytes_max = bytes_max;
        files_work(images->files, unpack, on_unpacked, image);
    }
    use->image = image;
    image->holds++;
    if (image->state == IMAGE_UNPACKING)
        g_queue_push_tail(&image->waiting, use);
    return image->state == IMAGE_READY;
}

void images_hold_again(struct images *images, const char *path, struct image_use *use) {
    use->image = find(images, path);
    if (use->image)
        use->image->holds++;
}

void images_release(struct image_use *use) {
    struct image *image = g_steal_pointer(&use->image);
    if (!image)
        return;
    g_queue_remove(&image->waiting, use);
    drop_hold(image);
}

const char *image_use_path(const struct image_use *use) {
    return use->image ? use->image->path : NULL;
}
