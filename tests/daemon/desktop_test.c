/* A stand-in for logind, on a real bus of the test's own. */
#include "daemon/desktop.h"

#include "base/env.h"
#include "tests/home/scratch.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <systemd/sd-bus.h>
#include <unistd.h>

#define LOGIND "org.freedesktop.login1"
#define LOGIND_PATH "/org/freedesktop/login1"
#define SESSION_PATH LOGIND_PATH "/session/_32"
#define NOW_US (20000 * 24 * HOUR_US)

struct mock_session {
    const char *type, *class; /* No type: it has ended. */
    int active, idle, locked;
    int64_t age_us;
    uint64_t idle_since_us;
};

struct logind {
    GPid daemon;
    sd_bus *bus;
    struct mock_session session;
    struct event_base *base;
    struct desktop *desktop;
    bool changed;
};

static int answer(sd_bus_message *call, void *owner, sd_bus_error *error) {
    (void)error;
    const struct mock_session *session = &((struct logind *)owner)->session;
    if (sd_bus_message_is_method_call(call, LOGIND ".Manager", "ListSessions"))
        return sd_bus_reply_method_return(call, "a(susso)", 1, "2", 1000, "ann", "seat0",
                                          SESSION_PATH);
    if (!session->type || !g_str_equal(sd_bus_message_get_path(call), SESSION_PATH))
        return 0;
    return sd_bus_reply_method_return(
        call, "a{sv}", 8, "Seat", "(so)", "seat0", LOGIND_PATH "/seat/seat0", "Timestamp", "t",
        (uint64_t)(NOW_US - session->age_us), "Type", "s", session->type, "Class", "s",
        session->class, "Active", "b", session->active, "IdleHint", "b", session->idle,
        "IdleSinceHint", "t", session->idle_since_us, "LockedHint", "b", session->locked);
}

static void die_with_parent(void *unused) {
    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static void start_logind(struct logind *logind, const char *folder) {
    g_autofree char *address = g_strdup_printf("unix:path=%s/bus", folder);
    g_autofree char *config = g_strdup_printf(
        "<busconfig><listen>%s</listen><policy context='default'><allow own='*'/>"
        "<allow send_destination='*'/><allow receive_sender='*'/></policy></busconfig>",
        address);
    assert_true(home_write(folder, "bus.conf", config, NULL));
    char *argv[] = {"dbus-daemon", "--config-file=bus.conf", "--print-address", NULL}, line[512];
    int out;
    assert_true(g_spawn_async_with_pipes(
        folder, argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, die_with_parent, NULL,
        &logind->daemon, NULL, &out, NULL, NULL));
    assert_true(read(out, line, sizeof line) > 0);
    close(out);
    g_setenv("DBUS_SYSTEM_BUS_ADDRESS", address, true);
    assert_true(sd_bus_open_system(&logind->bus) >= 0);
    assert_true(sd_bus_add_fallback(logind->bus, NULL, LOGIND_PATH, answer, logind) >= 0);
    assert_true(sd_bus_request_name(logind->bus, LOGIND, 0) >= 0);
}

static void on_changed(void *logind) {
    ((struct logind *)logind)->changed = true;
}

static bool in_use_after_news(struct logind *logind) {
    for (logind->changed = false; !logind->changed; g_usleep(100)) {
        sd_bus_process(logind->bus, NULL);
        event_base_loop(logind->base, EVLOOP_NONBLOCK);
    }
    return desktop_in_use(logind->desktop, NOW_US);
}

static void announce(struct logind *logind, struct mock_session session) {
    bool existed = logind->session.type != NULL;
    logind->session = session;
    if (existed && session.type)
        sd_bus_emit_signal(logind->bus, SESSION_PATH, "org.freedesktop.DBus.Properties",
                           "PropertiesChanged", "sa{sv}as", LOGIND ".Session", 0, 0);
    else
        sd_bus_emit_signal(logind->bus, LOGIND_PATH, LOGIND ".Manager",
                           existed ? "SessionRemoved" : "SessionNew", "so", "2", SESSION_PATH);
}

static void test_only_an_unlocked_desktop_in_the_foreground_is_in_use(void **state) {
    static const struct {
        const char *name;
        struct mock_session session;
        bool in_use;
    } timeline[] = {
        {"it goes idle", {"wayland", "user", true, true, false, DAY_US, 1}, false},
        {"the mouse moves", {"wayland", "user", true, false, false, DAY_US, 2}, true},
        {"another takes the screen", {"wayland", "user", false, false, false, DAY_US, 2}, false},
        {"logout", {0}, false},
        {"the login screen", {"wayland", "greeter", true, false, false, 0, 0}, false},
        {"a text login, which its terminal shows",
         {"tty", "user", true, false, false, 0, 2},
         false},
        {"a login", {"x11", "user", true, false, false, 0, 0}, true},
        {"it has never reported", {"x11", "user", true, false, false, DAY_US, 0}, false},
        {"it reports only locking", {"x11", "user", true, false, true, DAY_US, 0}, false},
        {"and unlocking", {"x11", "user", true, false, false, DAY_US, 0}, true},
        {"logout in mid-use", {0}, false},
        {"another login", {"x11", "user", true, false, false, 0, 0}, true},
    };
    struct logind logind = {.session = {.type = "wayland", .class = "user", .active = true},
                            .base = event_base_new()};
    start_logind(&logind, *state);
    logind.desktop = desktop_new(logind.base, on_changed, &logind);
    assert_true(in_use_after_news(&logind));
    for (size_t i = 0; i < G_N_ELEMENTS(timeline); i++) {
        announce(&logind, timeline[i].session);
        if (in_use_after_news(&logind) != timeline[i].in_use)
            fail_msg("%s: got %s", timeline[i].name, timeline[i].in_use ? "no use" : "use");
    }
    kill(logind.daemon, SIGKILL);
    waitpid(logind.daemon, NULL, 0);
    assert_false(in_use_after_news(&logind));
    desktop_free(logind.desktop);

    logind.desktop = desktop_new(logind.base, on_changed, &logind);
    assert_false(desktop_in_use(logind.desktop, NOW_US));
    desktop_free(logind.desktop);
    sd_bus_close_unref(logind.bus);
    event_base_free(logind.base);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(test_only_an_unlocked_desktop_in_the_foreground_is_in_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
