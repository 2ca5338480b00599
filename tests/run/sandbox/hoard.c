/* A job for the tests: takes 48 MiB in the way that its argument names and waits, or with `nothing`
 * seems to take far more than the 16 MiB that it does, and ends. */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HOARD_BYTES = 48 << 20, SHARED_BYTES = 16 << 20, CHILDREN = 4 };

static void *map(size_t size, int protection, int flags) {
    return mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

static void *hoard_after(void *first_thread) {
    pthread_join((pthread_t)first_thread, NULL);
    map(HOARD_BYTES, PROT_WRITE, MAP_POPULATE);
    pause();
    return NULL;
}

static int share_with_children(void) {
    map((size_t)1 << 30, PROT_NONE, MAP_NORESERVE);
    map(SHARED_BYTES, PROT_WRITE, MAP_POPULATE);
    for (int i = 0; i < CHILDREN; i++) {
        if (fork() == 0)
            return usleep(100000);
    }
    while (wait(NULL) > 0)
        continue;
    return 0;
}

int main(int argc, char **argv) {
    const char *way = argv[argc - 1];
    if (strcmp(way, "memfd") == 0) {
        posix_fallocate(memfd_create("hoard", 0), 0, HOARD_BYTES);
    } else if (strcmp(way, "segment") == 0) {
        void *segment = shmat(shmget(IPC_PRIVATE, HOARD_BYTES, 0600), NULL, 0);
        shmdt(memset(segment, 1, HOARD_BYTES));
    } else if (strcmp(way, "thread") == 0) {
        pthread_create(&(pthread_t){0}, NULL, hoard_after, (void *)pthread_self());
        pthread_exit(NULL);
    } else {
        return share_with_children();
    }
    return pause();
}
