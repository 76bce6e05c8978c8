//! Sockets, timers and threads.
