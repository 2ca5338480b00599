/* What the daemon and souk-sandbox, its helper, say to each other. Both come from one build.
 *
 * The helper's standard input is a packet socket. Its first packet brings a file, in which the
 * daemon then leaves each run's strings, NUL-terminated: arguments, then environment. The helper
 * answers each `struct run_spec` with one `struct run_report`. In between, the daemon may send any
 * number of `struct run_order`, and the helper of `struct run_notice`. The socket's end kills the
 * run. An order that comes after the run has ended is ignored. A spec may bring descriptors.
 *
 * A spec with `has_task_message` is followed by a `struct task_message`. Each answer of a worker
 * brings a report with `worker_waits`, after which the daemon may send the next task. The run's
 * last report is the one without that. */
#pragma once

#include "market/result.h"
#include "run/sandbox/run_limits.h"

#include <sys/types.h>

/* The parts of a run's folder. */
#define FOLDER_WORK "work"
#define FOLDER_TMP "tmp"
#define FOLDER_LOWER "lent" /* Large inputs, which show through FOLDER_WORK in an overlay. */
#define FOLDER_OVERLAY "overlay"
#define FOLDER_STDIN "stdin" /* For a worker in Slurm or in a shell, its whole request. */
#define FOLDER_STREAM(stream) ((stream) == 0 ? "stdout" : "stderr")

/* In a sandbox this first holds every run's folder. Each run's own FOLDER_WORK then covers it. */
#define INSIDE_WORK "/job"
/* Where pasta passes DNS queries on to the seller's resolver. No real host has these addresses. */
#define INSIDE_RESOLVER_V4 "192.0.2.53"
#define INSIDE_RESOLVER_V6 "2001:db8::53"

enum {
    FOLDER_NAME_SIZE = 32,
    RUN_STREAMS = 2,
    STREAM_HELD_BYTES = 4096,      /* A longer stream, or that of a long run, goes to its file. */
    REQUEST_HELD_BYTES = 32 << 10, /* The rest of a worker's request comes from a file. */
    INSIDE_USER = 1000,
    /* Time that a run of low priority waits for a core does not count against its time limit. One
     * that is slowed by more than this factor is given up, as the seller's fault. */
    SLOWDOWN_MAX = 3,
};

/* Each of the daemon's packets starts with one. */
enum order_kind {
    ORDER_KILL,
    ORDER_STOP, /* With the grace, which like the time limit does not pass while it is frozen. */
    ORDER_FREEZE,
    ORDER_THAW,
    ORDER_RESTART, /* After NOTICE_EXITED. It may be put off by up to a second, and
                    * while the run is frozen. */
    ORDER_RUN,     /* A struct run_spec. */
    ORDER_TASK,    /* A struct task_message. */
};

enum spec_descriptor {
    SPEC_CGROUP, /* The folder of the cgroup in which the command starts. */
    /* A slot passes from one run to the next through a pipe, with no word from the daemon. */
    SPEC_SLOT_HELD,    /* The end that the helper closes once the run's processes are gone. */
    SPEC_SLOT_AWAITED, /* The other end of another run's. The command starts at its end of file. */
    /* For `souk shell`, the socket to the client. Three packets on it bring the command's standard
     * descriptors. */
    SPEC_CLIENT,
    SPEC_DESCRIPTORS,
};

struct run_spec {
    enum order_kind kind;
    char folder[FOLDER_NAME_SIZE];
    struct limits limits;
    uint64_t input_bytes; /* The part of the disk limit that was added for the inputs. */
    uint32_t cpus;
    uint32_t argument_count, variable_count;
    bool has_stdin, has_overlay;
    /* That message has a worker's first request, or else a short standard input. */
    bool has_task_message;
    bool is_worker; /* Its time and output limits are then for each task. */
    bool normal_priority;
    bool has_own_network; /* The sandbox has a network namespace to itself. */
    bool wants_usage;
    bool may_starve; /* It is not given up, however much it is slowed. */
    uint32_t string_bytes;
    /* At ORDER_STOP or its time limit, every process gets the signal (0 for SIGTERM), and is killed
     * after the grace. With no grace there is no signal. */
    int64_t grace_us;
    uint8_t stop_signal;
    bool restarts; /* An exit with `restart_code` brings NOTICE_EXITED, and does not end the run. */
    uint8_t restart_code;
    /* Its streams are added to their files, which may hold what earlier runs printed. */
    bool has_checkpoints;
    /* At its time limit it sends NOTICE_OUT_OF_TIME, and waits a little for ORDER_STOP. */
    bool awaits_stop;
    int descriptors[SPEC_DESCRIPTORS]; /* 0 or -1 for none. They stay the sender's. */
    int64_t slot_wait_us;
};

struct run_order {
    enum order_kind kind;
    uint32_t serial; /* Of ORDER_FREEZE. */
};

/* Only the used part of `request` is sent. A file may come along, which holds the rest. */
struct task_message {
    enum order_kind kind;
    uint32_t request_size;
    uint64_t input_bytes; /* Replaces the spec's. */
    uint8_t request[REQUEST_HELD_BYTES];
};

enum notice_kind {
    NOTICE_USAGE,  /* After a run's first sample, and then whenever the figure has changed much. */
    NOTICE_FROZEN, /* Every process has stopped, and what they printed is in the files. */
    NOTICE_EXITED, /* With `restart_code`, and every process is gone. */
    NOTICE_OUT_OF_TIME,
};

struct run_notice {
    enum notice_kind kind;
    uint32_t serial;       /* Of the order that NOTICE_FROZEN answers. */
    uint64_t memory_bytes; /* Of NOTICE_USAGE. */
    int64_t run_us;        /* Of NOTICE_FROZEN. */
};

/* The parts of its folder in which a run has left no trace. */
enum clean {
    CLEAN_NONE = 0,
    CLEAN_WORK = 1,
    CLEAN_TMP = 2,
    CLEAN_REST = 4,
    CLEAN_ALL = 7,
    CLEAN_WORK_ITSELF = 8, /* In place of CLEAN_WORK: only its contents and dates have changed. */
    CLEAN_ONCE_EMPTIED = CLEAN_WORK_ITSELF | CLEAN_TMP | CLEAN_REST,
};

struct stream_report {
    bool in_file;
    uint32_t size; /* Of `held`. */
    uint8_t held[STREAM_HELD_BYTES];
};

/* Sent once every process of the run is gone, or a worker has answered. With `has_overlay`, the
 * overlay comes along as a descriptor. */
struct run_report {
    struct result result; /* Without files. */
    bool overlay_refused; /* Nothing ran: the folder's file system does not support overlays. */
    bool network_used;    /* The run left state in the sandbox's own network namespace. */
    bool lacked_slot; /* Nothing ran: an order or the end of `slot_wait_us` came before its slot. */
    bool starved;     /* It was given up for that. */
    /* It was stopped or reached its time limit, and every process ended within the grace. */
    bool ended_in_grace;
    bool exited_with_zero; /* Its command did. */
    bool awaited_restart;  /* Its command had exited with `restart_code`, in the grace or before. */
    bool worker_waits;     /* It has answered, and is still there. */
    /* A worker has ended after an earlier answer, and has read nothing of a later request. */
    bool task_unread;
    uint8_t clean;       /* Of enum clean. */
    uint64_t left_bytes; /* What the working folder and /tmp take on the disk. */
    struct stream_report streams[RUN_STREAMS];
};

enum { FIRST_PACKET_BYTES = 1 };

/* `descriptor` goes along, unless it is -1. */
bool packet_send(int socket, const void *packet, size_t size, int descriptor);
/* Returns as recv does. `descriptor` is close-on-exec, or -1 if none came. */
ssize_t packet_receive(int socket, void *packet, size_t capacity, int *descriptor);
/* The same for a spec and its descriptors. Those that it lacks are -1 once it is received. */
bool spec_send(int socket, const struct run_spec *spec);
bool spec_receive(int socket, struct run_spec *spec);

/* Sets the outcome and its detail, unless an earlier call has. Returns false. */
bool report_fail(struct run_report *report, enum outcome outcome, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* A fault of the seller: "cannot `action`", with errno's reason. Returns false. */
bool report_errno(struct run_report *report, const char *action);

/* Whether anything other than the end of its command has decided the run's outcome. */
static inline bool report_failed(const struct run_report *report) {
    return report->result.outcome != OUTCOME_EXITED && report->result.outcome != OUTCOME_SIGNALLED;
}
