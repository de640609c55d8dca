"""Does runs in a child process, so that one which hangs or crashes takes nothing with it."""
