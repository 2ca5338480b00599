#include "home/endpoint.h"

#include <arpa/inet.h>

bool endpoint_host_is_valid(const char *host) {
    struct in6_addr address;
    if (strchr(host, ':'))
        return inet_pton(AF_INET6, host, &address) == 1;
    return strlen(host) < HOST_NAME_SIZE &&
           strspn(host, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-_") == strlen(host);
}

bool endpoint_parse(const char *text, struct endpoint *endpoint, GError **error) {
    g_autofree char *copy = g_strstrip(g_strdup(text));
    char *host = copy, *port = NULL, *colon = strchr(copy, ':'), *bracket = strchr(copy, ']');
    if (copy[0] == '[' && bracket && (bracket[1] == ':' || bracket[1] == '\0')) {
        host++;
        port = bracket[1] ? bracket + 2 : NULL;
        *bracket = '\0';
    } else if (colon && colon == strrchr(copy, ':')) {
        port = colon + 1;
        *colon = '\0';
    } else if (*copy && strspn(copy, G_CSET_DIGITS) == strlen(copy)) {
        port = copy;
        host = "";
    }
    guint64 number = 0;
    if (!endpoint_host_is_valid(host) ||
        (port && !g_ascii_string_to_unsigned(port, 10, 0, UINT16_MAX, &number, NULL)))
        return input_fail(error,
                          "'%s' is not HOST:PORT, as in 192.0.2.1:4690, [2001:db8::1]:4690 or "
                          "node1:4690",
                          text);
    *endpoint = (struct endpoint){.port = (uint16_t)number, .has_port = port != NULL};
    g_strlcpy(endpoint->host, host, sizeof endpoint->host);
    return true;
}

const char *endpoint_to_text(const struct endpoint *endpoint,
                             char text[static ENDPOINT_TEXT_SIZE]) {
    g_snprintf(text, ENDPOINT_TEXT_SIZE, strchr(endpoint->host, ':') ? "[%s]:%u" : "%s:%u",
               endpoint->host, endpoint->port);
    return text;
}
