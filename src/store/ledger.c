#include "store/ledger.h"

#include "store/sql.h"

static struct ledger_balance balance_at(store_cursor *row) {
    return (struct ledger_balance){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                                   sqlite3_column_int64(row, 2)};
}

static struct ledger_balance select_balance(struct store *store, const char *sql,
                                            const struct sql_value *values) {
    g_autoptr(store_cursor) row = store_select(store, sql, values);
    return sqlite3_step(row) == SQLITE_ROW ? balance_at(row) : (struct ledger_balance){0};
}

struct ledger_balance store_balance(struct store *store, const struct id *peer) {
    return select_balance(store, "SELECT earned, spent, settled FROM balances WHERE peer = ?",
                          VALUES(value_id(peer)));
}

struct ledger_balance store_total_balance(struct store *store) {
    return select_balance(store, "SELECT sum(earned), sum(spent), sum(settled) FROM balances",
                          NULL);
}

struct ledger_balance store_visit_balances(struct store *store, balance_visitor *visit,
                                           void *owner) {
    g_autoptr(store_cursor) row = store_select(
        store,
        "SELECT earned, spent, settled, peer FROM balances ORDER BY earned + spent DESC, peer",
        NULL);
    struct ledger_balance sum = {0};
    while (sqlite3_step(row) == SQLITE_ROW) {
        struct id peer = store_column_id(row, 3);
        struct ledger_balance balance = balance_at(row);
        visit(owner, &peer, balance);
        sum.earned += balance.earned;
        sum.spent += balance.spent;
        sum.settled += balance.settled;
    }
    return sum;
}

void store_visit_receipts(struct store *store, const struct id *self, int64_t before, int64_t limit,
                          receipt_visitor *visit, void *owner) {
    g_autoptr(store_cursor) row =
        store_select(store,
                     "SELECT number, receipt FROM ledger WHERE number < ?"
                     " AND NOT (earned AND peer = ?) ORDER BY number DESC LIMIT ?",
                     VALUES(value_integer(before), value_id(self), value_integer(limit)));
    while (sqlite3_step(row) == SQLITE_ROW)
        visit(owner, sqlite3_column_int64(row, 0), store_column_bytes(row, 1));
}

void store_add_settlement(struct store *store, const struct id *peer, int64_t credits) {
    store_write(store, "INSERT INTO settlements (peer, credits, recorded_us) VALUES (?, ?, ?)",
                VALUES(value_id(peer), value_integer(credits), value_integer(g_get_real_time())));
}

int64_t store_spent_on_job(struct store *store, const struct id *job) {
    return store_number(store, "SELECT sum(credits) FROM ledger WHERE job = ? AND NOT earned",
                        VALUES(value_id(job)));
}
