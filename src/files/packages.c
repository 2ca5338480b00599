#include "files/packages.h"

#include "files/channel.h"
#include "files/retrieval.h"

#include <event2/buffer.h>
#include <event2/event.h>

/* Unused packages stay within these, though the latest stays whatever its size. */
enum { IDLE_PACKAGES_MAX = 256, IDLE_BYTES_MAX = 64 << 20 };
static const struct timeval IDLE_TIME = {.tv_sec = 30};

struct packages {
    struct files *files;
    GTree *shelves;
    GQueue idle; /* Least recently used first. */
    uint64_t idle_bytes;
    struct event *expiry;
};

struct shelf {
    struct packages *packages;
    struct blob_key key;
    struct package package;
    unsigned holds; /* Loading counts as one. */
    GList idle;
    bool ready, loading;
    GQueue waiting;
    struct origin origin; /* Of the load in progress, as are the rest. */
    struct retrieval *body;
    GError *error;
};

static void free_shelf(void *item) {
    struct shelf *shelf = item;
    package_clear(&shelf->package);
    g_free(shelf);
}

static void leave_idle(struct shelf *shelf) {
    g_queue_unlink(&shelf->packages->idle, &shelf->idle);
    shelf->packages->idle_bytes -= g_bytes_get_size(shelf->package.body);
}

static void drop_oldest(struct packages *packages) {
    struct shelf *oldest = packages->idle.head->data;
    leave_idle(oldest);
    g_tree_remove(packages->shelves, &oldest->key);
}

static void on_expiry(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    struct packages *packages = owner;
    while (packages->idle.head)
        drop_oldest(packages);
}

static void release(struct shelf *shelf) {
    struct packages *packages = shelf->packages;
    if (--shelf->holds > 0)
        return;
    if (!shelf->ready) {
        g_tree_remove(packages->shelves, &shelf->key);
        return;
    }
    g_queue_push_tail_link(&packages->idle, &shelf->idle);
    packages->idle_bytes += g_bytes_get_size(shelf->package.body);
    while (packages->idle.length > IDLE_PACKAGES_MAX ||
           (packages->idle.length > 1 && packages->idle_bytes > IDLE_BYTES_MAX))
        drop_oldest(packages);
    evtimer_add(packages->expiry, &IDLE_TIME);
}

static void report(void *owner) {
    struct package_hold *hold = owner;
    g_autoptr(GError) error = g_steal_pointer(&hold->error);
    hold->package = error ? NULL : &hold->shelf->package;
    hold->ready(hold->owner, error);
}

static void tell(struct package_hold *hold, const GError *error) {
    hold->waiting = false;
    hold->error = error ? g_error_copy(error) : NULL;
    workers_defer(hold->shelf->packages->files->workers, &hold->report, report, hold);
}

static void load(struct shelf *shelf);

/* A failure is only that of those who share its source: the others try their own. */
static void end_load(void *owner) {
    struct shelf *shelf = owner;
    shelf->loading = false;
    shelf->ready = !shelf->error;
    for (unsigned left = shelf->waiting.length; left > 0; left--) {
        struct package_hold *hold = g_queue_pop_head(&shelf->waiting);
        if (shelf->ready || memcmp(&hold->origin, &shelf->origin, sizeof shelf->origin) == 0)
            tell(hold, shelf->error);
        else
            g_queue_push_tail(&shelf->waiting, hold);
    }
    g_clear_pointer(&shelf->body, retrieval_free);
    g_clear_error(&shelf->error);
    if (!shelf->ready)
        package_clear(&shelf->package);
    if (shelf->waiting.head)
        load(shelf);
    release(shelf);
}

static void read_body(void *owner) {
    struct shelf *shelf = owner;
    GBytes *body = piece_load(&shelf->packages->files->blobs, &shelf->key.buyer,
                              &shelf->package.body_piece, &shelf->error);
    if (body)
        package_read_body(&shelf->package, body, &shelf->error);
}

static void on_body(void *owner, const GError *error) {
    struct shelf *shelf = owner;
    if (!error) {
        workers_run(shelf->packages->files->workers, PACE_LONG, read_body, end_load, shelf);
        return;
    }
    shelf->error = g_error_copy(error);
    end_load(shelf);
}

static void take_head(struct shelf *shelf, GBytes *head) {
    if (package_read_head(&shelf->package, head, &shelf->key, &shelf->error) &&
        shelf->package.body_piece.stored) {
        shelf->body = retrieval_new(shelf->packages->files, &shelf->origin, false);
        retrieval_add(shelf->body, &shelf->package.body_piece.blob);
        retrieval_start(shelf->body, on_body, shelf);
        return;
    }
    if (!shelf->error)
        read_body(shelf);
    end_load(shelf);
}

static void on_head(void *owner, enum reply_status status, struct evbuffer *payload) {
    struct shelf *shelf = owner;
    if (status == REPLY_OK) {
        take_head(shelf, g_bytes_new(evbuffer_pullup(payload, -1), evbuffer_get_length(payload)));
        return;
    }
    if (shelf->origin.link == LINK_SELF)
        files_fail(&shelf->error, FILES_ERROR_INVALID, "the job's package is not on this peer");
    else
        reply_fail(status, "the job's package", &shelf->error);
    end_load(shelf);
}

static void load(struct shelf *shelf) {
    struct files *files = shelf->packages->files;
    shelf->loading = true;
    shelf->holds++;
    shelf->origin = ((struct package_hold *)shelf->waiting.head->data)->origin;
    GBytes *head = files->quiet ? NULL : files->host.get_head(files->context, &shelf->key.id);
    if (head)
        take_head(shelf, head);
    else
        channel_ask(files, shelf->origin.link,
                    &(struct frame){.kind = FRAME_HEAD, .job = shelf->origin.job}, on_head, shelf);
}

struct packages *packages_new(struct files *files) {
    struct packages *packages = g_new0(struct packages, 1);
    packages->files = files;
    packages->shelves = g_tree_new_full(blob_key_order, NULL, NULL, free_shelf);
    packages->expiry = evtimer_new(files->base, on_expiry, packages);
    return packages;
}

void packages_free(struct packages *packages) {
    event_free(packages->expiry);
    g_tree_unref(packages->shelves);
    g_free(packages);
}

void package_hold(struct package_hold *hold, struct files *files, const struct origin *origin,
                  const struct id *package, package_ready *ready, void *owner) {
    struct blob_key key = {origin->buyer, *package};
    struct shelf *shelf = g_tree_lookup(files->packages->shelves, &key);
    if (!shelf) {
        shelf = g_new(struct shelf, 1);
        *shelf = (struct shelf){.packages = files->packages, .key = key, .idle = {.data = shelf}};
        g_tree_insert(files->packages->shelves, &shelf->key, shelf);
    } else if (shelf->holds == 0) {
        leave_idle(shelf);
    }
    shelf->holds++;
    *hold =
        (struct package_hold){.shelf = shelf, .origin = *origin, .ready = ready, .owner = owner};
    if (shelf->ready) {
        tell(hold, NULL);
        return;
    }
    hold->waiting = true;
    g_queue_push_tail(&shelf->waiting, hold);
    if (!shelf->loading)
        load(shelf);
}

void package_hold_clear(struct package_hold *hold) {
    struct shelf *shelf = hold->shelf;
    if (!shelf)
        return;
    if (hold->waiting)
        g_queue_remove(&shelf->waiting, hold);
    workers_cancel(shelf->packages->files->workers, &hold->report);
    g_clear_error(&hold->error);
    *hold = (struct package_hold){0};
    release(shelf);
}

struct recipe_search {
    struct files *files;
    struct package_hold hold;
    recipe_found *found;
    void *owner;
};

static void on_package(void *owner, const GError *error) {
    struct recipe_search *search = owner;
    if (!search->files->quiet)
        search->found(search->owner, error ? NULL : search->hold.package->recipe, error);
    package_hold_clear(&search->hold);
    g_free(search);
}

void files_find_recipe(struct files *files, const struct call *call, recipe_found *found,
                       void *owner) {
    struct recipe_search *search = g_new(struct recipe_search, 1);
    *search = (struct recipe_search){.files = files, .found = found, .owner = owner};
    struct origin origin = origin_of(LINK_SELF, call);
    package_hold(&search->hold, files, &origin, &call->terms.package, on_package, search);
}
