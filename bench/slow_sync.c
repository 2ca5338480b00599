/* Preloaded into peers, this makes every flush to disk take 10 ms, as on a spinning disk. */
#include <sys/syscall.h>
#include <unistd.h>

enum { FLUSH_US = 10000 };

int fsync(int fd) {
    usleep(FLUSH_US);
    return (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes) {
    return fsync(fildes);
}
