/* Balances, receipts, and payments made outside the market. */
#include "api/routes.h"
#include "api/values.h"

enum { RECEIPTS_PAGE = 1000 };
#define SETTLEMENT_MAX (INT64_C(1) << 53)

void get_ledger(struct exchange *exchange) {
    g_autoptr(store_cursor) row = store_query(
        exchange->store,
        "SELECT peer, earned, spent, settled FROM balances ORDER BY earned + spent DESC, peer");
    json_t *balances = json_array();
    json_int_t all_earned = 0, all_spent = 0, all_settled = 0;
    while (sqlite3_step(row) == SQLITE_ROW) {
        struct id peer = store_column_id(row, 0);
        json_int_t earned = sqlite3_column_int64(row, 1), spent = sqlite3_column_int64(row, 2),
                   settled = sqlite3_column_int64(row, 3);
        json_t *balance = peer_json(exchange->host, &peer);
        json_object_update_new(balance,
                               json_pack("{sI sI sI sI}", "earned", earned, "spent", spent,
                                         "settled", settled, "balance", earned - spent - settled));
        json_array_append_new(balances, balance);
        all_earned += earned;
        all_spent += spent;
        all_settled += settled;
    }
    answer_json(exchange, json_pack("{sI sI sI sI so}", "earned", all_earned, "spent", all_spent,
                                    "settled", all_settled, "balance",
                                    all_earned - all_spent - all_settled, "peers", balances));
}

static json_t *receipt_json(struct host *host, store_cursor *row) {
    struct bytes encoded = store_column_bytes(row, 1);
    struct receipt receipt = {0};
    receipt_read(encoded, &receipt);
    g_autofree char *text = g_base64_encode(encoded.data, encoded.size);
    return json_pack("{sI so so sI sI so so sI ss}", "number", sqlite3_column_int64(row, 0),
                     "issued", time_json(receipt.issued_wall_us), "job", id_json(&receipt.job),
                     "task_index", (json_int_t)receipt.task, "run", (json_int_t)receipt.run,
                     "buyer", peer_json_of_key(host, &receipt.buyer), "seller",
                     peer_json_of_key(host, &receipt.seller), "credits",
                     (json_int_t)receipt.credits, "receipt", text);
}

void get_receipts(struct exchange *exchange) {
    int64_t before = INT64_MAX, limit = RECEIPTS_PAGE;
    if (!exchange_number(exchange, "before", INT64_MAX, &before) ||
        !exchange_number(exchange, "limit", RECEIPTS_PAGE, &limit))
        return;
    /* A peer that sold to itself holds the receipt twice. */
    g_autoptr(store_cursor) row =
        store_select(exchange->store,
                     "SELECT number, receipt FROM ledger WHERE number < ?"
                     " AND NOT (earned AND peer = ?) ORDER BY number DESC LIMIT ?",
                     VALUES(value_integer(before), value_id(&host_identity(exchange->host)->id),
                            value_integer(limit)));
    json_t *receipts = json_array();
    while (sqlite3_step(row) == SQLITE_ROW)
        json_array_append_new(receipts, receipt_json(exchange->host, row));
    answer_json(exchange, receipts);
}

static int64_t owed_by(struct store *store, const struct id *peer) {
    return store_number(store, "SELECT earned - spent - settled FROM balances WHERE peer = ?",
                        VALUES(value_id(peer)));
}

static void on_settled(void *owner, const GError *error) {
    struct exchange *exchange = owner;
    if (error || exchange_deserted(exchange))
        answer_outcome(exchange, error);
    else
        get_ledger(exchange);
}

void post_settlement(struct exchange *exchange) {
    const char *name = json_string_value(json_object_get(exchange->body, "peer"));
    json_int_t credits = json_integer_value(json_object_get(exchange->body, "credits"));
    g_autoptr(GError) error = NULL;
    struct id peer;
    if (!name || credits <= 0 || credits > SETTLEMENT_MAX) {
        answer_problem(exchange, HTTP_BADREQUEST,
                       "a settlement needs a \"peer\" and a whole number of \"credits\" above 0");
    } else if (!peer_named(exchange->host, name, &peer, &error)) {
        answer_outcome(exchange, error);
    } else {
        int64_t owed = owed_by(exchange->store, &peer);
        if (owed == 0)
            answer_problem(exchange, HTTP_CONFLICT, "nothing is owed to or by %s", name);
        else
            host_settle(exchange->host, &peer, owed > 0 ? credits : -credits, on_settled, exchange);
    }
}
