#include "files/transfer/seat_lists.h"

#include "util/alarm.h"

/* How often the lists of ended seats are freed. Their rights end at once. */
#define REVIEW_US (100 * MILLISECOND_US)

struct seat_lists {
    const struct files_environment *env;
    struct list_builder *builder;
    GHashTable *by_link; /* Of GQueues that are not empty, the newest list first. */
    struct alarm review;
};

struct granted_list {
    struct seat_lists *lists;
    struct seat_request request;
    struct list_build *build;
    bool is_built;
    GQueue holds;
    GList in_link;
};

static GQueue *lists_on(const struct seat_lists *lists, link_id link) {
    return g_hash_table_lookup(lists->by_link, GSIZE_TO_POINTER(link));
}

static bool has_seat(const struct granted_list *list) {
    const struct files_environment *env = list->lists->env;
    const struct seat_request *request = &list->request;
    return !env->closing && env->host.has_run(env->host_context, request->link, &request->order.job,
                                              request->order.task, request->run);
}

static void free_list(struct granted_list *list) {
    GQueue *queue = lists_on(list->lists, list->request.link);
    g_queue_unlink(queue, &list->in_link);
    if (!queue->head)
        g_hash_table_remove(list->lists->by_link, GSIZE_TO_POINTER(list->request.link));
    list_build_free(list->build);
    g_free(list);
}

static void free_if_unused(struct granted_list *list) {
    if (list->holds.head)
        return;
    if ((!list->is_built || list_build_has_blobs(list->build)) && has_seat(list)) {
        if (!alarm_is_set(&list->lists->review))
            alarm_set(&list->lists->review, REVIEW_US);
    } else if (list->is_built) {
        free_list(list);
    } else {
        list_build_stop(list->build);
    }
}

static void review(void *owner) {
    const struct seat_lists *lists = owner;
    g_autoptr(GList) queues = g_hash_table_get_values(lists->by_link);
    for (const GList *queue = queues; queue; queue = queue->next) {
        for (GList *node = ((GQueue *)queue->data)->head, *next; node; node = next) {
            next = node->next;
            free_if_unused(node->data);
        }
    }
}

static void report_soon(void *item, void *unused) {
    (void)unused;
    struct list_hold *hold = item;
    workers_defer(hold->list->lists->env->workers, &hold->report, hold->ready, hold->owner);
}

static void on_built(void *owner) {
    struct granted_list *list = owner;
    list->is_built = true;
    g_queue_foreach(&list->holds, report_soon, NULL);
    free_if_unused(list);
}

static struct granted_list *find(const struct seat_lists *lists,
                                 const struct seat_request *request) {
    const GQueue *queue = lists_on(lists, request->link);
    for (const GList *node = queue ? queue->head : NULL; node; node = node->next) {
        const struct seat_request *other = &((struct granted_list *)node->data)->request;
        if (other->run == request->run && other->order.task == request->order.task &&
            other->order.kind == request->order.kind &&
            id_equal(&other->order.job, &request->order.job))
            return node->data;
    }
    return NULL;
}

static struct granted_list *start(struct seat_lists *lists, const struct seat_request *request) {
    GQueue *queue = lists_on(lists, request->link);
    if (!queue) {
        queue = g_queue_new();
        g_hash_table_insert(lists->by_link, GSIZE_TO_POINTER(request->link), queue);
    }
    struct granted_list *list = g_new(struct granted_list, 1);
    *list = (struct granted_list){.lists = lists, .request = *request, .in_link = {.data = list}};
    g_queue_push_head_link(queue, &list->in_link);
    const struct files_environment *env = lists->env;
    const struct list_order *order = &request->order;
    if (order->kind == LIST_CHECKPOINT)
        list->build = list_build_start_checkpoint(
            lists->builder, order,
            env->host.resumed_manifest(env->host_context, &order->job, order->task, request->run),
            on_built, list);
    else
        list->build = list_build_start(lists->builder, order, on_built, list);
    return list;
}

void list_hold(struct list_hold *hold, struct seat_lists *lists, const struct seat_request *request,
               void (*ready)(void *owner), void *owner) {
    struct granted_list *list = find(lists, request);
    *hold = (struct list_hold){
        .list = list ? list : start(lists, request), .ready = ready, .owner = owner};
    g_queue_push_tail(&hold->list->holds, hold);
    if (hold->list->is_built)
        report_soon(hold, NULL);
}

struct bytes list_hold_reply(const struct list_hold *hold) {
    return hold->list->is_built ? list_build_reply(hold->list->build) : (struct bytes){0};
}

void list_hold_clear(struct list_hold *hold) {
    struct granted_list *list = hold->list;
    if (!list)
        return;
    workers_cancel(list->lists->env->workers, &hold->report);
    g_queue_remove(&list->holds, hold);
    *hold = (struct list_hold){0};
    free_if_unused(list);
}

bool seat_lists_allow(const struct seat_lists *lists, link_id link, const struct id *job,
                      const struct id *blob) {
    const GQueue *queue = lists_on(lists, link);
    for (const GList *node = queue ? queue->head : NULL; node; node = node->next) {
        const struct granted_list *list = node->data;
        if (list->is_built && id_equal(&list->request.order.job, job) &&
            list_build_names_blob(list->build, blob) && has_seat(list))
            return true;
    }
    return false;
}

struct seat_lists *seat_lists_new(const struct files_environment *env, struct blobs *blobs,
                                  struct cache *cache, struct package_cache *packages) {
    struct seat_lists *lists = g_new(struct seat_lists, 1);
    *lists = (struct seat_lists){
        .env = env,
        .builder = list_builder_new(env, blobs, cache, packages),
        .by_link = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_queue_free),
    };
    alarm_init(&lists->review, env->base, review, lists);
    return lists;
}

void seat_lists_free(struct seat_lists *lists) {
    review(lists);
    g_assert(g_hash_table_size(lists->by_link) == 0);
    alarm_clear(&lists->review);
    g_hash_table_unref(lists->by_link);
    list_builder_free(lists->builder);
    g_free(lists);
}
