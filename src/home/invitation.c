#include "home/invitation.h"

#include "base/wire.h"
#include "home/identity.h"

#include <sodium.h>

#define PREFIX "souk1-"
#define ALPHABET G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_"
#define BLANKS " \t\r\n"

enum {
    CHECKSUM_BYTES = 4,
    INVITATION_BYTES_MAX = sizeof(struct membership) + 64,
    BASE64 = sodium_base64_VARIANT_URLSAFE_NO_PADDING,
};

static void seed_wire(struct wire *wire, struct seed *seed, const struct seed *previous) {
    bool same_key = previous && public_key_equal(&seed->key, &previous->key);
    wire_bool(wire, &same_key);
    wire_require(wire, previous || !same_key);
    if (same_key && previous)
        seed->key = previous->key;
    else
        wire_key(wire, &seed->key);
    wire_text(wire, seed->endpoint, sizeof seed->endpoint);
    wire_require(wire, endpoint_parse(seed->endpoint, &(struct endpoint){0}, NULL));
}

static void invitation_wire(struct wire *wire, struct membership *membership) {
    wire_raw(wire, membership->secret, sizeof membership->secret);
    wire_raw(wire, membership->tag, sizeof membership->tag);
    wire_u32(wire, &membership->generation);
    membership->seed_count = wire_choice(wire, membership->seed_count, SEEDS_MAX + 1);
    for (uint32_t i = 0; i < membership->seed_count && !wire->failed; i++)
        seed_wire(wire, &membership->seeds[i], i > 0 ? &membership->seeds[i - 1] : NULL);

    struct id digest;
    identity_crypto.hash(NULL, wire_so_far(wire), &digest);
    struct id checksum = digest;
    wire_raw(wire, checksum.bytes, CHECKSUM_BYTES);
    wire_require(wire, id_equal(&checksum, &digest));
}

char *invitation_encode(const struct membership *membership) {
    uint8_t bytes[INVITATION_BYTES_MAX];
    char text[sodium_base64_ENCODED_LEN(INVITATION_BYTES_MAX, BASE64)];
    struct membership copy = *membership;
    struct wire wire = wire_writer(bytes, sizeof bytes);
    invitation_wire(&wire, &copy);
    return g_strconcat(PREFIX, sodium_bin2base64(text, sizeof text, bytes, wire.used, BASE64),
                       NULL);
}

bool invitation_decode(const char *text, struct membership *membership, GError **error) {
    const char *start = strstr(text, PREFIX);
    if (!start)
        return fail_with(error, SOUK_ERROR_INVALID,
                         "that is not an invitation, which starts with " PREFIX
                         "; get one by running `souk invite` on a member of the market");
    start += strlen(PREFIX);
    uint8_t bytes[INVITATION_BYTES_MAX];
    size_t size = 0;
    *membership = (struct membership){0};
    if (sodium_base642bin(bytes, sizeof bytes, start, strspn(start, ALPHABET BLANKS), BLANKS, &size,
                          NULL, BASE64) == 0) {
        struct wire wire = wire_reader((struct bytes){bytes, size});
        invitation_wire(&wire, membership);
        if (wire_complete(&wire))
            return true;
    }
    return fail_with(error, SOUK_ERROR_INVALID,
                     "the invitation is cut short or mistyped; copy the whole line that "
                     "`souk invite` prints, and nothing else");
}
