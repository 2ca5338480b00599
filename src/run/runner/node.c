/* souk-node is the whole of a seller's Slurm job: it does one run, which the seller has laid out,
 * in a sandbox on the node, and leaves the report in the run's docket.
 *
 *   souk-node HOME NAME */
#include "files/disk.h"
#include "run/runner/allotment.h"
#include "run/runner/docket.h"
#include "run/runner/folder.h"
#include "run/sandbox/slot.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define SIGNAL_WAIT_US (200 * MILLISECOND_US)

/* Slurm numbers a node's GPUs from 0, in the order that the seller lists them. */
static void keep_granted_gpus(struct brief *brief) {
    struct sandbox_settings *settings = &brief->settings;
    const char *numbers = g_getenv("SLURM_JOB_GPUS");
    g_auto(GStrv) granted = g_strsplit(numbers ? numbers : "", ",", -1);
    const char **gpus = g_new(const char *, g_strv_length(granted));
    g_ptr_array_add(brief->storage, gpus);
    size_t count = 0;
    for (char **number = granted; *number; number++) {
        size_t index = strtoul(*number, NULL, 10);
        if (index < settings->gpu_count)
            gpus[count++] = settings->gpus[index];
    }
    settings->gpus = gpus;
    settings->gpu_count = count;
}

static bool execute(const struct brief *brief, const struct site *site,
                    const struct allotment *allotment, struct report *report, GError **error) {
    struct slot slot;
    if (!slot_start(&slot, &allotment->view, site, error))
        return false;
    struct order order = brief->order;
    g_autofree char *folder = g_build_filename(site->runs, order.folder, NULL);
    g_auto(GStrv) environment =
        allotment_environment(allotment, &brief->call, &(struct task){.env = brief->env}, folder);
    bool ordered = slot_order(&slot, &order, brief->argv, environment, error);
    CLOSING int overlay = -1;
    if (ordered)
        slot_receive(&slot, report, &overlay);
    slot_clear(&slot);
    return ordered;
}

static bool allot_and_execute(struct brief *brief, const struct site *site, struct report *report,
                              GError **error) {
    const struct terms *terms = &brief->call.terms;
    struct stock stock = {0};
    keep_granted_gpus(brief);
    stock_set(&stock, &brief->settings);
    /* The default is a share of this machine's memory, not of the seller's. */
    brief->order.limits.memory_bytes = stock_limits(&stock, 0, terms).memory_bytes;
    struct allotment allotment = {
        .view = {.unconfined = brief->settings.unconfined, .image = brief->image}};
    bool ran = allotment_take(&allotment, &stock, terms, brief->required, error) &&
               execute(brief, site, &allotment, report, error);
    allotment_return(&allotment, &stock);
    stock_clear(&stock);
    return ran;
}

/* A job that an administrator requeues must not run in what its first try left. */
static bool mark_started(const char *home, const char *name, GError **error) {
    g_autofree char *path = docket_path(home, name, DOCKET_STARTED);
    CLOSING int mark = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return mark >= 0 || sandbox_fail(error, "cannot mark the run as started");
}

static void do_run(const char *home, const char *name, struct report *report) {
    g_autoptr(GError) error = NULL;
    struct brief brief;
    struct site site = {0};
    if (!docket_get_brief(home, name, &brief, &error) || !site_open(&site, home, &error) ||
        !mark_started(home, name, &error) || !allot_and_execute(&brief, &site, report, &error))
        report_fail(report, OUTCOME_SELLER_FAULT, "%s: %s", g_get_host_name(), error->message);
    site_clear(&site);
    brief_clear(&brief);
}

static void hold_sigcont(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCONT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

/* Slurm ends a job with SIGCONT to all its processes, and then SIGTERM to one after another. If the
 * command was first, our turn must come before its end is reported as the task's own result. */
static void await_own_end(const struct report *report) {
    sigset_t pending;
    sigpending(&pending);
    if (sigismember(&pending, SIGCONT) || report->result.outcome != OUTCOME_EXITED)
        g_usleep(SIGNAL_WAIT_US);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("souk-node is started by Slurm; try `souk up --sell --backend slurm`\n", stderr);
        return 2;
    }
    static struct report report;
    hold_sigcont();
    do_run(argv[1], argv[2], &report);
    await_own_end(&report);
    g_autoptr(GError) error = NULL;
    if (docket_put_report(argv[1], argv[2], &report, &error))
        return EXIT_SUCCESS;
    fprintf(stderr, "souk-node: %s\n", error->message);
    return EXIT_FAILURE;
}
