#include "net/address.h"

#include <arpa/inet.h>
#include <netdb.h>

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, [11] = 0xff};

int address_family(const struct address *address) {
    return memcmp(address->ip, ipv4_prefix, sizeof ipv4_prefix) == 0 ? AF_INET : AF_INET6;
}

struct address address_from_socket(const struct sockaddr *socket) {
    struct address address = {0};
    if (socket->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const void *)socket;
        memcpy(address.ip, ipv4_prefix, sizeof ipv4_prefix);
        memcpy(address.ip + sizeof ipv4_prefix, &v4->sin_addr, sizeof v4->sin_addr);
        address.port = ntohs(v4->sin_port);
    } else {
        const struct sockaddr_in6 *v6 = (const void *)socket;
        memcpy(address.ip, &v6->sin6_addr, sizeof address.ip);
        address.port = ntohs(v6->sin6_port);
    }
    return address;
}

socklen_t address_to_socket(const struct address *address, int family,
                            union socket_address *socket) {
    if (family == AF_INET6) {
        socket->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6};
        socket->v6.sin6_port = htons(address->port);
        memcpy(&socket->v6.sin6_addr, address->ip, sizeof address->ip);
        return sizeof socket->v6;
    }
    socket->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(address->port)};
    memcpy(&socket->v4.sin_addr, address->ip + sizeof ipv4_prefix, sizeof socket->v4.sin_addr);
    return address_family(address) == AF_INET ? sizeof socket->v4 : 0;
}

const char *address_to_text(const struct address *address, char text[static ADDRESS_TEXT_SIZE]) {
    char host[INET6_ADDRSTRLEN];
    int family = address_family(address);
    inet_ntop(family, address->ip + (family == AF_INET ? sizeof ipv4_prefix : 0), host,
              sizeof host);
    g_snprintf(text, ADDRESS_TEXT_SIZE, family == AF_INET ? "%s:%u" : "[%s]:%u", host,
               address->port);
    return text;
}

size_t address_resolve(const struct endpoint *endpoint, bool by_name, struct address *found,
                       size_t capacity) {
    struct addrinfo hints = {.ai_socktype = SOCK_DGRAM, .ai_flags = by_name ? 0 : AI_NUMERICHOST};
    struct addrinfo *answers = NULL;
    if (getaddrinfo(endpoint->host, NULL, &hints, &answers) != 0)
        return 0;
    size_t count = 0;
    for (const struct addrinfo *at = answers; at && count < capacity; at = at->ai_next) {
        found[count] = address_from_socket(at->ai_addr);
        found[count++].port = endpoint->has_port ? endpoint->port : DEFAULT_PORT;
    }
    freeaddrinfo(answers);
    return count;
}
