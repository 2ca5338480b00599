#include "home/membership.h"

#include "home/identity.h"
#include "home/invitation.h"
#include "home/own_endpoints.h"

#include "tests/home/scratch.h"

#include <sys/stat.h>
#include <unistd.h>

static char *found_market(const char *folder, const char *name) {
    char *home = g_build_filename(folder, name, NULL);
    assert_int_equal(membership_found(home, NULL), MEMBERSHIP_NEW);
    assert_true(endpoint_remember(home, &(struct endpoint){"192.0.2.1", 7, true}, "", NULL));
    return home;
}

static char *invite(const char *home) {
    g_auto(GStrv) endpoints = NULL;
    return invitation_make(home, NULL, &endpoints, NULL);
}

static struct membership load(const char *home) {
    struct membership membership;
    assert_true(membership_load(home, &membership, NULL));
    return membership;
}

static void test_joining_gives_the_secret_and_the_way_in(void **state) {
    g_autofree char *founder = found_market(*state, "founder"), *invitation = invite(founder);
    struct identity inviter, first, second;
    assert_int_equal(invitation_accept(*state, invitation, false, NULL), MEMBERSHIP_NEW);
    assert_true(identity_load(*state, &first, NULL) && identity_load(founder, &inviter, NULL));
    assert_int_equal(invitation_accept(*state, invitation, false, NULL), MEMBERSHIP_SAME);
    assert_int_equal(membership_found(*state, NULL), MEMBERSHIP_SAME);
    assert_true(identity_load(*state, &second, NULL));
    assert_memory_equal(&first, &second, sizeof first);

    struct membership joined = load(*state), founded = load(founder);
    assert_memory_equal(joined.secret, founded.secret, MARKET_SECRET_BYTES);
    assert_true(founded.founder && !joined.founder);
    assert_int_equal(joined.seed_count, 1);
    assert_string_equal(joined.seeds[0].endpoint, "192.0.2.1:7");
    assert_true(public_key_equal(&joined.seeds[0].key, &inviter.key));
}

static void test_a_newer_secret_is_taken_but_no_other(void **state) {
    g_autofree char *founder = found_market(*state, "founder"), *old = invite(founder);
    g_autofree char *rival = found_market(*state, "rival"), *foreign = invite(rival);
    GError *error = NULL;
    invitation_accept(*state, old, false, NULL);
    assert_true(membership_rotate(founder, NULL));
    g_autofree char *fresh = invite(founder);
    assert_int_equal(invitation_accept(*state, fresh, false, NULL), MEMBERSHIP_ROTATED);
    assert_int_equal(invitation_accept(*state, old, false, &error), MEMBERSHIP_FAILED);
    assert_error_says(&error, "newer secret");
    assert_int_equal(invitation_accept(*state, foreign, false, &error), MEMBERSHIP_FAILED);
    assert_error_says(&error, "another market");
    assert_int_equal(load(*state).generation, 1);
    assert_int_equal(invitation_accept(*state, foreign, true, NULL), MEMBERSHIP_NEW);
}

static void test_an_invitation_survives_pasting_but_no_typo(void **state) {
    g_autofree char *founder = found_market(*state, "founder"), *word = invite(founder);
    g_autofree char *pasted =
        g_strdup_printf("\xef\xbb\xbfsouk join '%.40s\r\n  %s'\r\n", word, word + 40);
    struct membership membership;
    assert_true(invitation_decode(pasted, &membership, NULL));
    for (size_t i = 0; word[i]; i++) {
        g_autofree char *typo = g_strdup(word), *cut = g_strndup(word, i);
        typo[i] = typo[i] == 'A' ? 'B' : 'A';
        if (invitation_decode(typo, &membership, NULL) || invitation_decode(cut, &membership, NULL))
            fail_msg("a fault at %zu was accepted", i);
    }
}

static void test_an_invitation_from_before_roles_names_only_inviters(void **state) {
    (void)state;
    struct membership read;
    assert_true(
        invitation_decode("souk1-AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQECAgICAgICAgACAAMDAwMD"
                          "AwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDCzE5Mi4wLjIuMTo3AQVsYWI6N-EnHVY",
                          &read, NULL));
    assert_int_equal(read.seed_count, 2);
    assert_string_equal(read.seeds[1].endpoint, "lab:7");
    assert_true(read.seeds[0].role == SEED_INVITER && read.seeds[1].role == SEED_INVITER);
    assert_true(public_key_equal(&read.seeds[0].key, &read.seeds[1].key));
}

static void test_a_seed_keeps_its_role_when_it_is_passed_on(void **state) {
    g_autofree char *founder = found_market(*state, "founder");
    g_autofree char *member = g_build_filename(*state, "member", NULL);
    g_autoptr(json_t) others = membership_seeds_to_json(&(struct membership){
        .seed_count = 2,
        .seeds = {{{{1}}, "192.0.2.2:7", SEED_STANDBY}, {{{2}}, "192.0.2.3:7", SEED_MEMBER}}});
    g_auto(GStrv) endpoints = NULL;
    g_autofree char *first = invitation_make(founder, others, &endpoints, NULL);
    assert_int_equal(invitation_accept(member, first, false, NULL), MEMBERSHIP_NEW);
    assert_true(endpoint_remember(member, &(struct endpoint){"192.0.2.4", 7, true}, "", NULL));
    g_autofree char *second = invite(member);
    struct membership read;
    assert_true(invitation_decode(second, &read, NULL));
    static const enum seed_role roles[] = {SEED_INVITER, SEED_INVITER, SEED_STANDBY, SEED_MEMBER};
    assert_int_equal(read.seed_count, G_N_ELEMENTS(roles));
    for (size_t i = 0; i < G_N_ELEMENTS(roles); i++)
        assert_int_equal(read.seeds[i].role, roles[i]);
}

static void test_damaged_files_are_named_and_left_alone(void **state) {
    g_autofree char *home = found_market(*state, "home"), *invitation = invite(home);
    GError *error = NULL;
    assert_true(home_write(home, HOME_IDENTITY, "abcd", NULL));
    assert_false(identity_load(home, &(struct identity){0}, &error));
    assert_error_says(&error, "identity.key is damaged");
    assert_true(home_write(home, HOME_MARKET, "{\"secret\": ", NULL));
    assert_int_equal(membership_found(home, &error), MEMBERSHIP_FAILED);
    assert_error_says(&error, "join --force");
    assert_int_equal(invitation_accept(home, invitation, true, NULL), MEMBERSHIP_NEW);
}

static void test_a_long_home_has_a_private_socket(void **state) {
    g_autofree char *name = g_strnfill(200, 'x'), *home = found_market(*state, name);
    GError *error = NULL;
    assert_int_equal(home_connect(home, &error), -1);
    assert_error_says(&error, "souk up");
    int listener = home_listen(home, NULL), client = home_connect(home, NULL);
    assert_true(listener >= 0 && client >= 0);
    static const char *const files[] = {".", HOME_SOCKET, HOME_IDENTITY, HOME_MARKET};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *path = g_build_filename(home, files[i], NULL);
        struct stat status;
        assert_int_equal(stat(path, &status), 0);
        assert_int_equal(status.st_mode & 077, 0);
    }
    close(listener);
    close(client);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(test_joining_gives_the_secret_and_the_way_in),
        scratch_test(test_a_newer_secret_is_taken_but_no_other),
        scratch_test(test_an_invitation_survives_pasting_but_no_typo),
        scratch_test(test_an_invitation_from_before_roles_names_only_inviters),
        scratch_test(test_a_seed_keeps_its_role_when_it_is_passed_on),
        scratch_test(test_damaged_files_are_named_and_left_alone),
        scratch_test(test_a_long_home_has_a_private_socket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
