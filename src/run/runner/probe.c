/* runner_probe: finds out by trying, and only then looks for the reason. */
#include "run/runner/runner.h"

#include "run/runner/folder.h"
#include "run/sandbox/slot.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static bool setting_is(const char *path, char value) {
    g_autofree char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) && text[0] == value;
}

static const char *likely_fix(void) {
    g_autofree char *bubblewrap = g_find_program_in_path("bwrap");
    if (!bubblewrap)
        return "install bubblewrap (sudo apt install bubblewrap)";
    if (setting_is("/proc/sys/user/max_user_namespaces", '0'))
        return "allow user namespaces (sudo sysctl user.max_user_namespaces=65536)";
    if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", '0'))
        return "allow user namespaces (sudo sysctl kernel.unprivileged_userns_clone=1)";
    if (setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", '1'))
        return "let AppArmor allow user namespaces (install the profile share/souk/apparmor, or "
               "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0)";
    return "allow user namespaces and a whole /proc (in Docker: run as an ordinary user, with "
           "--security-opt seccomp=unconfined, apparmor=unconfined and systempaths=unconfined)";
}

static bool try_run(const struct site *site, const struct folder *folder, const struct view *view,
                    const struct limits *limits, GError **error) {
    struct slot slot;
    if (!slot_start(&slot, view, site, error))
        return false;
    struct order order = {.limits = *limits};
    memcpy(order.folder, folder->name, FOLDER_NAME_SIZE);
    bool ran = false;
    if (slot_order(&slot, &order, (char *[]){"true", NULL}, (char *[]){"PATH=" SYSTEM_PATH, NULL},
                   error)) {
        struct report report;
        int overlay;
        bool answered = slot_receive(&slot, &report, &overlay);
        g_autofree char *complaint = answered ? NULL : slot_complaint(&slot);
        ran = result_succeeded(&report.result);
        if (!ran)
            g_set_error(error, SANDBOX_ERROR, SANDBOX_ERROR_MACHINE, "`true` failed: %s",
                        answered ? report.result.detail : complaint);
    }
    slot_clear(&slot);
    return ran;
}

static bool try_sandbox(const struct site *site, bool unconfined, GError **error) {
    static const struct limits ample = {1 << 30, 1 << 30, 1 << 30, 64, 0};
    struct folder folder;
    if (!folder_make(&folder, site, error))
        return false;
    g_autoptr(GError) cause = NULL;
    bool ran = try_run(site, &folder, &(struct view){.unconfined = unconfined}, &ample, &cause);
    folder_remove(&folder, site);
    if (!ran && unconfined)
        g_propagate_error(error, g_steal_pointer(&cause));
    else if (!ran)
        g_set_error(error, SANDBOX_ERROR, SANDBOX_ERROR_MACHINE,
                    "no sandbox can be made here (%s); %s, or, if you would give every buyer your "
                    "account, use --sandbox none",
                    cause->message, likely_fix());
    return ran;
}

/* `needs` holds R_OK and W_OK. */
static bool check_offer(const struct site *site, bool unconfined, const char *path, int needs,
                        GError **error) {
    struct stat status;
    if (stat(path, &status) < 0)
        return sandbox_fail(error, "cannot offer %s", path);
    needs |= S_ISDIR(status.st_mode) ? X_OK : 0;
    if (access(path, needs) < 0)
        return sandbox_fail(error, "cannot offer %s", path);
    if (unconfined || site->user == (uid_t)-1 || status.st_uid == site->user ||
        (int)(status.st_mode & needs) == needs)
        return true;
    g_set_error(error, SANDBOX_ERROR, SANDBOX_ERROR_MACHINE,
                "cannot offer %s: root's jobs run as user %u, who may not use it; "
                "run `chmod %s` on it, or sell as a user who may",
                path, site->user, needs & W_OK ? "o+rw" : "-R o+rX");
    return false;
}

static bool check_offers(const struct site *site, const struct sandbox_settings *settings,
                         GError **error) {
    bool usable = true;
    for (size_t i = 0; i < settings->share_count && usable; i++)
        usable = check_offer(site, settings->unconfined, settings->shares[i].path, R_OK, error);
    for (size_t i = 0; i < settings->gpu_count && usable; i++)
        usable = check_offer(site, settings->unconfined, settings->gpus[i], R_OK | W_OK, error);
    return usable;
}

static bool check_disk(const struct site *site, GError **error) {
    struct statvfs disk;
    if (statvfs(site->runs, &disk) < 0 || !(disk.f_flag & ST_NOEXEC))
        return true;
    g_set_error(error, SANDBOX_ERROR, SANDBOX_ERROR_MACHINE,
                "%s is mounted noexec, so no job's program could run; choose another --home",
                site->runs);
    return false;
}

bool runner_probe(const char *home, const struct sandbox_settings *settings, GError **error) {
    struct site site;
    bool works = site_open(&site, home, error) && check_disk(&site, error) &&
                 check_offers(&site, settings, error) &&
                 try_sandbox(&site, settings->unconfined, error);
    site_clear(&site);
    return works;
}
