#include "buyer/keeper_choice.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void test_only_a_peer_that_the_buyer_has_reason_to_trust_is_chosen(void **state) {
    (void)state;
    enum { STRANGER, BANNED, INVITER, LISTED, NOBODY = -1 };
    static const struct keeper_candidate candidates[] = {
        [STRANGER] = {.willing = true, .room_bytes = UINT64_MAX},
        [BANNED] = {.willing = true, .room_bytes = 100, .in_invitation = true, .banned = true},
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_a_peer_that_the_buyer_has_reason_to_trust_is_chosen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
