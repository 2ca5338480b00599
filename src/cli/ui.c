/* `souk ui`: turning the page on and off, and opening a browser on it. */
#include "cli/handlers.h"
#include "cli/print.h"

static void open_browser(const char *launcher) {
    if (!g_getenv("DISPLAY") && !g_getenv("WAYLAND_DISPLAY"))
        return;
    char *arguments[] = {"xdg-open", (char *)launcher, NULL};
    /* With no browser to be had, the address has been printed anyway. */
    g_spawn_async(NULL, arguments, NULL,
                  G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL,
                  NULL, NULL, NULL, NULL);
}

static void print_and_open(const json_t *page) {
    print_line("%s", text_at(page, "url"));
    g_autofree char *launcher = bytes_from_json(json_object_get(page, "launcher"));
    open_browser(launcher);
}

static void print_stopped(const json_t *nothing) {
    (void)nothing;
    print_line("The page is off.");
}

int command_ui(struct invocation *invocation) {
    if (flag_value(invocation, "stop"))
        return report(invocation, ask(invocation, "DELETE", "/api/ui"), print_stopped);
    const char *port = flag_value(invocation, "port");
    json_t *page = client_call(&invocation->client, "POST", NULL, &invocation->error,
                               "/api/ui?port=%s", port ? port : "0");
    return report(invocation, page, print_and_open);
}
