// Which implementation of a lock a function belongs to.
#pragma once

// Of several on one stack, the later in this list counts.
enum lock_style {
    STYLE_UNKNOWN,
    STYLE_LIBC, // one of glibc's own, which are bare words
    STYLE_MALLOC,
    STYLE_RUST_MUTEX,
    STYLE_RUST_READER,
    STYLE_RUST_WRITER,
    STYLE_PTHREAD_MUTEX,
    STYLE_PTHREAD_RWLOCK,
    STYLE_PARKING_MUTEX,
    STYLE_PARKING_RWLOCK,
    STYLE_COUNT
};

enum lock_style lock_style_of(const char *function);
// As `locks.type` shows it.
const char *lock_style_type(enum lock_style style);
