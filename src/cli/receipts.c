#include "cli/receipts.h"

#include "cli/grid.h"
#include "cli/pages.h"
#include "cli/phrase.h"
#include "cli/print.h"
#include "home/identity.h"
#include "market/receipt.h"
#include "util/table.h"
#include "util/text.h"
#include "util/units.h"

enum { RECEIPT_TEXT_MIN = 200 };

static const char *const columns[] = {"issued",     "job",    "task_index",  "run",     "buyer",
                                      "buyer_name", "seller", "seller_name", "credits", "receipt"};

static void write_row(const char *const cells[static G_N_ELEMENTS(columns)]) {
    g_autoptr(GString) line = g_string_new(NULL);
    table_write_row(line, cells, G_N_ELEMENTS(columns));
    fputs(line->str, stdout);
}

static void export_receipt(void *owner, const json_t *receipt, size_t index) {
    (void)owner;
    const json_t *buyer = json_object_get(receipt, "buyer"),
                 *seller = json_object_get(receipt, "seller");
    if (index == 0)
        write_row(columns);
    write_row((const char *[]){
        text_at(receipt, "issued"), text_at(receipt, "job"),
        number_phrase(integer_at(receipt, "task_index")).text,
        number_phrase(integer_at(receipt, "run")).text, text_at(buyer, "id"),
        text_at(buyer, "name"), text_at(seller, "id"), text_at(seller, "name"),
        number_phrase(integer_at(receipt, "credits")).text, text_at(receipt, "receipt")});
}

int receipts_export(struct invocation *invocation) {
    if (pages_visit(invocation, "/api/receipts?", SIZE_MAX, export_receipt, NULL) == 0 &&
        !invocation->error)
        write_row(columns);
    return EXIT_SUCCESS;
}

/* The genuine receipts read so far. Both sides export a receipt, and it counts once. */
struct receipt_tally {
    GHashTable *seen; /* What makes each receipt unique. */
    json_t *peers;    /* By id. */
    json_t *last;
    long long credits;
};

static void credit_peer(struct receipt_tally *tally, const char *id, const char *side,
                        uint32_t credits) {
    if (!json_object_get(tally->peers, id))
        json_object_set_new(
            tally->peers, id,
            json_pack("{ss ss si si}", "id", id, "name", "", "earned", 0, "spent", 0));
    json_t *peer = json_object_get(tally->peers, id);
    json_object_set_new(peer, side, json_integer(integer_at(peer, side) + credits));
    json_object_set_new(peer, "balance",
                        json_integer(integer_at(peer, "earned") - integer_at(peer, "spent")));
}

static bool take_receipt(struct receipt_tally *tally, const char *text) {
    size_t size;
    g_autofree uint8_t *bytes = g_base64_decode(text, &size);
    g_autofree char *spelling = g_base64_encode(bytes, size);
    struct receipt receipt;
    if (strcmp(spelling, text) != 0 ||
        !receipt_verify(&identity_crypto, NULL, (struct bytes){bytes, size}, &receipt))
        return false;
    char job[ID_TEXT_SIZE], buyer[ID_TEXT_SIZE], seller[ID_TEXT_SIZE], issued[UNITS_TEXT_SIZE];
    struct id buyer_id = identity_id_of(&receipt.buyer),
              seller_id = identity_id_of(&receipt.seller);
    json_decref(tally->last);
    tally->last =
        json_pack("{ss sI ss ss sI ss}", "job", id_to_text(&receipt.job, job), "task_index",
                  (json_int_t)receipt.task, "buyer", id_to_text(&buyer_id, buyer), "seller",
                  id_to_text(&seller_id, seller), "credits", (json_int_t)receipt.credits, "issued",
                  units_format_date(receipt.issued_wall_us, issued));
    if (g_hash_table_add(tally->seen, g_strdup_printf("%s %s %u %u %u %" G_GINT64_FORMAT, buyer,
                                                      job, receipt.epoch, receipt.task, receipt.run,
                                                      receipt.issued_wall_us))) {
        credit_peer(tally, buyer, "spent", receipt.credits);
        credit_peer(tally, seller, "earned", receipt.credits);
        tally->credits += receipt.credits;
    }
    return true;
}

static const char *cell_at(const struct table *table, size_t row, const char *name) {
    int column = table_column(table, name);
    return column < 0 ? NULL : table_cell(table, row, column);
}

static void take_name(struct receipt_tally *tally, const char *side, const char *name) {
    if (name && *name)
        json_object_set_new(json_object_get(tally->peers, text_at(tally->last, side)), "name",
                            json_string(name));
}

static bool looks_like_receipt(const char *text) {
    return strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/") >= RECEIPT_TEXT_MIN;
}

/* People read the plain columns, so these must agree with the signed receipt. */
static bool take_row(struct receipt_tally *tally, const struct table *table, size_t row,
                     GError **error) {
    if (!looks_like_receipt(cell_at(table, row, "receipt")))
        return table_fail(table, row, error, "this row has no whole receipt; remove it");
    if (!take_receipt(tally, cell_at(table, row, "receipt")))
        return table_fail(table, row, error, "the receipt is forged or damaged");
    for (const char *const *name = (const char *[]){"job", "buyer", "seller", NULL}; *name;
         name++) {
        const char *cell = cell_at(table, row, *name);
        if (cell && g_ascii_strcasecmp(cell, text_at(tally->last, *name)) != 0)
            return table_fail(table, row, error, "the %s is not the one in the receipt", *name);
    }
    int column = table_column(table, "credits");
    double credits = (double)integer_at(tally->last, "credits"), stated = credits;
    if (column >= 0 && !table_number(table, row, column, &stated, error))
        return false;
    if (stated != credits)
        return table_fail(table, row, error, "the row says %g credits, but the receipt %g", stated,
                          credits);
    take_name(tally, "buyer", cell_at(table, row, "buyer_name"));
    take_name(tally, "seller", cell_at(table, row, "seller_name"));
    return true;
}

static bool take_export(struct receipt_tally *tally, const char *name, const char *text,
                        GError **error) {
    g_autoptr(Table) table = table_parse(name, text, strlen(text), error);
    if (table && table_column(table, "receipt") < 0)
        return input_fail(error, "%s has no column 'receipt'; `souk ledger --csv` exports one",
                          name);
    for (size_t row = 0; table && row < table->row_count; row++)
        if (!take_row(tally, table, row, error))
            return false;
    return table != NULL;
}

static bool take_operand(struct receipt_tally *tally, const char *operand, GError **error) {
    if (looks_like_receipt(operand) && !g_file_test(operand, G_FILE_TEST_EXISTS))
        return take_receipt(tally, operand) ||
               input_fail(error, "the receipt is forged or damaged");
    const char *path = strcmp(operand, "-") == 0 ? "/dev/stdin" : operand;
    g_autofree char *text = text_load(path, error);
    if (!text)
        return false;
    if (!looks_like_receipt(text + strspn(text, " \t\r\n")))
        return take_export(tally, path, text, error);
    char *rest = text, *line;
    for (unsigned number = 1; (line = text_take_line(&rest)); number++)
        if (*g_strstrip(line) && !take_receipt(tally, line))
            return input_fail(error, "%s:%u: the receipt is forged or damaged", path, number);
    return true;
}

static json_t *read_operands(struct invocation *invocation) {
    struct receipt_tally tally = {g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                                  json_object(), NULL, 0};
    for (char **operand = invocation->operands; *operand && !invocation->error; operand++)
        take_operand(&tally, *operand, &invocation->error);
    json_auto_t *peers = json_array();
    const char *id;
    json_t *peer, *totals = NULL;
    json_object_foreach(tally.peers, id, peer) json_array_append(peers, peer);
    unsigned count = g_hash_table_size(tally.seen);
    if (!invocation->error)
        totals =
            json_pack("{sb sI sI sI sI sO sO*}", "valid", true, "receipts", (json_int_t)count,
                      "credits", tally.credits, "earned", tally.credits, "spent", tally.credits,
                      "peers", peers, "receipt", count == 1 ? tally.last : NULL);
    g_hash_table_unref(tally.seen);
    json_decref(tally.peers);
    json_decref(tally.last);
    return totals;
}

static void print_verified(const json_t *totals) {
    const json_t *receipt = json_object_get(totals, "receipt");
    struct phrase credits = count_phrase(integer_at(totals, "credits"), "credit");
    if (receipt)
        print_line("The receipt is genuine: %s paid %s %s for job %s at %s.",
                   short_id(text_at(receipt, "buyer")).text,
                   short_id(text_at(receipt, "seller")).text, credits.text,
                   short_id(text_at(receipt, "job")).text,
                   time_phrase(text_at(receipt, "issued")).text);
    else
        print_line("All %lld receipts are genuine, for %s.", integer_at(totals, "receipts"),
                   credits.text);
}

int receipts_verify(struct invocation *invocation) {
    json_auto_t *totals = read_operands(invocation);
    if (totals && integer_at(totals, "receipts") == 0)
        return !input_fail(&invocation->error, "there is no receipt to verify");
    return report(invocation, json_incref(totals), print_verified);
}

static void print_merged(const json_t *totals) {
    struct grid *grid = grid_new("PEER|NAME|>EARNED|>SPENT|>BALANCE");
    size_t index;
    const json_t *peer;
    json_array_foreach(json_object_get(totals, "peers"), index, peer) {
        grid_cell(grid, "%s", short_id(text_at(peer, "id")).text);
        grid_cell(grid, "%s", text_at(peer, "name"));
        grid_cell(grid, "%lld", integer_at(peer, "earned"));
        grid_cell(grid, "%lld", integer_at(peer, "spent"));
        grid_cell(grid, "%lld", integer_at(peer, "balance"));
    }
    grid_print_and_free(grid);
    print_line("%s, for %s.", count_phrase(integer_at(totals, "receipts"), "receipt").text,
               count_phrase(integer_at(totals, "credits"), "credit").text);
}

int receipts_merge(struct invocation *invocation) {
    return report(invocation, read_operands(invocation), print_merged);
}
