#include "util/workers.h"

#include <errno.h>

#include <event2/event.h>
#include <sys/eventfd.h>
#include <unistd.h>

static const int THREADS_MAX[WORK_KIND_COUNT] = {
    [WORK_QUICK] = 4, [WORK_LONG] = 32, [WORK_WEB] = 32};

struct workers {
    GThreadPool *pools[WORK_KIND_COUNT];
    GAsyncQueue *finished;
    unsigned unfinished;
    GQueue deferred;
    bool calling;
    int wakeup_fd;
    struct event *wakeup, *soon;
};

struct work_item {
    void (*work)(void *owner);
    void (*done)(void *owner);
    void *owner;
};

static void run_item(void *data, void *owner) {
    struct workers *workers = owner;
    struct work_item *item = data;
    item->work(item->owner);
    g_async_queue_push(workers->finished, item);
    eventfd_write(workers->wakeup_fd, 1);
}

static void finish_item(struct workers *workers, struct work_item *item) {
    g_assert(workers->unfinished > 0);
    workers->unfinished--;
    if (item->done)
        item->done(item->owner);
    g_free(item);
}

/* What these calls defer waits for the loop's next turn, so that sockets are served in between. */
static void call_deferred(struct workers *workers) {
    workers->calling = true;
    for (unsigned left = workers->deferred.length; left > 0 && workers->deferred.head; left--) {
        GList *node = g_queue_pop_head_link(&workers->deferred);
        struct deferred_call *deferred =
            (void *)((char *)node - offsetof(struct deferred_call, node));
        void (*call)(void *owner) = deferred->call;
        deferred->call = NULL;
        call(node->data);
    }
    workers->calling = false;
    if (workers->deferred.head)
        eventfd_write(workers->wakeup_fd, 1);
}

static void on_soon(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    call_deferred(owner);
}

static void on_wakeup(evutil_socket_t wakeup_fd, short what, void *owner) {
    (void)what;
    struct workers *workers = owner;
    eventfd_t count;
    eventfd_read(wakeup_fd, &count);
    for (int left = g_async_queue_length(workers->finished); left > 0; left--)
        finish_item(workers, g_async_queue_pop(workers->finished));
    call_deferred(workers);
}

struct workers *workers_new(struct event_base *base, GError **error) {
    int wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wakeup_fd < 0) {
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno),
                    "cannot start worker threads: %s", g_strerror(errno));
        return NULL;
    }
    struct workers *workers = g_new0(struct workers, 1);
    workers->wakeup_fd = wakeup_fd;
    workers->finished = g_async_queue_new();
    for (int kind = 0; kind < WORK_KIND_COUNT; kind++)
        workers->pools[kind] = g_thread_pool_new(run_item, workers, THREADS_MAX[kind], false, NULL);
    workers->wakeup = event_new(base, wakeup_fd, EV_READ | EV_PERSIST, on_wakeup, workers);
    workers->soon = event_new(base, -1, 0, on_soon, workers);
    event_add(workers->wakeup, NULL);
    return workers;
}

void workers_free(struct workers *workers) {
    for (int kind = 0; kind < WORK_KIND_COUNT; kind++)
        g_thread_pool_free(workers->pools[kind], false, true);
    event_free(workers->wakeup);
    event_free(workers->soon);
    close(workers->wakeup_fd);
    g_async_queue_unref(workers->finished);
    g_free(workers);
}

void workers_run(struct workers *workers, enum work_kind kind, void (*work)(void *owner),
                 void (*done)(void *owner), void *owner) {
    struct work_item *item = g_new(struct work_item, 1);
    *item = (struct work_item){work, done, owner};
    workers->unfinished++;
    g_thread_pool_push(workers->pools[kind], item, NULL);
}

void workers_defer(struct workers *workers, struct deferred_call *deferred,
                   void (*call)(void *owner), void *owner) {
    workers_cancel(workers, deferred);
    *deferred = (struct deferred_call){.call = call, .node = {.data = owner}};
    g_queue_push_tail_link(&workers->deferred, &deferred->node);
    if (!workers->calling)
        event_active(workers->soon, 0, 0);
}

void workers_cancel(struct workers *workers, struct deferred_call *deferred) {
    if (deferred->call)
        g_queue_unlink(&workers->deferred, &deferred->node);
    deferred->call = NULL;
}

bool workers_drain(struct workers *workers) {
    bool any = false;
    for (; workers->deferred.head || workers->unfinished > 0; any = true) {
        if (workers->deferred.head)
            call_deferred(workers);
        else
            finish_item(workers, g_async_queue_pop(workers->finished));
    }
    return any;
}
