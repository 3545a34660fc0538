/* Preloaded into a process, to log what it flushes, to hide a file as an NFS client's cache does, to lack links and locks,
   and to fail as a file server does. */

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

/* The file FLUSHED gets a line with the inode of each file and folder that is flushed. */
static int log_flush(int fd) {
    struct stat status;
    FILE *log = getenv("FLUSHED") ? fopen(getenv("FLUSHED"), "a") : NULL;
    if (log && fstat(fd, &status) == 0) fprintf(log, "%lu\n", (unsigned long)status.st_ino);
    return log ? fclose(log) : 0;
}

int fsync(int fd) { return log_flush(fd); }
int fdatasync(int fd) { return log_flush(fd); }

/* With EXFAT set, there are no links, no locks and no rename that refuses to replace. */
static int lacks(int error) {
    if (getenv("EXFAT")) errno = error;
    return getenv("EXFAT") != NULL;
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return lacks(EPERM) ? -1 : NEXT(linkat)(from_folder, from, to_folder, to, flags);
}

int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
    return flags && lacks(EINVAL) ? -1 : NEXT(renameat2)(from_folder, from, to_folder, to, flags);
}

/* The first TIMES calls, or all of them, fail with the error number in the variable `name`. */
static int fails(const char *name, int *count) {
    if (!getenv(name) || (getenv("TIMES") && __sync_fetch_and_add(count, 1) >= atoi(getenv("TIMES")))) return 0;
    errno = atoi(getenv(name));
    return 1;
}

int flock(int fd, int operation) {
    static int count;
    return lacks(ENOLCK) || fails("LOCK_ERROR", &count) ? -1 : NEXT(flock)(fd, operation);
}

/* Only the entry HELD_OPEN can't be moved. */
int rename(const char *from, const char *to) {
    static int count;
    int is_held = getenv("HELD_OPEN") && !strcmp(from, getenv("HELD_OPEN"));
    return is_held && fails("RENAME_ERROR", &count) ? -1 : NEXT(rename)(from, to);
}

/* The file HIDDEN seems absent until its folder is opened. */
static int is_revalidated;

static int is_hidden(const char *path) {
    const char *hidden = getenv("HIDDEN");
    if (is_revalidated || !hidden || !path || strcmp(path, hidden)) return 0;
    errno = ENOENT;
    return 1;
}

DIR *opendir(const char *path) {
    const char *hidden = getenv("HIDDEN");
    size_t length = strlen(path);
    if (hidden && !strncmp(path, hidden, length) && strrchr(hidden, '/') == hidden + length) is_revalidated = 1;
    return NEXT(opendir)(path);
}

int open64(const char *path, int flags, ...) {
    va_list more;
    va_start(more, flags);
    int mode = va_arg(more, int);
    va_end(more);
    return is_hidden(path) ? -1 : NEXT(open64)(path, flags, mode);
}

int statx(int folder, const char *path, int flags, unsigned mask, struct statx *status) {
    return is_hidden(path) ? -1 : NEXT(statx)(folder, path, flags, mask, status);
}
