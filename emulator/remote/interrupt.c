#include "emulator/remote/interrupt.h"

#include "base/env.h"

#include <glib.h>

sigset_t interrupt_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        struct sigaction action;
        sigaction(numbers[i], NULL, &action);
        if (action.sa_handler != SIG_IGN) /* As under nohup. */
            sigaddset(&signals, numbers[i]);
    }
    return signals;
}

bool interrupt_wait(int64_t wait_us) {
    sigset_t signals = interrupt_signals();
    struct timespec wait = {wait_us / SECOND_US, wait_us % SECOND_US * 1000};
    int number = sigtimedwait(&signals, NULL, &wait);
    return number > 0 && number != SIGCHLD;
}
