// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reading the kernel's memory. What cannot be read is zero.
//
// Since Linux 6.2 any address can be cast and then loaded from, at a tenth of the helper's cost. An
// older kernel rejects a program that names the cast, so the programs are built both ways.
#pragma once

#include "kernel.h"

#ifdef DIRECT_READS
extern void *bpf_rdonly_cast(const void *address, __u32 type) __ksym;

static __always_inline void read_kernel(void *to, __u32 size, const void *address)
{
    if (!__builtin_constant_p(size) || size > sizeof(__u64) || size & (size - 1)) {
        bpf_probe_read_kernel(to, size, address);
        return;
    }
    // A type that begins with a plain number, so that pointers come back as numbers too.
    const void *from = bpf_rdonly_cast(address, bpf_core_type_id_kernel(struct timespec64));
    if (size == sizeof(__u64))
        *(__u64 *)to = *(const volatile __u64 *)from;
    else if (size == sizeof(__u32))
        *(__u32 *)to = *(const volatile __u32 *)from;
    else if (size == sizeof(__u16))
        *(__u16 *)to = *(const volatile __u16 *)from;
    else
        *(__u8 *)to = *(const volatile __u8 *)from;
}

#undef bpf_core_read
#define bpf_core_read(to, size, field) \
    read_kernel(to, size, (const void *)__builtin_preserve_access_index(field))
#else
#define read_kernel bpf_probe_read_kernel
#endif

// Reading the pointer back as data makes it a number to the verifier.
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address = 0;
    read_kernel(&address, sizeof(address), &pointer);
    return address;
}
