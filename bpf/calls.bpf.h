// SPDX-License-Identifier: MIT OR GPL-2.0-only
// System calls that need not block but still link threads: writes, reads, connects and reaping.
// Only lengths and positions are recorded, never payloads.
#pragma once

#include "files.bpf.h"
#include "locks.bpf.h"
#include "polls.bpf.h"
#include "runtimes.bpf.h"
#include "stacks.bpf.h"

enum { CONNECT_SLOTS = 4096 };
enum { SIGINFO_PID_OFFSET = 16 };

struct connect_start {
    __u64 thread, ts;
};

SHARED_ARRAY(connect_starts, struct connect_start, CONNECT_SLOTS);

static __always_inline bool is_channel(const struct open_file *file)
{
    return file->type == FILE_PIPE || file->type == FILE_EVENTFD || file->type == FILE_UNIX ||
           file->type == FILE_TCP;
}

static __always_inline bool is_empty(const struct open_file *file, bool outbound)
{
    struct pipe_inode_info *pipe = (struct pipe_inode_info *)file->object;
    struct sock *receiver = (struct sock *)(outbound ? file->peer : file->object);
    if (file->type == FILE_PIPE)
        return BPF_CORE_READ(pipe, head) == BPF_CORE_READ(pipe, tail);
    if (file->type == FILE_UNIX)
        return !BPF_CORE_READ(receiver, sk_receive_queue.qlen);
    return file->type == FILE_EVENTFD;
}

// Records one end of a transfer, if the file is a channel.
__noinline int emit_on_channel(int type, __u64 ts, __u64 file_address, __u32 bytes, int flags)
{
    struct open_file file = {};
    if (!identify_file(file_address, &file) || !is_channel(&file))
        return 0;
    announce_file(file_address, &file);
    // Before the state is read, so that "empty" covers every send that had finished by then.
    if (!ts)
        ts = bpf_ktime_get_ns();
    struct tcp_sock *tcp = (struct tcp_sock *)file.object;
    bool outbound = type != RECORD_CONSUME;
    __u32 position = 0;
    if (file.type == FILE_TCP)
        position = outbound ? BPF_CORE_READ(tcp, write_seq) : BPF_CORE_READ(tcp, copied_seq);
    else if (is_empty(&file, outbound))
        flags |= TRANSFER_EMPTY;
    emit_transfer(type, ts, bpf_get_current_task(), file.key, position, bytes, flags);
    return 0;
}

static __always_inline __u64 written_file(struct task_struct *task, struct pt_regs *regs,
                                          enum call_class class)
{
    __u64 first = CALL_ARG0(regs), third = CALL_ARG2(regs);
    barrier_var(first);
    barrier_var(third);
    return file_at(task, class == CALL_SPLICE ? third : first);
}

// A send is recorded on entry, because its reader may finish before the call returns.
SEC("tp_btf/sys_enter")
int BPF_PROG(on_call, struct pt_regs *regs)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u8 *mark = mark_if_traced(task->pid);
    if (!mark)
        return 0;
    enum call_class class = class_of(regs);
    note_call_after_futex(mark, regs, class);
    if (on_runtime_call(task, mark, regs, class))
        return 0;
    if (is_write(class)) {
        emit_on_channel(RECORD_SEND, 0, written_file(task, regs, class), CALL_ARG2(regs),
                        class == CALL_WRITE ? 0 : TRANSFER_UNKNOWN_LENGTH);
    } else if (class == CALL_CONNECT) {
        struct connect_start *start = element(&connect_starts, (__u32)task->pid % CONNECT_SLOTS);
        if (start)
            *start = (struct connect_start){bpf_get_current_task(), bpf_ktime_get_ns()};
    } else if (class == CALL_EXIT_GROUP) {
        emit_transfer(RECORD_EXIT_GROUP, bpf_ktime_get_ns(), (__u64)task, 0, 0, 0, 0);
    }
    return 0;
}

static __always_inline void after_read(struct task_struct *task, struct pt_regs *regs,
                                       enum call_class class, long result)
{
    if ((class == CALL_RECVFROM && CALL_ARG3(regs) & MSG_PEEK) ||
        (class == CALL_RECVMSG && CALL_ARG2(regs) & MSG_PEEK) ||
        (class != CALL_RECVMSG && class != CALL_SPLICE && !CALL_ARG2(regs)))
        return;
    emit_on_channel(RECORD_CONSUME, 0, file_at(task, CALL_ARG0(regs)), result,
                    class == CALL_RECVMMSG ? TRANSFER_UNKNOWN_LENGTH
                    : result               ? 0
                                           : TRANSFER_CLOSING);
}

static __always_inline void after_mmap(struct task_struct *task, struct pt_regs *regs, long start)
{
    if (CALL_ARG3(regs) & MAP_ANONYMOUS)
        return;
    bool is_new = false, executable = CALL_ARG2(regs) & PROT_EXEC;
    __u64 file = file_at(task, CALL_ARG4(regs));
    __u64 key = executable ? code_file_key(file, &is_new) : file_key(file);
    if (executable && !is_described(key))
        announce_again(task);
    struct mapping_record *record =
        reserve(sizeof(*record), RECORD_MAPPING, bpf_ktime_get_ns(), (__u64)task);
    if (!record) {
        if (executable)
            announce_again(task);
        return;
    }
    record->head.flags = executable ? MAPPING_EXECUTABLE : 0;
    record->file = key;
    record->start = start;
    record->length = CALL_ARG1(regs);
    record->offset = CALL_ARG5(regs);
    bpf_ringbuf_submit(record, is_new ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
    // After the record, so that the collector unwinds the new version with the new code.
    __u64 *version = code_version(task);
    if (executable && version)
        __sync_fetch_and_add(version, 1);
}

static __always_inline void after_reap(struct task_struct *task, struct pt_regs *regs,
                                       enum call_class class, long result)
{
    __u32 pid = result;
    if (class == CALL_WAITID)
        bpf_probe_read_user(&pid, sizeof(pid), (void *)(CALL_ARG2(regs) + SIGINFO_PID_OFFSET));
    if (pid)
        emit_transfer(RECORD_REAP, bpf_ktime_get_ns(), (__u64)task, 0, 0, pid, 0);
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_return, struct pt_regs *regs, long result)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u8 *mark = mark_if_traced(task->pid);
    if (!mark)
        return 0;
    bool slept = *mark & MARK_SLEPT;
    if (slept)
        *mark &= ~MARK_SLEPT;
    enum call_class class = class_of(regs);

    if (is_write(class) && (class != CALL_WRITE || result != CALL_ARG2(regs)))
        emit_on_channel(RECORD_SENT, 0, written_file(task, regs, class), result > 0 ? result : 0,
                        class == CALL_SENDMMSG && result > 0 ? TRANSFER_UNKNOWN_LENGTH : 0);
    if (class == CALL_CONNECT && (!result || result == -EINPROGRESS)) {
        // The channel is known only now, but the peer may already have accepted.
        struct connect_start *start = element(&connect_starts, (__u32)task->pid % CONNECT_SLOTS);
        if (start && start->thread == bpf_get_current_task())
            emit_on_channel(RECORD_SEND, start->ts, file_at(task, CALL_ARG0(regs)), 0,
                            TRANSFER_OPENING);
    }
    if (result < 0)
        return 0;
    if (is_read(class) || class == CALL_SPLICE)
        after_read(task, regs, class, result);
    else if (class == CALL_ACCEPT)
        emit_on_channel(RECORD_CONSUME, 0, file_at(task, result), 0, TRANSFER_OPENING);
    else if (class == CALL_POLL && slept && result)
        after_poll(regs, result);
    else if (class == CALL_SELECT && slept && result)
        after_select(regs, result);
    else if (class == CALL_MMAP)
        after_mmap(task, regs, result);
    else if (class == CALL_WAIT4 || class == CALL_WAITID)
        after_reap(task, regs, class, result);
    return 0;
}

// Whether this acknowledgement is all that a small write was waiting for: an earlier small one was
// in flight, and neither window was full.
static __always_inline bool frees_held_write(struct tcp_sock *tcp, struct sk_buff *packet)
{
    enum { TCP_NAGLE_OFF = 1, TCP_NAGLE_CORK = 2 };
    __u32 written = BPF_CORE_READ(tcp, write_seq), unsent = written - BPF_CORE_READ(tcp, snd_nxt);
    if (!unsent || unsent >= BPF_CORE_READ(tcp, mss_cache) ||
        BPF_CORE_READ_BITFIELD_PROBED(tcp, nonagle) & (TCP_NAGLE_OFF | TCP_NAGLE_CORK))
        return false;
    __u32 small = BPF_CORE_READ(tcp, snd_sml), acknowledged = BPF_CORE_READ(tcp, snd_una);
    __u32 now_acknowledged = BPF_CORE_READ((struct tcp_skb_cb *)&packet->cb, ack_seq);
    return (int)(small - acknowledged) > 0 && (int)(now_acknowledged - small) >= 0 &&
           written - acknowledged <= BPF_CORE_READ(tcp, snd_wnd) &&
           BPF_CORE_READ(tcp, packets_out) < BPF_CORE_READ(tcp, snd_cwnd);
}

SEC("tp_btf/tcp_probe")
int BPF_PROG(on_tcp_segment, struct sock *sock, struct sk_buff *packet)
{
    struct sock *sk = (struct sock *)address_of(sock);
    __u8 *used = port_mark(sk);
    if (!used || !*used)
        return 0;
    __u32 range[2] = {}; // tcp_skb_cb begins with seq and end_seq
    bpf_core_read(range, sizeof(range), &packet->cb);
    if (range[0] != range[1])
        emit_transfer(RECORD_ARRIVE, bpf_ktime_get_ns(), 0, tcp_channel((__u64)sk, false), range[1],
                      range[1] - range[0], TRANSFER_BY_CHANNEL);
    else if (frees_held_write((struct tcp_sock *)sk, (struct sk_buff *)address_of(packet)))
        emit_transfer(RECORD_HELD, bpf_ktime_get_ns(), 0, tcp_channel((__u64)sk, true),
                      BPF_CORE_READ((struct tcp_sock *)sk, snd_nxt),
                      BPF_CORE_READ((struct tcp_sock *)sk, rtt_min.s[0].v), TRANSFER_BY_CHANNEL);
    return 0;
}

// An outsider has written to a server's Unix socket, which was empty. Since Linux 6.3.
SEC("tp_btf/sk_data_ready")
int BPF_PROG(on_unix_data, struct sock *sock)
{
    if (sock->__sk_common.skc_family != AF_UNIX || sock->sk_receive_queue.qlen != 1 ||
        sock->__sk_common.skc_state == TCP_LISTEN)
        return 0;
    __u64 sk = address_of(sock);
    struct unix_address *address = BPF_CORE_READ((struct unix_sock *)sk, addr);
    __u64 *served = address_mark(address);
    struct task_struct *task = bpf_get_current_task_btf();
    if (address && served && *served == (__u64)address && !mark_if_traced(task->pid))
        emit_transfer(RECORD_ARRIVE, bpf_ktime_get_ns(), 0, sk, 0, 0,
                      TRANSFER_BY_CHANNEL | TRANSFER_EMPTY);
    return 0;
}

// Both states are entered by the thread that closes, just before it sends the FIN.
SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_tcp_state, struct sock *sock, int old_state, int new_state)
{
    struct task_struct *task = bpf_get_current_task_btf();
    // So that the first requests are seen to arrive, before anything has been read.
    __u8 *used = new_state == TCP_LISTEN && mark_if_traced(task->pid)
                     ? port_mark((struct sock *)address_of(sock))
                     : NULL;
    if (used)
        *used = 1;
    if ((new_state != TCP_FIN_WAIT1 && new_state != TCP_LAST_ACK) || !mark_if_traced(task->pid))
        return 0;
    struct sock *sk = (struct sock *)address_of(sock);
    if (is_tcp(sk))
        emit_transfer(RECORD_SEND, bpf_ktime_get_ns(), (__u64)task, tcp_channel((__u64)sk, true),
                      BPF_CORE_READ((struct tcp_sock *)sk, write_seq), 1,
                      TRANSFER_BY_CHANNEL | TRANSFER_CLOSING);
    return 0;
}
