#pragma once
#include <sotrim/types.h>
#include <sys/socket.h>

struct sockaddr_un { sa_family_t sun_family; char sun_path[108]; };
