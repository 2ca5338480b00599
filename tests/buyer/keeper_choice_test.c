#include "buyer/keeper_choice.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void test_only_a_peer_that_the_buyer_has_reason_to_trust_is_chosen(void **state) {
    (void)state;
    enum { STRANGER, BANNED, STANDBY, INVITER, LISTED, NOBODY = -1 };
    static const struct keeper_candidate candidates[] = {
        [STRANGER] = {.willing = true, .room_bytes = UINT64_MAX},
        [BANNED] = {.willing = true, .room_bytes = 100, .in_invitation = true, .banned = true},
        [STANDBY] = {.willing = true, .room_bytes = 200, .stands_by = true},
        [INVITER] = {.willing = true, .room_bytes = 100, .in_invitation = true},
        [LISTED] = {.willing = true, .room_bytes = 10, .listed = true},
    };
    static const struct {
        const char *name;
        struct keeper_needs needs;
        int keeper;
    } cases[] = {
        {"a listed seller comes first", {.only_listed = true}, LISTED},
        {"then the inviter", {.package_bytes = 50}, INVITER},
        {"then its standby", {.package_bytes = 150}, STANDBY},
        {"never the one with most room", {.package_bytes = 500}, NOBODY},
        {"a validator stays here", {.validated = true}, NOBODY},
        {"a reachable buyer keeps a listed job",
         {.buyer_reachable = true, .only_listed = true},
         NOBODY},
        {"and one that it waits for", {.buyer_reachable = true, .attended = true}, NOBODY},
        {"but hands over the rest", {.buyer_reachable = true, .package_bytes = 50}, INVITER},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const struct keeper_candidate *chosen =
            keeper_choose(&cases[i].needs, candidates, LISTED + 1);
        if ((chosen ? chosen - candidates : NOBODY) != cases[i].keeper)
            fail_msg("%s", cases[i].name);
    }
}

static void test_a_buyer_stands_in_only_for_a_keeper_that_it_chose(void **state) {
    (void)state;
    static const struct {
        struct hand_over_attempt attempt;
        enum hand_over_step step;
    } cases[] = {
        {{.buyer_reachable = true, .unlinked_us = 2000000}, HAND_OVER_WAIT},
        {{.buyer_reachable = true, .unlinked_us = 4000000}, HAND_OVER_KEEP_HERE},
        {{.buyer_reachable = true, .link_broke = true}, HAND_OVER_KEEP_HERE},
        {{.buyer_reachable = true, .named = true, .link_broke = true}, HAND_OVER_WAIT},
        {{.buyer_reachable = true, .named = true, .refused = true}, HAND_OVER_WITHDRAW},
        {{.unlinked_us = 4000000}, HAND_OVER_WAIT},
        {{.unlinked_us = 21000000}, HAND_OVER_WITHDRAW},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        if (keeper_review_hand_over(&cases[i].attempt) != cases[i].step)
            fail_msg("case %zu", i);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_buyer_stands_in_only_for_a_keeper_that_it_chose),
        cmocka_unit_test(test_only_a_peer_that_the_buyer_has_reason_to_trust_is_chosen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
