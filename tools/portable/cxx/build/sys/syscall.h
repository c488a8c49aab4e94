// libc++abi looks for system calls here, and does without them.
