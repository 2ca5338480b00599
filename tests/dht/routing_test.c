#include "dht/distance.h"
#include "dht/routing_table.h"
#include "tests/dht/harness.h"

/* Often shares a long prefix with `id`, to reach deep buckets and tie on a route's 32 bits. */
static struct id id_near(struct network *network, const struct id *id) {
    struct id near = network_random_id(network);
    memcpy(&near, id, g_rand_int_range(network->random, 0, 7));
    return near;
}

static size_t count_closer(const struct routing_table *table, const struct id *key,
                           const struct id *id) {
    size_t closer = 0;
    const struct routing_entry *entry = NULL;
    for (uint32_t i = 0; (entry = routing_at(table, i)); i++)
        closer +=
            !entry->failing && distance_order(key, &routing_contact(table, entry)->id, id) < 0;
    return closer;
}

static void change_at_random(struct network *network, struct routing_table *table,
                             struct id *last) {
    *last = id_near(network, g_rand_boolean(network->random) ? &table->env->id : last);
    struct contact contact = network_invent_contact(network, *last);
    routing_insert(table, &contact);
    struct routing_entry *entry = routing_at(table, g_rand_int_range(network->random, 0, 300));
    if (!entry)
        return;
    struct id id = routing_contact(table, entry)->id;
    int action = g_rand_int_range(network->random, 0, 3);
    if (action == 0)
        routing_mark_failing(table, entry);
    else if (action == 1)
        routing_mark_heard(table, entry);
    else
        routing_remove(table, &id);
}

static void test_the_closest_are_those_of_a_brute_force_search(void **state) {
    struct routing_table *table = &(struct routing_table){
        .env = network_add(*state, NULL)->env, .directory = contact_directory_new(), .k = K};
    struct id last = table->env->id;
    for (size_t step = 0; step < 3000; step++) {
        change_at_random(*state, table, &last);
        struct id key = id_near(*state, &last);
        const struct routing_entry *closest[K];
        size_t count = routing_closest(table, &key, closest, K);
        assert_int_equal(count, MIN(table->live, K));
        for (size_t i = 0; i < count; i++) {
            assert_false(closest[i]->failing);
            assert_int_equal(count_closer(table, &key, &routing_contact(table, closest[i])->id), i);
        }
        const struct routing_entry *others[K];
        count = routing_closest_unordered(table, &key, count > 0 ? closest[0] : NULL, others, K);
        assert_int_equal(count, MIN(MAX(table->live, 1) - 1, K));
        uint32_t places = 0;
        for (size_t i = 0; i < count; i++)
            places |= 1U << count_closer(table, &key, &routing_contact(table, others[i])->id);
        assert_int_equal(places, (2U << count) - 2);
        size_t place = count_closer(table, &key, &table->env->id);
        assert_int_equal(routing_count_closer_than_self(table, &key), MIN(place, K));
        assert_int_equal(contact_directory_count(table->directory), table->live + table->failing);
    }
    routing_clear(table);
    contact_directory_free(table->directory);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        network_test(test_the_closest_are_those_of_a_brute_force_search),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
