// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The kernel programs, built as one object so that they share their maps.
#include "calls.bpf.h"
#include "delay.bpf.h"
#include "go.bpf.h"
#include "header.bpf.h"
#include "lifecycle.bpf.h"
#include "sched.bpf.h"
#include "span.bpf.h"
#include "tokio.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
