// Three writers take turns to fill a channel before anyone reads it, in pieces that do not line up
// with the reads. Each byte names its writer, so the reader can report whose byte ended each read.
#include <sys/uio.h>

#include "workload.h"

enum { WRITERS = 3, WRITE_BYTES = 10, READ_BYTES = 7 };

static int ends[2];

static void *write_share(void *data)
{
    char bytes[WRITE_BYTES], name[16];
    int writer = *(int *)data;
    snprintf(name, sizeof(name), "writer%d", writer);
    name_thread(name);
    memset(bytes, writer, sizeof(bytes));
    struct iovec halves[] = {{bytes, WRITE_BYTES / 2}, {bytes, WRITE_BYTES / 2}};
    CHECK((writer % 2 ? writev(ends[1], halves, 2) : write(ends[1], bytes, WRITE_BYTES)) ==
          WRITE_BYTES);
    return NULL;
}

static void *read_all(void *name)
{
    name_thread(name);
    for (int writer = 0; writer < WRITERS; writer++)
        pthread_join(start_thread(write_share, &writer), NULL);
    char bytes[READ_BYTES], label[16];
    // Looking takes nothing.
    recv(ends[0], bytes, sizeof(bytes), MSG_PEEK);
    for (int taken = 0, i = 0; taken < WRITERS * WRITE_BYTES; i++) {
        int length = (int)read(ends[0], bytes, sizeof(bytes));
        CHECK(length > 0);
        snprintf(label, sizeof(label), "%d", i);
        report(name, label, bytes[length - 1]);
        taken += length;
    }
    return NULL;
}

int main(void)
{
    CHECK(pipe(ends) == 0);
    pthread_join(start_thread(read_all, "pipe_reader"), NULL);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pthread_join(start_thread(read_all, "unix_reader"), NULL);
    tcp_pair(ends);
    pthread_join(start_thread(read_all, "tcp_reader"), NULL);
    return EXIT_SUCCESS;
}
