#include "daemon/desktop.h"

#include "base/env.h"
#include "util/alarm.h"

#include <event2/event.h>
#include <glib.h>
#include <poll.h>
#include <systemd/sd-bus.h>

#define LOGIND "org.freedesktop.login1"
#define LOGIND_PATH "/org/freedesktop/login1"
#define PROPERTIES "org.freedesktop.DBus.Properties"

#define RECONNECT_US MINUTE_US
/* Some desktops report neither idleness nor locking, and look just like a session that has been in
 * use since its login. After this long without a report, it is taken for the former. */
#define SILENCE_MAX_US (4 * HOUR_US)

struct login_session {
    struct desktop *desktop;
    char *path;
    sd_bus_slot *query;
    bool is_graphical, is_users;
    int active, idle, locked;                    /* Flags, as sd-bus reads them. */
    uint64_t began_wall_us, idle_change_wall_us; /* The second is 0 before the first change. */
    bool has_locked;
};

struct desktop {
    struct event_base *base;
    void (*changed)(void *owner);
    void *owner;
    sd_bus *bus; /* NULL, like `ready`, while it is not connected. */
    struct event *ready;
    struct alarm reconnect;
    GHashTable *sessions; /* By path. */
};

static bool session_in_use(const struct login_session *session, int64_t wall_us) {
    bool reports = session->has_locked || session->idle_change_wall_us != 0;
    return session->is_graphical && session->is_users && session->active && !session->idle &&
           !session->locked &&
           (reports || wall_us - (int64_t)session->began_wall_us < SILENCE_MAX_US);
}

bool desktop_in_use(const struct desktop *desktop, int64_t wall_us) {
    GHashTableIter sessions;
    g_hash_table_iter_init(&sessions, desktop->sessions);
    for (void *session; g_hash_table_iter_next(&sessions, NULL, &session);)
        if (session_in_use(session, wall_us))
            return true;
    return false;
}

static void session_free(void *item) {
    g_autofree struct login_session *session = item;
    sd_bus_slot_unref(session->query);
    g_free(session->path);
}

/* Returns a negative number on failure. */
static int read_property(struct login_session *session, sd_bus_message *reply, const char *name) {
    const char *type = NULL, *class = NULL;
    const struct {
        const char *name, *signature;
        void *value;
    } properties[] = {
        {"Type", "s", &type},
        {"Class", "s", &class},
        {"Active", "b", &session->active},
        {"IdleHint", "b", &session->idle},
        {"LockedHint", "b", &session->locked},
        {"Timestamp", "t", &session->began_wall_us},
        {"IdleSinceHint", "t", &session->idle_change_wall_us},
    };
    size_t i = 0;
    while (i < G_N_ELEMENTS(properties) && !g_str_equal(name, properties[i].name))
        i++;
    if (i == G_N_ELEMENTS(properties))
        return sd_bus_message_skip(reply, "v");
    int status = sd_bus_message_read(reply, "v", properties[i].signature, properties[i].value);
    if (type)
        session->is_graphical =
            g_strv_contains((const char *[]){"x11", "wayland", "mir", NULL}, type);
    if (class) /* Not a login screen. */
        session->is_users = g_str_has_prefix(class, "user");
    return status;
}

static bool read_session(struct login_session *session, sd_bus_message *reply) {
    if (sd_bus_message_enter_container(reply, 'a', "{sv}") <= 0)
        return false;
    for (const char *name; sd_bus_message_enter_container(reply, 'e', "sv") > 0;) {
        if (sd_bus_message_read(reply, "s", &name) <= 0 ||
            read_property(session, reply, name) < 0 || sd_bus_message_exit_container(reply) < 0)
            return false;
    }
    session->has_locked |= session->locked != 0;
    return true;
}

/* The answer about a session that has ended is an error. */
static int on_session(sd_bus_message *reply, void *owner, sd_bus_error *unused) {
    (void)unused;
    struct login_session *session = owner;
    struct desktop *desktop = session->desktop;
    if (!read_session(session, reply))
        g_hash_table_remove(desktop->sessions, session->path);
    desktop->changed(desktop->owner);
    return 0;
}

static void ask_about_session(struct desktop *desktop, const char *path) {
    struct login_session *session = g_hash_table_lookup(desktop->sessions, path);
    if (!session) {
        session = g_new(struct login_session, 1);
        *session = (struct login_session){.desktop = desktop, .path = g_strdup(path)};
        g_hash_table_insert(desktop->sessions, session->path, session);
    }
    session->query = sd_bus_slot_unref(session->query);
    sd_bus_call_method_async(desktop->bus, &session->query, LOGIND, path, PROPERTIES, "GetAll",
                             on_session, session, "s", LOGIND ".Session");
}

/* A signal only says which session to ask about, so a forged one changes nothing. */
static int on_signal(sd_bus_message *signal, void *desktop, sd_bus_error *unused) {
    (void)unused;
    const char *path = sd_bus_message_get_path(signal);
    if (sd_bus_message_is_signal(signal, LOGIND ".Manager", NULL) > 0)
        sd_bus_message_read(signal, "so", NULL, &path);
    if (g_str_has_prefix(path, LOGIND_PATH "/session/"))
        ask_about_session(desktop, path);
    return 0;
}

static int on_list(sd_bus_message *reply, void *desktop, sd_bus_error *unused) {
    (void)unused;
    if (sd_bus_message_enter_container(reply, 'a', "(susso)") <= 0)
        return 0;
    for (const char *path;
         sd_bus_message_read(reply, "(susso)", NULL, NULL, NULL, NULL, &path) > 0;)
        ask_about_session(desktop, path);
    return 0;
}

static void disconnect(struct desktop *desktop) {
    g_hash_table_remove_all(desktop->sessions);
    g_clear_pointer(&desktop->ready, event_free);
    g_clear_pointer(&desktop->bus, sd_bus_close_unref);
}

static void on_ready(evutil_socket_t socket, short what, void *owner);

static void await_bus(struct desktop *desktop) {
    int wanted = sd_bus_get_events(desktop->bus);
    g_clear_pointer(&desktop->ready, event_free);
    desktop->ready = event_new(desktop->base, sd_bus_get_fd(desktop->bus),
                               EV_READ | (wanted & POLLOUT ? EV_WRITE : 0), on_ready, desktop);
    event_add(desktop->ready, NULL);
}

static void on_ready(evutil_socket_t socket, short what, void *owner) {
    (void)socket, (void)what;
    struct desktop *desktop = owner;
    int status;
    while ((status = sd_bus_process(desktop->bus, NULL)) > 0)
        continue;
    if (status == 0) {
        await_bus(desktop);
        return;
    }
    disconnect(desktop);
    alarm_set(&desktop->reconnect, RECONNECT_US);
    desktop->changed(desktop->owner);
}

static void connect_to_bus(void *owner) {
    struct desktop *desktop = owner;
    if (sd_bus_open_system(&desktop->bus) >= 0 &&
        sd_bus_match_signal_async(desktop->bus, NULL, LOGIND, NULL, NULL, NULL, on_signal, NULL,
                                  desktop) >= 0 &&
        sd_bus_call_method_async(desktop->bus, NULL, LOGIND, LOGIND_PATH, LOGIND ".Manager",
                                 "ListSessions", on_list, desktop, "") >= 0) {
        await_bus(desktop);
        return;
    }
    disconnect(desktop);
    alarm_set(&desktop->reconnect, RECONNECT_US);
}

struct desktop *desktop_new(struct event_base *base, void (*changed)(void *owner), void *owner) {
    struct desktop *desktop = g_new(struct desktop, 1);
    *desktop = (struct desktop){
        .base = base,
        .changed = changed,
        .owner = owner,
        .sessions = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, session_free)};
    alarm_init(&desktop->reconnect, base, connect_to_bus, desktop);
    connect_to_bus(desktop);
    return desktop;
}

void desktop_free(struct desktop *desktop) {
    if (!desktop)
        return;
    disconnect(desktop);
    alarm_clear(&desktop->reconnect);
    g_hash_table_unref(desktop->sessions);
    g_free(desktop);
}
