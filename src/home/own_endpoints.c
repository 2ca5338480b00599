#include "home/own_endpoints.h"

#include "home/config.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/if.h>

enum { INTERFACES_LISTED_MAX = 6 };

bool endpoint_remember(const char *home, const struct endpoint *listening, const char *advertise,
                       GError **error) {
    char text[ENDPOINT_TEXT_SIZE];
    g_autoptr(json_t) old = home_read_json(home, HOME_ADDRESS, NULL);
    g_autoptr(json_t) new =
        json_pack("{ssss}", "listen", endpoint_to_text(listening, text), "advertise", advertise);
    return json_equal(old, new) || home_write_json(home, HOME_ADDRESS, new, error);
}

static bool recall(const char *home, const char *key, struct endpoint *endpoint) {
    g_autoptr(json_t) saved = home_read_json(home, HOME_ADDRESS, NULL);
    const char *text = json_string_value(json_object_get(saved, key));
    return text && endpoint_parse(text, endpoint, NULL);
}

bool endpoint_recall(const char *home, struct endpoint *listening) {
    return recall(home, "listen", listening);
}

static void add_endpoint(GPtrArray *list, const char *host, uint16_t port) {
    struct endpoint endpoint = {.port = port};
    char text[ENDPOINT_TEXT_SIZE];
    g_strlcpy(endpoint.host, host, sizeof endpoint.host);
    g_ptr_array_add(list, g_strdup(endpoint_to_text(&endpoint, text)));
}

static void add_interfaces(GPtrArray *list, int family, uint16_t port) {
    struct ifaddrs *interfaces = NULL;
    getifaddrs(&interfaces);
    for (struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        if (!at->ifa_addr || at->ifa_addr->sa_family != family ||
            list->len >= INTERFACES_LISTED_MAX ||
            (at->ifa_flags & (IFF_LOWER_UP | IFF_LOOPBACK)) != IFF_LOWER_UP)
            continue;
        const struct sockaddr_in *v4 = (void *)at->ifa_addr;
        const struct sockaddr_in6 *v6 = (void *)at->ifa_addr;
        const void *ip = family == AF_INET ? (void *)&v4->sin_addr : (void *)&v6->sin6_addr;
        char host[INET6_ADDRSTRLEN];
        if (family == AF_INET || !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr))
            add_endpoint(list, inet_ntop(family, ip, host, sizeof host), port);
    }
    freeifaddrs(interfaces);
}

static void add_every_address(GPtrArray *list, bool with_ipv6, uint16_t port) {
    add_interfaces(list, AF_INET, port);
    if (with_ipv6)
        add_interfaces(list, AF_INET6, port);
    /* The name goes on working when DHCP hands out other addresses. */
    if (list->len > 0 && endpoint_host_is_valid(g_get_host_name()))
        add_endpoint(list, g_get_host_name(), port);
    if (list->len == 0)
        add_endpoint(list, "127.0.0.1", port);
}

static bool configured(const char *home, struct endpoint *listening, struct endpoint *advertised,
                       GError **error) {
    struct config *config = config_load(home, NULL, error);
    bool ok = config && endpoint_parse(config->listen, listening, error) &&
              endpoint_parse(config->advertise, advertised, error);
    config_free(config);
    return ok;
}

char **endpoint_list_own(const char *home, GError **error) {
    struct endpoint listening = {0}, advertised = {0};
    if (!(recall(home, "listen", &listening) && recall(home, "advertise", &advertised)) &&
        !configured(home, &listening, &advertised, error))
        return NULL;
    uint16_t port = listening.port ? listening.port : DEFAULT_PORT;
    bool every_ipv4 = g_str_equal(listening.host, "0.0.0.0");
    GPtrArray *list = g_ptr_array_new();
    if (*advertised.host)
        add_endpoint(list, advertised.host, advertised.port ? advertised.port : port);
    else if (every_ipv4 || !*listening.host || g_str_equal(listening.host, "::"))
        add_every_address(list, !every_ipv4, port);
    else
        add_endpoint(list, listening.host, port);
    g_ptr_array_add(list, NULL);
    return (char **)g_ptr_array_free(list, false);
}
