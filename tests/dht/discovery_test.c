/* Publishers and crawlers together. */
#include "dht/replica_set.h"
#include "keeper/publisher.h"
#include "market/label.h"
#include "market/survey.h"
#include "seller/crawler.h"
#include "tests/dht/harness.h"

#define COOLDOWN_US (120 * SECOND_US)

static const struct discovery_settings adaptive = {true, true}, classic = {false, false};

/* A listed job whose seats sellers take on sight. */
struct job {
    struct publisher *publisher;
    struct listing *listing;
    const struct call *call;
    struct advert advert;
    const struct events *events;
    int64_t listed_us;
    const struct test_node *only_for; /* The one seller that can run it, if not all can. */
    bool others_wait;                 /* The other sellers could run it too, but have no room. */
    uint32_t sightings;
    bool filled;
    struct test_node *taken_by;
};

struct keeper {
    struct publisher *publisher;
    GPtrArray *jobs;
};

struct seller {
    struct test_node *node;
    struct crawler *crawler;
    uint32_t crawls;
};

static void describe(void *owner, struct offer *offer) {
    const struct job *job = owner;
    *offer = (struct offer){.call = job->call->encoded, .advert = job->advert};
    offer->advert.age_us = job->events->now_us - job->listed_us;
}

static void job_free(void *pointer) {
    struct job *job = pointer;
    call_unref(job->call);
    g_free(job);
}

static void keeper_free(void *pointer) {
    struct keeper *keeper = pointer;
    publisher_free(keeper->publisher);
    g_ptr_array_unref(keeper->jobs);
    g_free(keeper);
}

/* The advert's epoch carries the job's place: keeper in the high half, job in the low. */
static struct job *list(struct test_node *node, const struct discovery_settings *settings,
                        uint32_t seats, uint32_t runners) {
    if (!node->free_data) {
        struct keeper keeper = {publisher_new(node->env, node->dht, settings),
                                g_ptr_array_new_with_free_func(job_free)};
        node->data = g_memdup2(&keeper, sizeof keeper);
        node->free_data = keeper_free;
    }
    struct keeper *keeper = node->data;
    struct job *job = g_new(struct job, 1);
    *job = (struct job){
        .publisher = keeper->publisher,
        .events = &node->network->events,
        .listed_us = node->network->events.now_us,
        .call = call_sign(node->env, &(struct terms){.task_count = 1, .mac = 1, .award_count = 1}),
        .advert = {.epoch = node->index << 16 | keeper->jobs->len,
                   .free_seats = seats,
                   .fewest_runners = runners}};
    assert_non_null(job->call);
    g_ptr_array_add(keeper->jobs, job);
    job->listing = publisher_list(keeper->publisher, &job->call->id, describe, job);
    return job;
}

static bool on_offer(void *owner, const struct public_key *key, const struct offer *offer) {
    struct seller *seller = owner;
    struct test_node *node = node_at(seller->node->network, offer->advert.epoch >> 16);
    assert_true(public_key_equal(key, &node->contact.key));
    struct job *job = ((struct keeper *)node->data)->jobs->pdata[offer->advert.epoch & 0xffff];
    job->sightings++;
    if (job->others_wait && !job->filled)
        publisher_note_willing(job->listing, &seller->node->contact.key);
    if (job->filled || (job->only_for && job->only_for != seller->node))
        return false;
    crawler_set_interest(seller->crawler, INTEREST_NONE);
    job->taken_by = seller->node;
    job->filled = --job->advert.free_seats == 0;
    if (job->filled) {
        node_enter(node->machine);
        publisher_withdraw(job->publisher, job->listing);
        node_leave(node->machine);
    }
    return true;
}

static void on_done(void *owner) {
    struct seller *seller = owner;
    seller->crawls++;
}

static int64_t cooldown_us(void *owner) {
    (void)owner;
    return COOLDOWN_US;
}

static void seller_free(void *pointer) {
    struct seller *seller = pointer;
    crawler_free(seller->crawler);
    g_free(seller);
}

static struct test_node *sell(struct test_node *node, const struct discovery_settings *settings) {
    static const struct crawler_listener listener = {
        .on_offer = on_offer, .on_done = on_done, .cooldown_us = cooldown_us};
    struct seller *seller = g_new0(struct seller, 1);
    seller->node = node;
    seller->crawler = crawler_new(node->env, node->dht, settings, &listener, seller);
    crawler_set_interest(seller->crawler, INTEREST_ANY);
    node->data = seller;
    node->free_data = seller_free;
    return node;
}

static void set_interest(struct test_node *node, uint32_t interest) {
    crawler_set_interest(((struct seller *)node->data)->crawler, interest);
}

/* Returns the keeper, node 0. Every other node sells. */
static struct test_node *open_market(struct network *network, size_t sellers,
                                     const struct discovery_settings *settings) {
    network_build(network, sellers + 1);
    for (size_t i = 1; i <= sellers; i++)
        sell(node_at(network, i), settings);
    network_run(network, 10 * SECOND_US);
    return node_at(network, 0);
}

/* Lists a job of one seat, and frees the seller that takes it. Returns the wait. */
static int64_t fill_one(struct test_node *keeper, int64_t limit_us) {
    struct job *job = list(keeper, &adaptive, 1, 0);
    int64_t wait_us = network_await(keeper->network, &job->filled, limit_us);
    network_run(keeper->network, SECOND_US);
    set_interest(job->taken_by, INTEREST_ANY);
    network_run(keeper->network, SECOND_US);
    return wait_us;
}

static void test_a_job_wakes_as_many_as_it_has_seats(void **state) {
    struct test_node *keeper = open_market(*state, 2000, &adaptive);
    int64_t total_us = 0;
    uint32_t sightings = 0;
    for (size_t i = 0; i < 50; i++) {
        struct job *job = list(keeper, &adaptive, 3, 0);
        total_us += network_await(*state, &job->filled, SECOND_US);
        network_run(*state, SECOND_US);
        sightings += job->sightings;
    }
    assert_in_range(total_us / 50, 0, 150 * MILLISECOND_US);
    assert_in_range(sightings, 150, 200);
}

static void test_an_array_fills_every_shard(void **state) {
    struct job *job = list(open_market(*state, 1000, &adaptive), &adaptive, 1000, 0);
    network_await(*state, &job->filled, 3 * SECOND_US);
}

static void test_a_call_finds_the_one_seller_in_thousands_that_can_run_it(void **state) {
    struct network *network = *state;
    struct test_node *keeper = open_market(network, 10000, &adaptive);
    struct job *job = list(keeper, &adaptive, 1, 0);
    job->only_for = node_at(network, 7777);
    int64_t wait_us = network_await(network, &job->filled, 2 * MINUTE_US);
    print_message("found after %.1f s\n", (double)wait_us / SECOND_US);
}

static void test_a_call_that_nobody_wants_goes_quiet_and_stays_visible(void **state) {
    struct network *network = *state;
    struct test_node *keeper = open_market(network, 20, &adaptive);
    struct job *job = list(keeper, &adaptive, 1, 0);
    job->only_for = network_add(network, keeper);
    network_run(network, 10 * MINUTE_US);
    uint64_t wakes = dht_counters(node_at(network, 1)->dht)->wakes_received;
    network_run(network, HOUR_US);
    assert_int_equal(dht_counters(node_at(network, 1)->dht)->wakes_received, wakes);
    sell(node_at(network, 21), &adaptive);
    network_await(network, &job->filled, SECOND_US);
}

static const struct resources narrow = {.cpus = 1, .ram_bytes = 1 << 30},
                              wide = {.cpus = 1, .ram_bytes = (1 << 30) + (1 << 20)};

static void set_room(struct test_node *node, const struct resources *ever,
                     const struct resources *now) {
    crawler_set_room(((struct seller *)node->data)->crawler, ever, now);
}

static void test_sellers_that_are_too_small_hear_of_a_call_only_to_decline_it(void **state) {
    struct network *network = *state;
    struct test_node *keeper = open_market(network, 20, &adaptive);
    for (size_t i = 1; i <= 20; i++)
        set_room(node_at(network, i), &narrow, &narrow);
    network_run(network, 2 * COOLDOWN_US);
    struct job *job = list(keeper, &adaptive, 1, 0);
    job->only_for = keeper;
    publisher_set_needs(job->listing, &wide);
    network_run(network, 2 * COOLDOWN_US);
    assert_int_equal(job->sightings, 0);
    job->advert.unanswered = true;
    publisher_update(job->publisher, job->listing);
    network_run(network, MINUTE_US);
    assert_true(job->sightings >= 20);
}

static void test_a_backlog_is_read_only_once_there_is_room_for_it(void **state) {
    struct network *network = *state;
    struct test_node *keeper = open_market(network, 0, &adaptive);
    struct job *last = NULL;
    for (size_t i = 0; i < 50; i++) {
        last = list(keeper, &adaptive, 1, 0);
        last->only_for = keeper;
        publisher_set_needs(last->listing, &wide);
        network_run(network, SECOND_US);
    }
    struct test_node *node = network_add(network, keeper);
    network_run(network, 10 * MINUTE_US);
    set_room(sell(node, &adaptive), &wide, &narrow);
    network_run(network, 3 * COOLDOWN_US);
    const struct job *first = ((struct keeper *)keeper->data)->jobs->pdata[0];
    assert_true(first->sightings > 0);
    assert_int_equal(last->sightings, 0);
    last->only_for = node;
    set_room(node, &wide, &wide);
    network_await(network, &last->filled, SECOND_US);
}

static uint64_t count_wakes(struct network *network, size_t sellers) {
    uint64_t wakes = 0;
    for (size_t i = 1; i <= sellers; i++)
        wakes += dht_counters(node_at(network, i)->dht)->wakes_received;
    return wakes;
}

static void test_the_search_pauses_while_sellers_only_lack_room(void **state) {
    struct network *network = *state;
    struct test_node *keeper = open_market(network, 2000, &adaptive);
    struct job *job = list(keeper, &adaptive, 1, 0);
    job->only_for = keeper;
    job->others_wait = true;
    network_run(network, 5 * MINUTE_US);
    assert_in_range(count_wakes(network, 2000), 4, 1000);
    job->others_wait = false;
    job->only_for = node_at(network, 777);
    network_await(network, &job->filled, 10 * MINUTE_US);
}

static void test_an_extra_seat_that_stays_open_costs_little_and_stays_visible(void **state) {
    struct network *network = *state;
    struct test_node *keeper = open_market(network, 100, &adaptive);
    struct job *job = list(keeper, &adaptive, 1, 1);
    job->only_for = network_add(network, keeper);
    network_run(network, HOUR_US);
    assert_in_range(count_wakes(network, 100), 1, 1 + 4 + 16 + 4); /* The newcomer may move it. */
    for (int minutes = 0; minutes < 20; minutes++) {
        uint32_t sightings = job->sightings;
        network_run(network, MINUTE_US);
        assert_true(job->sightings > sightings);
    }
}

static uint64_t count_records(struct network *network, size_t nodes) {
    uint64_t records = 0;
    for (size_t i = 0; i < nodes; i++)
        records += dht_counters(node_at(network, i)->dht)->records_held;
    return records;
}

static void test_a_hedge_is_stored_only_where_sellers_read(void **state) {
    struct network *network = *state;
    struct job *job = list(open_market(network, 30, &adaptive), &adaptive, 1, 1);
    job->only_for = node_at(network, 7);
    job->advert.least_grade = GRADE_MAX;
    network_run(network, HOUR_US);
    assert_int_equal(job->sightings, 0);
    assert_int_equal(count_records(network, 31), WATCHED_HOLDERS);
    crawler_set_grade(((struct seller *)job->only_for->data)->crawler, GRADE_MAX);
    set_interest(node_at(network, 7), INTEREST_ANY);
    network_await(network, &job->filled, SECOND_US);
}

static uint64_t stores_seen;

static bool count_store(struct test_node *node, struct test_node *from,
                        const struct datagram *datagram) {
    (void)node, (void)from;
    stores_seen += datagram->type == DATAGRAM_STORE;
    return true;
}

static void test_a_long_wait_costs_two_refreshes_an_hour(void **state) {
    struct network *network = *state;
    struct test_node *keeper = open_market(network, 30, &adaptive);
    struct job *job = list(keeper, &adaptive, 1, 0);
    job->only_for = keeper;
    job->others_wait = true;
    network_run(network, HOUR_US);
    for (size_t i = 0; i <= 30; i++)
        node_at(network, i)->intercept = count_store;
    for (int minutes = 0; minutes < 60; minutes += 2) {
        uint32_t sightings = job->sightings;
        network_run(network, 2 * MINUTE_US);
        assert_true(job->sightings >= sightings + 30);
    }
    /* Under a label and under its id. The keeper may be one of the holders. */
    assert_in_range(stores_seen, 2 * 2 * (K - 1), 2 * 2 * K);
}

static void test_idle_sellers_are_woken_first_and_then_the_most_crowded(void **state) {
    struct network *network = *state;
    struct test_node *keeper = open_market(network, 5, &adaptive);
    static const uint32_t interests[] = {3, INTEREST_ANY, 2, 5, INTEREST_NONE};
    for (size_t i = 0; i < 5; i++)
        set_interest(node_at(network, i + 1), interests[i]);
    network_run(network, SECOND_US);
    static const size_t order[] = {2, 4, 1};
    for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
        struct job *job = list(keeper, &adaptive, 1, 1);
        network_run(network, SECOND_US);
        assert_ptr_equal(job->taken_by, node_at(network, order[i]));
    }
    struct job *job = list(keeper, &adaptive, 1, 1);
    network_run(network, 5 * MINUTE_US);
    assert_int_equal(job->sightings, 0);
    job->advert.fewest_runners = 0;
    publisher_update(job->publisher, job->listing);
    network_await(network, &job->filled, 100 * MILLISECOND_US);
    assert_ptr_equal(job->taken_by, node_at(network, 3));
}

static void test_a_small_market_starts_in_any_order(void **state) {
    struct network *network = *state;
    network->loopback = true;
    network->latency_us = 100;
    struct test_node *founder = network_add(network, NULL), *keeper = network_add(network, founder);
    for (size_t sellers = 1; sellers <= 30; sellers++) {
        struct job *job = list(keeper, &adaptive, 1, 0);
        network_run(network, (int64_t)(sellers % 3) * 10 * SECOND_US);
        struct test_node *seller = sell(network_add(network, founder), &adaptive);
        network_await(network, &job->filled, 50 * MILLISECOND_US);
        network_run(network, (int64_t)(sellers % 2) * SECOND_US);
        set_interest(seller, INTEREST_ANY);
        network_run(network, 200 * MILLISECOND_US);
        job = list(keeper, &adaptive, 1, 0);
        network_await(network, &job->filled, MILLISECOND_US);
    }
}

static void test_a_seller_that_starts_before_its_inviter(void **state) {
    struct network *network = *state;
    struct test_node *keeper = network_add(network, NULL);
    test_node_stop(keeper);
    sell(network_add(network, keeper), &adaptive);
    network_run(network, 5 * SECOND_US);
    test_node_start(keeper, NULL);
    fill_one(keeper, SECOND_US);
}

static void test_watches_follow_a_market_that_grows_at_once(void **state) {
    struct network *network = *state;
    network->loopback = true;
    network->latency_us = 100;
    struct test_node *keeper = network_add(network, NULL);
    for (size_t i = 0; i < 200; i++)
        sell(network_add(network, keeper), &adaptive);
    network_run(network, 2 * SECOND_US);
    struct job *job = list(keeper, &adaptive, 200, 0);
    network_await(network, &job->filled, SECOND_US);
}

static void test_dead_holders_cost_a_round(void **state) {
    struct network *network = *state;
    network_grow(network, 5, 0);
    struct id label = shard_label(0);
    struct test_node *keeper = network_nth_closest(network, &label, 3);
    sell(network_nth_closest(network, &label, 4), &adaptive);
    fill_one(keeper, SECOND_US);
    for (size_t i = 0; i < 3; i++) {
        fill_one(keeper, 50 * MILLISECOND_US);
        test_node_stop(network_nth_closest(network, &label, 0));
        fill_one(keeper, 2 * SECOND_US);
        network_run(network, 5 * SECOND_US);
    }
}

static void test_watches_return_to_holders_that_restart(void **state) {
    struct network *network = *state;
    network_grow(network, 12, 0);
    struct id label = shard_label(0);
    struct test_node *keeper = network_nth_closest(network, &label, 10);
    struct test_node *seller = sell(network_nth_closest(network, &label, 11), &adaptive);
    network_run(network, SECOND_US);
    for (size_t i = 0; i < 2; i++) {
        struct test_node *holder = network_nth_closest(network, &label, i);
        test_node_stop(holder);
        test_node_start(holder, seller);
        network_run(network, SECOND_US);
        assert_int_equal(dht_counters(holder->dht)->watches_held, 1);
    }
    fill_one(keeper, 200 * MILLISECOND_US);
}

/* A holder that comes back talks to its neighbours, and never to a seller behind NAT. */
static void test_a_fellow_holder_tells_watchers_of_a_restart(void **state) {
    struct network *network = *state;
    network_grow(network, 40, 0);
    network_run(network, MINUTE_US);
    struct id label = shard_label(0);
    struct test_node *holders[] = {network_nth_closest(network, &label, 0),
                                   network_nth_closest(network, &label, 1)};
    struct test_node *keeper = network_nth_closest(network, &label, 38);
    sell(network_nth_closest(network, &label, 39), &adaptive);
    sell(network_add_behind_nat(network, keeper), &adaptive);
    network_run(network, MINUTE_US);
    for (size_t i = 0; i < 4; i++) {
        test_node_stop(holders[i % 2]);
        test_node_start(holders[i % 2], keeper);
        network_run(network, 2 * SECOND_US);
        assert_int_equal(dht_counters(holders[i % 2]->dht)->watches_held, 2);
    }
    fill_one(keeper, 200 * MILLISECOND_US);
}

static bool claim_to_wake(struct test_node *liar, struct test_node *from,
                          const struct datagram *request) {
    if (request->type == DATAGRAM_STORE)
        test_node_inject(liar, from,
                         (struct datagram){.type = DATAGRAM_STORED,
                                           .id = request->id,
                                           .stored = {true, request->store.wake, 0}});
    return request->type != DATAGRAM_STORE;
}

static void test_a_holder_that_only_claims_to_wake_costs_a_round(void **state) {
    struct network *network = *state;
    network_build(network, 30);
    struct id label = shard_label(0);
    network_nth_closest(network, &label, 0)->intercept = claim_to_wake;
    sell(network_nth_closest(network, &label, 20), &adaptive);
    network_run(network, SECOND_US);
    fill_one(network_nth_closest(network, &label, 21), 2 * SECOND_US);
}

static void test_sellers_behind_nat_are_woken_and_survive_a_new_address(void **state) {
    struct network *network = *state;
    struct test_node *founder = network_add(network, NULL);
    struct test_node *keeper = network_add_behind_nat(network, founder);
    struct test_node *seller = sell(network_add_behind_nat(network, founder), &adaptive);
    for (size_t i = 0; i < 5; i++) {
        network_run(network, 47 * SECOND_US);
        fill_one(keeper, 100 * MILLISECOND_US);
    }
    test_node_move(seller);
    network_run(network, 26 * SECOND_US);
    fill_one(keeper, 100 * MILLISECOND_US);
    assert_int_equal(dht_contact_count(founder->dht), 0);
}

static void test_watches_recover_after_a_disconnect(void **state) {
    struct network *network = *state;
    network_build(network, 30);
    struct test_node *seller = sell(node_at(network, 1), &adaptive);
    static const int64_t outages_us[] = {5 * SECOND_US, 3 * MINUTE_US, 3 * HOUR_US};
    for (size_t i = 0; i < G_N_ELEMENTS(outages_us); i++) {
        seller->machine->island = 1;
        network_run(network, outages_us[i]);
        seller->machine->island = 0;
        network_run(network, MIN(outages_us[i], 75 * SECOND_US));
        fill_one(node_at(network, 0), SECOND_US);
    }
}

static void test_an_idle_seller_is_quiet(void **state) {
    struct network *network = *state;
    open_market(network, 1000, &adaptive);
    network_run(network, 30 * MINUTE_US);
    for (size_t i = 0; i <= 1000; i++)
        node_at(network, i)->messages = 0;
    network_run(network, HOUR_US);
    uint64_t total = 0;
    for (size_t i = 1; i <= 1000; i++)
        total += node_at(network, i)->messages;
    print_message("%.0f messages an hour\n", (double)total / 1000);
    assert_in_range(total / 1000, 100, 1000);
}

static void test_heavy_loss_causes_no_storm(void **state) {
    struct network *network = *state;
    struct test_node *keeper = open_market(network, 12, &adaptive);
    list(keeper, &adaptive, 1, 0)->only_for = keeper;
    network->testnet->faults.loss = 0.4;
    network->testnet->faults.jitter_us = 300 * MILLISECOND_US;
    network_run(network, HOUR_US);
    uint64_t total = 0;
    for (size_t i = 0; i <= 12; i++)
        total += node_at(network, i)->messages;
    print_message("%.1f messages a second\n", (double)total / 13 / 3600);
    assert_in_range(total / 13 / 3600, 0, 5);
}

static void test_classic_sellers_poll_out_of_step_and_are_never_woken(void **state) {
    struct network *network = *state;
    struct test_node *keeper = open_market(network, 300, &classic);
    struct job *job = list(keeper, &classic, 1, 0);
    job->only_for = keeper;
    network_run(network, 10 * COOLDOWN_US);
    for (size_t quarter = 0; quarter < 4; quarter++) {
        job->sightings = 0;
        network_run(network, COOLDOWN_US / 4);
        assert_in_range(job->sightings, 45, 105);
    }
    publisher_withdraw(job->publisher, job->listing);
    network_run(network, SECOND_US);
    job->sightings = 0;
    network_run(network, 3 * COOLDOWN_US);
    assert_int_equal(job->sightings, 0);
    for (size_t i = 0; i <= 300; i++)
        assert_int_equal(dht_counters(node_at(network, i)->dht)->wakes_received, 0);
}

static void test_a_flapping_interest_costs_few_crawls(void **state) {
    struct network *network = *state;
    open_market(network, 20, &adaptive);
    struct test_node *node = node_at(network, 1);
    struct seller *seller = node->data;
    seller->crawls = 0;
    for (size_t i = 0; i < 2000; i++) {
        set_interest(node, i % 2 == 0 ? INTEREST_NONE : INTEREST_ANY);
        network_run(network, MILLISECOND_US / 2);
    }
    assert_in_range(seller->crawls, 1, 30);
}

struct tally {
    uint32_t offers;
    bool done;
};

static void count_offer(void *owner, const struct public_key *keeper, const struct call *call,
                        const struct advert *advert) {
    assert_true(public_key_equal(keeper, &call->buyer));
    assert_in_range(advert->age_us, 2900 * MILLISECOND_US, 10 * SECOND_US);
    ((struct tally *)owner)->offers++;
}

static void end_tally(void *owner) {
    ((struct tally *)owner)->done = true;
}

static uint32_t survey(struct test_node *node, const struct id *job) {
    static const struct survey_listener listener = {count_offer, end_tally};
    struct tally tally = {0};
    survey_cancel(survey_start(node->env, node->dht, &adaptive, job, &listener, &tally));
    survey_start(node->env, node->dht, &adaptive, job, &listener, &tally);
    network_await(node->network, &tally.done, 5 * SECOND_US);
    return tally.offers;
}

static void test_a_survey_lists_each_open_job_once(void **state) {
    struct network *network = *state;
    network_build(network, 1000);
    struct job *job = NULL;
    for (size_t i = 0; i < 12; i++)
        job = list(node_at(network, i % 3), &adaptive, 1, 0);
    network_run(network, 3 * SECOND_US);
    assert_int_equal(survey(node_at(network, 9), NULL), 12);
    assert_int_equal(survey(node_at(network, 9), &job->call->id), 1);
    publisher_withdraw(job->publisher, job->listing);
    network_run(network, SECOND_US);
    assert_int_equal(survey(node_at(network, 9), NULL), 11);
    assert_int_equal(survey(node_at(network, 9), &job->call->id), 0);
}

static void test_a_shard_is_within_the_widest_level_of_a_fourfold_smaller_estimate(void **state) {
    for (uint64_t peers = 1; peers < 2000000; peers += 1 + peers / 7) {
        struct id peer = network_random_id(*state);
        uint32_t level = shard_level(&adaptive, 4 * peers), shard = shard_of(&peer, level);
        struct id label = shard_label(shard);
        assert_true(shard < 1U << shard_level_widest(&adaptive, peers));
        assert_int_equal(shard_of(&label, SHARD_LEVEL_MAX), shard);
        assert_int_equal(shard_level(&classic, peers), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        network_test(test_a_job_wakes_as_many_as_it_has_seats),
        network_test(test_an_array_fills_every_shard),
        network_test(test_a_call_finds_the_one_seller_in_thousands_that_can_run_it),
        network_test(test_a_call_that_nobody_wants_goes_quiet_and_stays_visible),
        network_test(test_sellers_that_are_too_small_hear_of_a_call_only_to_decline_it),
        network_test(test_a_backlog_is_read_only_once_there_is_room_for_it),
        network_test(test_the_search_pauses_while_sellers_only_lack_room),
        network_test(test_an_extra_seat_that_stays_open_costs_little_and_stays_visible),
        network_test(test_a_hedge_is_stored_only_where_sellers_read),
        network_test(test_a_long_wait_costs_two_refreshes_an_hour),
        network_test(test_idle_sellers_are_woken_first_and_then_the_most_crowded),
        network_test(test_a_small_market_starts_in_any_order),
        network_test(test_a_seller_that_starts_before_its_inviter),
        network_test(test_watches_follow_a_market_that_grows_at_once),
        network_test(test_dead_holders_cost_a_round),
        network_test(test_watches_return_to_holders_that_restart),
        network_test(test_a_fellow_holder_tells_watchers_of_a_restart),
        network_test(test_a_holder_that_only_claims_to_wake_costs_a_round),
        network_test(test_sellers_behind_nat_are_woken_and_survive_a_new_address),
        network_test(test_watches_recover_after_a_disconnect),
        network_test(test_an_idle_seller_is_quiet),
        network_test(test_heavy_loss_causes_no_storm),
        network_test(test_classic_sellers_poll_out_of_step_and_are_never_woken),
        network_test(test_a_flapping_interest_costs_few_crawls),
        network_test(test_a_survey_lists_each_open_job_once),
        network_test(test_a_shard_is_within_the_widest_level_of_a_fourfold_smaller_estimate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
