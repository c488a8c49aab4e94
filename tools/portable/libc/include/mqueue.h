#pragma once
#include <sotrim/types.h>
#include <fcntl.h>
#include <signal.h>

typedef int mqd_t;
struct mq_attr { long mq_flags, mq_maxmsg, mq_msgsize, mq_curmsgs, __room[4]; };

mqd_t mq_open(const char *, int, ...);
int mq_close(mqd_t), mq_unlink(const char *), mq_notify(mqd_t, const struct sigevent *);
int mq_getattr(mqd_t, struct mq_attr *), mq_setattr(mqd_t, const struct mq_attr *, struct mq_attr *);
int mq_send(mqd_t, const char *, size_t, unsigned),
    mq_timedsend(mqd_t, const char *, size_t, unsigned, const struct timespec *);
ssize_t mq_receive(mqd_t, char *, size_t, unsigned *);
ssize_t mq_timedreceive(mqd_t, char *, size_t, unsigned *, const struct timespec *);
