// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The kernel fields that the programs read. libbpf relocates them against the running kernel's BTF.
#pragma once

typedef unsigned char __u8;
typedef short __s16;
typedef unsigned short __u16;
typedef int __s32;
typedef unsigned int __u32;
typedef long long __s64;
typedef unsigned long long __u64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;
typedef _Bool bool;
enum { false, true };

enum {
    BPF_MAP_TYPE_ARRAY = 2,
    BPF_MAP_TYPE_PERF_EVENT_ARRAY = 4,
    BPF_MAP_TYPE_PERCPU_ARRAY = 6,
    BPF_MAP_TYPE_LRU_HASH = 9,
    BPF_MAP_TYPE_RINGBUF = 27
};
enum { BPF_F_MMAPABLE = 1 << 10, BPF_RB_NO_WAKEUP = 1, BPF_RB_FORCE_WAKEUP = 2 };
enum { BPF_RB_AVAIL_DATA = 0 };

enum { TASK_UNINTERRUPTIBLE = 2, TASK_STOPPED = 4, TASK_TRACED = 8, TASK_DEAD = 0x80 };
enum { PF_EXITING = 4, PF_IO_WORKER = 0x10, PF_KTHREAD = 0x200000, CLONE_THREAD = 0x10000 };
enum { S_IFMT = 0170000, S_IFSOCK = 0140000, S_IFREG = 0100000, S_IFBLK = 060000 };
enum { S_IFDIR = 040000, S_IFCHR = 020000, S_IFIFO = 010000, ANON_INODE_FS_MAGIC = 0x09041934 };
enum { PID_FS_MAGIC = 0x50494446 };
enum { AF_UNIX = 1, AF_INET = 2, AF_INET6 = 10, SOCK_STREAM = 1, IPPROTO_TCP = 6, MSG_PEEK = 2 };
enum { TCP_FIN_WAIT1 = 4, TCP_LAST_ACK = 9, TCP_LISTEN = 10 };
enum { PROT_EXEC = 4, MAP_ANONYMOUS = 0x20, POLLIN = 1, POLLOUT = 4, EINPROGRESS = 115 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#ifdef __TARGET_ARCH_x86
struct pt_regs {
    unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    unsigned long orig_ax, ip, cs, flags, sp;
};
struct thread_struct {
    unsigned long fsbase;
};
#else
struct pt_regs {
    __u64 regs[31], sp, pc, pstate, orig_x0;
    __s32 syscallno;
};
struct thread_struct {
    struct {
        unsigned long tp_value;
    } uw;
};
#endif

struct list_head {
    struct list_head *next, *prev;
};
struct ns_common {
    unsigned int inum;
};
struct pid_namespace {
    struct ns_common ns;
};
struct upid {
    int nr;
    struct pid_namespace *ns;
};
struct pid {
    unsigned int level;
    struct upid numbers[1];
};
typedef struct {
    unsigned long sig[1];
} sigset_t;
struct sigpending {
    sigset_t signal;
};
struct signal_struct {
    struct sigpending shared_pending;
};
struct kernfs_node {
    __u64 id;
};
struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};
struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};
struct css_set {
    struct cgroup *dfl_cgrp;
};

struct qstr {
    __u32 hash;
    const unsigned char *name;
};
struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
};
struct vfsmount {
    struct dentry *mnt_root;
};
struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};
struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};
struct super_block {
    unsigned long s_magic;
};
struct timespec64 {
    __s64 tv_sec;
    long tv_nsec;
};
struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    long long i_size;
    __s64 i_mtime_sec;
    __u32 i_mtime_nsec;
};
struct inode___before_6_11 {
    struct timespec64 __i_mtime;
};
struct inode___before_6_7 {
    struct timespec64 i_mtime;
};
struct file {
    struct path f_path;
    struct inode *f_inode;
    void *private_data;
};
struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};
struct files_struct {
    struct fdtable *fdt;
};
struct fs_struct {
    struct path root;
};
struct pipe_inode_info {
    unsigned int head, tail;
};
struct eventpoll {
    struct list_head rdllist;
};
struct epoll_filefd {
    struct file *file;
};
struct epoll_event {
    __u32 events;
};
struct epitem {
    struct list_head rdllink;
    struct epoll_filefd ffd;
    struct epoll_event event;
};
struct io_kiocb {
    struct io_ring_ctx *ctx;
    struct file *file;
};

struct in6_addr {
    __u8 bytes[16];
};
struct sock_common {
    __be32 skc_daddr, skc_rcv_saddr;
    __be16 skc_dport;
    __u16 skc_num;
    unsigned short skc_family;
    unsigned char skc_state;
    struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};
struct sk_buff_head {
    __u32 qlen;
};
struct sock {
    struct sock_common __sk_common;
    struct sk_buff_head sk_receive_queue;
    __u16 sk_type, sk_protocol;
    __u32 sk_max_ack_backlog;
    struct pid *sk_peer_pid;
    struct socket *sk_socket;
};
struct socket {
    struct file *file;
    struct sock *sk;
};
struct inet_sock {
    __be16 inet_sport;
};
struct minmax_sample {
    __u32 v;
};
struct minmax {
    struct minmax_sample s[3];
};
struct tcp_skb_cb {
    __u32 ack_seq;
};
struct tcp_sock {
    __u32 snd_nxt, snd_una, snd_sml, snd_wnd, snd_cwnd, mss_cache, packets_out;
    __u8 nonagle : 4;
    struct minmax rtt_min;
    __u32 copied_seq, write_seq;
};
struct sockaddr_un {
    char sun_path[108];
};
struct unix_address {
    int len;
    struct sockaddr_un name[];
};
struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};
struct sk_buff {
    char cb[48];
};

struct hrtimer_clock_base {
    __s64 offset;
};
struct hrtimer {
    __s64 _softexpires;
    struct hrtimer_clock_base *base;
};

struct mm_struct {
    unsigned long start_stack, arg_start, arg_end;
    unsigned long saved_auxv[1];
    struct file *exe_file;
};
struct cfs_rq {
    int throttle_count;
};
struct sched_entity {
    struct cfs_rq *cfs_rq;
};
struct task_struct {
    struct sched_entity se;
    _Bool throttled;
    unsigned int __state;
    unsigned int flags;
    int on_cpu, prio;
    int exit_state, exit_code;
    unsigned in_iowait : 1;
    struct mm_struct *mm;
    int pid, tgid;
    struct task_struct *group_leader, *real_parent;
    struct pid *thread_pid;
    __u64 start_time, self_exec_id;
    unsigned long min_flt, maj_flt;
    char comm[16];
    struct fs_struct *fs;
    struct files_struct *files;
    struct signal_struct *signal;
    sigset_t blocked;
    struct sigpending pending;
    struct css_set *cgroups;
    struct thread_struct thread;
};
struct bpf_iter__task {
    struct task_struct *task;
};

#pragma clang attribute pop

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

static __always_inline struct pt_regs *user_registers(struct task_struct *task)
{
    return (struct pt_regs *)bpf_task_pt_regs(task);
}

#ifdef __TARGET_ARCH_x86
static __always_inline bool is_64_bit(const struct pt_regs *regs)
{
    return (__u16)regs->cs == 0x33;
}
#define CALL_NUMBER(regs) ((int)(regs)->orig_ax)
#define CALL_ARG0(regs) ((regs)->di)
#define CALL_ARG1(regs) ((regs)->si)
#define CALL_ARG2(regs) ((regs)->dx)
#define CALL_ARG3(regs) ((regs)->r10)
#define CALL_ARG4(regs) ((regs)->r8)
#define CALL_ARG5(regs) ((regs)->r9)
#define USER_PC(regs) ((regs)->ip)
#define USER_LINK(regs) 0
#define USER_FRAME(regs) ((regs)->bp)
#define THREAD_POINTER(task) ((task)->thread.fsbase)

static __always_inline void copy_registers(__u64 *to, const struct pt_regs *regs)
{
    to[0] = regs->ax, to[1] = regs->dx, to[2] = regs->cx, to[3] = regs->bx;
    to[4] = regs->si, to[5] = regs->di, to[6] = regs->bp, to[7] = regs->sp;
    to[8] = regs->r8, to[9] = regs->r9, to[10] = regs->r10, to[11] = regs->r11;
    to[12] = regs->r12, to[13] = regs->r13, to[14] = regs->r14, to[15] = regs->r15;
    to[16] = regs->ip;
}
#else
static __always_inline bool is_64_bit(const struct pt_regs *regs)
{
    return !(regs->pstate & 0x10);
}
#define CALL_NUMBER(regs) ((regs)->syscallno)
#define CALL_ARG0(regs) ((regs)->orig_x0)
#define CALL_ARG1(frame) ((frame)->regs[1])
#define CALL_ARG2(frame) ((frame)->regs[2])
#define CALL_ARG3(frame) ((frame)->regs[3])
#define CALL_ARG4(frame) ((frame)->regs[4])
#define CALL_ARG5(frame) ((frame)->regs[5])
#define USER_PC(regs) ((regs)->pc)
#define USER_LINK(frame) ((frame)->regs[30])
#define USER_FRAME(frame) ((frame)->regs[29])
#define THREAD_POINTER(task) ((task)->thread.uw.tp_value)

static __always_inline void copy_registers(__u64 *to, const struct pt_regs *regs)
{
    bpf_probe_read_kernel(to, 33 * sizeof(__u64), regs);
}
#endif
