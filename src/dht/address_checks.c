#include "dht/address_checks.h"

#include <glib.h>

enum { IPV4_AT = 12 };

static bool is_ipv4(const struct address *address) {
    static const uint8_t mapped[IPV4_AT] = {[10] = 0xff, [11] = 0xff};
    return memcmp(address->ip, mapped, sizeof mapped) == 0;
}

static bool is_ipv6_number(const struct address *address, uint8_t number) {
    const uint8_t ip[sizeof address->ip] = {[15] = number};
    return memcmp(address->ip, ip, sizeof ip) == 0;
}

bool address_is_loopback(const struct address *address) {
    return is_ipv4(address) ? address->ip[IPV4_AT] == 127 : is_ipv6_number(address, 1);
}

static bool is_unicast(const struct address *address) {
    if (is_ipv4(address))
        return address->ip[IPV4_AT] != 0 && address->ip[IPV4_AT] < 224;
    return address->ip[0] != 0xff && !is_ipv6_number(address, 0);
}

bool address_is_credible(const struct address *address, const struct address *source) {
    return address->port != 0 && is_unicast(address) &&
           (!address_is_loopback(address) || address_is_loopback(source));
}

uint16_t address_range(const struct address *address) {
    uint64_t range = 0;
    if (is_ipv4(address))
        memcpy(&range, address->ip + IPV4_AT, 3);
    else
        memcpy(&range, address->ip, 6);
    return (uint16_t)(GUINT64_FROM_LE(range) * UINT64_C(0x9e3779b97f4a7c15) >> 48);
}
