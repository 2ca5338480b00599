#include "host/worker.h"

#include <event2/event.h>
#include <glib.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct worker {
    void (*work)(void *owner), (*done)(void *owner);
    void *owner;
    GThreadPool *thread;
    int finished; /* An eventfd. */
    struct event *on_finished;
};

static void run(void *item, void *unused) {
    (void)unused;
    struct worker *worker = item;
    worker->work(worker->owner);
    eventfd_write(worker->finished, 1);
}

static void on_finished(evutil_socket_t fd, short what, void *owner) {
    (void)what;
    struct worker *worker = owner;
    if (eventfd_read(fd, &(eventfd_t){0}) == 0)
        worker->done(worker->owner);
}

struct worker *worker_new(struct event_base *base, void (*work)(void *owner),
                          void (*done)(void *owner), void *owner) {
    struct worker *worker = g_new(struct worker, 1);
    *worker = (struct worker){.work = work, .done = done, .owner = owner};
    worker->thread = g_thread_pool_new(run, NULL, 1, true, NULL);
    worker->finished = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    worker->on_finished =
        event_new(base, worker->finished, EV_READ | EV_PERSIST, on_finished, worker);
    event_add(worker->on_finished, NULL);
    return worker;
}

void worker_free(struct worker *worker) {
    if (!worker)
        return;
    g_thread_pool_free(worker->thread, false, true);
    event_free(worker->on_finished);
    close(worker->finished);
    g_free(worker);
}

void worker_start(struct worker *worker) {
    g_thread_pool_push(worker->thread, worker, NULL);
}
