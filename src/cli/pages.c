#include "cli/pages.h"

#include "cli/grid.h"
#include "cli/phrase.h"
#include "cli/print.h"

enum { PAGE_ITEMS = 500 };

size_t pages_visit(struct invocation *invocation, const char *path, size_t limit,
                   item_visitor *visit, void *owner) {
    g_autofree char *pattern = g_strconcat(path, "before=%s&limit=%s", NULL);
    long long before = INT64_MAX;
    size_t count = 0, size = PAGE_ITEMS;
    while (size == PAGE_ITEMS && count < limit) {
        json_auto_t *page =
            client_call(&invocation->client, "GET", NULL, &invocation->error, pattern,
                        number_phrase(before).text,
                        number_phrase((long long)MIN(PAGE_ITEMS, limit - count)).text);
        size = json_array_size(page);
        for (size_t i = 0; i < size; i++)
            visit(owner, json_array_get(page, i), count++);
        before = integer_at(json_array_get(page, size - 1), "number");
    }
    return count;
}

static void print_item(void *owner, const json_t *item, size_t index) {
    (void)owner;
    print_json_item(item, index);
}

size_t pages_print(struct invocation *invocation, const char *path, size_t limit,
                   const char *headings, item_visitor *add_row) {
    struct grid *grid = grid_new(headings);
    size_t count =
        pages_visit(invocation, path, limit, invocation->json ? print_item : add_row, grid);
    grid_print(grid);
    if (invocation->json && !invocation->error)
        print_json_end(count);
    return count;
}
