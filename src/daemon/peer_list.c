#include "daemon/peer_list.h"

GArray *peer_list_new(char *const *texts) {
    GArray *list = g_array_new(false, false, sizeof(struct id));
    for (struct id id; texts && *texts; texts++)
        if (id_from_text(*texts, &id))
            g_array_append_val(list, id);
    return list;
}

bool peer_list_has(const GArray *list, const struct id *peer) {
    return id_listed(peer, list->data, list->len);
}

void peer_list_drop(GArray *list, const GArray *others, bool inside) {
    for (guint i = list->len; i-- > 0;)
        if (peer_list_has(others, &g_array_index(list, struct id, i)) == inside)
            g_array_remove_index_fast(list, i);
}
