#include "store/peers.h"

#include "store/sql.h"

void store_save_peer(struct store *store, const struct id *id, const char *name,
                     int64_t seen_wall_us, struct bytes record) {
    store_write(
        store, "REPLACE INTO peers VALUES (?, ?, ?, ?)",
        VALUES(value_id(id), value_text(name), value_integer(seen_wall_us), value_blob(record)));
}

void store_delete_peer(struct store *store, const struct id *id) {
    store_write(store, "DELETE FROM peers WHERE id = ?", VALUES(value_id(id)));
}

void store_visit_peers(struct store *store,
                       void (*visit)(void *owner, int64_t seen_wall_us, struct bytes record),
                       void *owner) {
    g_autoptr(store_cursor) peers = store_select(store, "SELECT seen_us, record FROM peers", NULL);
    while (sqlite3_step(peers) == SQLITE_ROW)
        visit(owner, sqlite3_column_int64(peers, 0), store_column_bytes(peers, 1));
}
