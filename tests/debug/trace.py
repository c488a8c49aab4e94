# For gdb, stopped at the start of `run`. Steps through every instruction until that returns, and prints each distinct
# stack, and each distinct value that gdb shows for an integer variable.
import gdb

seen = set()


def show(*words):
    if words not in seen:
        seen.add(words)
        print(*words)


def show_variables(frame):
    try:
        block = frame.block()
    except RuntimeError:
        return
    while True:
        for symbol in block:
            if (symbol.is_argument or symbol.is_variable) and symbol.type.strip_typedefs().code == gdb.TYPE_CODE_INT:
                try:
                    kind = "argument" if symbol.is_argument else "local"
                    show(kind, frame.name(), symbol.name, int(symbol.value(frame)))
                except gdb.error:
                    pass
        if block.function or not block.superblock:
            return
        block = block.superblock


while gdb.newest_frame().name() != "main":
    frame, names = gdb.newest_frame(), []
    while frame and frame.name() != "main" and len(names) < 16:
        names.append(frame.name() or "?")
        if frame.name() != "note":
            show_variables(frame)
        frame = frame.older()
    show("stack", *names, frame.name() if frame else "lost")
    gdb.execute("stepi", to_string=True)
