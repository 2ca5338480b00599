#include "run/sandbox/seccomp_filter.h"

#include <errno.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* Kernel interfaces that computing does not need, and that have had security holes or reach past
 * the namespaces. They fail with ENOSYS, which programs know how to handle. The filter is loaded
 * once for a sandbox, so it has to allow the helper's own `mount` and `clone`; a run lacks the
 * capability for both. */
static const char *const absent_calls[] = {
    "acct",
    "add_key",
    "bpf",
    "delete_module",
    "fanotify_init",
    "finit_module",
    "fsconfig",
    "fsmount",
    "fsopen",
    "fspick",
    "init_module",
    "io_uring_enter",
    "io_uring_register",
    "io_uring_setup",
    "kexec_file_load",
    "kexec_load",
    "keyctl",
    "mount_setattr",
    "move_mount",
    "open_by_handle_at",
    "open_tree",
    "perf_event_open",
    "pivot_root",
    "quotactl",
    "reboot",
    "request_key",
    "setns",
    "swapoff",
    "swapon",
    "syslog",
    "umount2",
    "userfaultfd",
};

/* The kernel reads these arguments as 32 bits, whatever the upper half holds. */
static int refuse_with(scmp_filter_ctx filter, int error, int call, unsigned argument,
                       uint32_t value) {
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(error), call, 1,
                            SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value));
}

/* Other families include vsock, which no network namespace contains. */
static int refuse_rare_sockets(scmp_filter_ctx filter) {
    int status = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socket), 1,
                                  SCMP_A0(SCMP_CMP_GT, AF_NETLINK, 0));
    for (uint32_t family = AF_INET + 1; family < AF_NETLINK && status == 0; family++) {
        if (family != AF_INET6)
            status = refuse_with(filter, EAFNOSUPPORT, SCMP_SYS(socket), 0, family);
    }
    return status;
}

static int add_rules(scmp_filter_ctx filter) {
    int status = 0;
    if (seccomp_arch_native() == SCMP_ARCH_X86_64)
        status = seccomp_arch_add(filter, SCMP_ARCH_X86);
    for (size_t i = 0; i < G_N_ELEMENTS(absent_calls) && status == 0; i++)
        status = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS),
                                  seccomp_syscall_resolve_name(absent_calls[i]), 0);
    if (status == 0)
        status = refuse_rare_sockets(filter);
    if (status == 0)
        status = refuse_with(filter, EPERM, SCMP_SYS(ioctl), 1, TIOCSTI);
    /* Pid 1 enforces the limits, and could not without descriptors or memory. */
    if (status == 0)
        status = refuse_with(filter, EPERM, SCMP_SYS(prlimit64), 0, 1);
    return status;
}

int seccomp_filter_compile(GError **error) {
    int file = memfd_create("filter", MFD_CLOEXEC);
    if (file < 0) {
        errno_fail(error, "cannot make the system call filter");
        return -1;
    }
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int status = filter ? add_rules(filter) : -ENOMEM;
    if (status == 0)
        status = seccomp_export_bpf(filter, file);
    seccomp_release(filter);
    if (status == 0 && lseek(file, 0, SEEK_SET) == 0)
        return file;
    close(file);
    errno = -status;
    errno_fail(error, "cannot make the system call filter");
    return -1;
}
