// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Open files. Each gets a key, and is described to the collector the first time the key is used.
// A channel is one direction of a pipe, socket or eventfd; both ends compute the same channel key.
#pragma once

#include "scope.bpf.h"

enum { SEEN_FILES = 1 << 16, MAX_PATH_DEPTH = 32 };

SHARED_ARRAY(seen_files, __u64, SEEN_FILES);

// Local TCP ports of traced sockets. Connections not yet accepted share their listener's.
struct port_marks {
    __u8 used[1 << 16];
};

SHARED_ARRAY(ports, struct port_marks, 1);

// The same for Unix sockets, whose connections share their listener's address.
enum { SERVED_ADDRESSES = 4096 };
SHARED_ARRAY(served_addresses, __u64, SERVED_ADDRESSES);

static __always_inline __u64 *address_mark(const struct unix_address *address)
{
    return element(&served_addresses, hash_mix(1, (__u64)address) % SERVED_ADDRESSES);
}

struct open_file {
    __u64 key;
    __u64 object; // the pipe, the sock, or an anonymous file's state
    __u64 peer;   // the other Unix sock
    __u64 type;
};

static __always_inline __u64 file_at(struct task_struct *task, __u32 descriptor)
{
    struct fdtable *table = task->files->fdt;
    __u64 file = 0;
    if (descriptor < table->max_fds)
        read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + descriptor);
    return file;
}

static __always_inline void read_addresses(struct sock *sk, __u8 *local, __u8 *remote)
{
    if (BPF_CORE_READ(sk, __sk_common.skc_family) == AF_INET6 &&
        bpf_core_field_exists(sk->__sk_common.skc_v6_daddr)) {
        bpf_core_read(local, 16, &sk->__sk_common.skc_v6_rcv_saddr);
        bpf_core_read(remote, 16, &sk->__sk_common.skc_v6_daddr);
        return;
    }
    local[10] = local[11] = remote[10] = remote[11] = 0xff;
    bpf_core_read(local + 12, 4, &sk->__sk_common.skc_rcv_saddr);
    bpf_core_read(remote + 12, 4, &sk->__sk_common.skc_daddr);
}

static __always_inline __u16 local_port(struct sock *sk)
{
    // Unlike skc_num, this outlives the connection, so a last read still finds its channel.
    return bpf_ntohs(BPF_CORE_READ((struct inet_sock *)sk, inet_sport));
}

static __always_inline __u16 remote_port(struct sock *sk)
{
    return bpf_ntohs(BPF_CORE_READ(sk, __sk_common.skc_dport));
}

__noinline __u64 tcp_channel(__u64 sock_address, int outbound)
{
    struct sock *sk = (struct sock *)sock_address;
    __u64 local[2] = {}, remote[2] = {};
    read_addresses(sk, (__u8 *)local, (__u8 *)remote);
    __u64 here = hash_mix(hash_mix(local_port(sk), local[0]), local[1]);
    __u64 there = hash_mix(hash_mix(remote_port(sk), remote[0]), remote[1]);
    return outbound ? hash_mix(hash_mix(1, here), there) : hash_mix(hash_mix(1, there), here);
}

static __always_inline bool is_tcp(struct sock *sk)
{
    __u16 family = BPF_CORE_READ(sk, __sk_common.skc_family);
    return (family == AF_INET || family == AF_INET6) &&
           BPF_CORE_READ(sk, sk_protocol) == IPPROTO_TCP &&
           BPF_CORE_READ(sk, sk_type) == SOCK_STREAM;
}

static __always_inline __u8 *port_mark(struct sock *sk)
{
    struct port_marks *marks = element(&ports, 0);
    __u64 port = local_port(sk);
    barrier_var(port);
    return marks ? &marks->used[port & 0xffff] : NULL;
}

static __always_inline void describe_socket(struct file_record *record, struct open_file *file)
{
    struct sock *sk = (struct sock *)file->object;
    struct socket_addresses *socket = &record->socket;
    __builtin_memset(socket, 0, sizeof(*socket));
    socket->family = BPF_CORE_READ(sk, __sk_common.skc_family);
    socket->type = BPF_CORE_READ(sk, sk_type);
    socket->protocol = BPF_CORE_READ(sk, sk_protocol);
    socket->listening = BPF_CORE_READ(sk, __sk_common.skc_state) == TCP_LISTEN;
    if (file->type == FILE_UNIX) {
        struct unix_sock *peer = (struct unix_sock *)file->peer;
        struct unix_address *own = BPF_CORE_READ((struct unix_sock *)sk, addr);
        struct unix_address *name = own ?: BPF_CORE_READ(peer, addr);
        __u64 length = BPF_CORE_READ(name, len) - sizeof(__u16);
        barrier_var(length);
        if (length <= sizeof(socket->unix_name))
            bpf_core_read(socket->unix_name, length, &name->name[0].sun_path);
        socket->accepted = own && file->peer;
        __u64 *served = address_mark(own);
        if (own && served)
            *served = (__u64)own;
        socket->peer_pid = visible_pid((__u64)BPF_CORE_READ(sk, sk_peer_pid));
        socket->peer_inode = BPF_CORE_READ((struct sock *)peer, sk_socket, file, f_inode, i_ino);
        record->outbound = file->peer;
    } else if (socket->family == AF_INET || socket->family == AF_INET6) {
        read_addresses(sk, socket->local, socket->remote);
        socket->local_port = local_port(sk);
        socket->remote_port = remote_port(sk);
    }
    if (file->type == FILE_TCP) {
        // Only a copy of a listener has a backlog limit.
        socket->accepted = BPF_CORE_READ(sk, sk_max_ack_backlog) && !socket->listening;
        record->inbound = tcp_channel(file->object, false);
        record->outbound = tcp_channel(file->object, true);
        __u8 *used = port_mark(sk);
        if (used)
            *used = 1;
    }
}

static __always_inline void describe_path(struct reversed_path *path, struct file *file)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct dentry *root = BPF_CORE_READ(task, fs, root.dentry);
    struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
    struct mount *mount =
        (void *)BPF_CORE_READ(file, f_path.mnt) - bpf_core_field_offset(struct mount, mnt);
    // Kept in the record, where the verifier does not track it, so that its states merge.
    volatile __u32 *length = &path->length;
    *length = 0;
    path->complete = true;
    for (int depth = 0; depth < MAX_PATH_DEPTH; depth++) {
        if (dentry == root)
            return;
        if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
            struct mount *above = BPF_CORE_READ(mount, mnt_parent);
            if (above == mount)
                return;
            dentry = BPF_CORE_READ(mount, mnt_mountpoint);
            mount = above;
            continue;
        }
        __u64 used = *length;
        if (used >= MAX_PATH_BYTES)
            break;
        long copied = bpf_probe_read_kernel_str(&path->components[used], MAX_NAME_BYTES,
                                                BPF_CORE_READ(dentry, d_name.name));
        struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
        if (copied <= 0)
            break;
        *length = used + copied;
        if (parent == dentry)
            break;
        dentry = parent;
    }
    path->complete = false;
}

static __always_inline __u64 modified_ns(struct inode *inode)
{
    struct inode___before_6_11 *older = (void *)inode;
    struct inode___before_6_7 *oldest = (void *)inode;
    const __u64 second = 1000000000;
    if (bpf_core_field_exists(inode->i_mtime_sec))
        return BPF_CORE_READ(inode, i_mtime_sec) * second + BPF_CORE_READ(inode, i_mtime_nsec);
    if (bpf_core_field_exists(older->__i_mtime))
        return BPF_CORE_READ(older, __i_mtime.tv_sec) * second +
               BPF_CORE_READ(older, __i_mtime.tv_nsec);
    return BPF_CORE_READ(oldest, i_mtime.tv_sec) * second + BPF_CORE_READ(oldest, i_mtime.tv_nsec);
}

static __always_inline bool is_described(__u64 key)
{
    __u64 *seen = element(&seen_files, key % SEEN_FILES);
    return !key || (seen && *seen == key);
}

// Sends the description unless the collector has it. Returns whether it was new.
__noinline int announce_file(__u64 file_address, struct open_file *file)
{
    if (!file)
        return false;
    __u64 *seen = element(&seen_files, file->key % SEEN_FILES);
    if (!seen || *seen == file->key)
        return false;
    struct file_record *record = reserve(sizeof(*record), RECORD_FILE, bpf_ktime_get_ns(), 0);
    if (!record)
        return false;
    struct inode *inode = BPF_CORE_READ((struct file *)file_address, f_inode);
    record->key = file->key;
    record->type = file->type;
    record->inbound = record->outbound = file->type == FILE_UNIX ? file->object : file->key;
    record->identity.inode = BPF_CORE_READ(inode, i_ino);
    record->identity.size = BPF_CORE_READ(inode, i_size);
    record->identity.mtime_ns = modified_ns(inode);
    if (file->type >= FILE_UNIX)
        describe_socket(record, file);
    else
        describe_path(&record->path, (struct file *)file_address);
    submit(record);
    *seen = file->key;
    return true;
}

static __always_inline void identify_socket(struct open_file *file, struct socket *socket)
{
    struct sock *sk = BPF_CORE_READ(socket, sk);
    file->object = (__u64)sk;
    // Connecting changes the key, so the socket is described again with its peer.
    if (BPF_CORE_READ(sk, __sk_common.skc_family) == AF_UNIX) {
        file->type = FILE_UNIX;
        file->peer = (__u64)BPF_CORE_READ((struct unix_sock *)sk, peer);
        file->key = hash_mix(file->key, file->peer);
    } else {
        file->type = is_tcp(sk) ? FILE_TCP : FILE_SOCKET;
        file->key = hash_mix(file->key, remote_port(sk));
    }
}

// Fills in the key and type, and sends nothing.
__noinline int identify_file(__u64 file_address, struct open_file *file)
{
    struct file *opened = (struct file *)file_address;
    if (!file || !opened)
        return false;
    struct inode *inode = BPF_CORE_READ(opened, f_inode);
    __u32 format = BPF_CORE_READ(inode, i_mode) & S_IFMT;
    file->object = (__u64)BPF_CORE_READ(opened, private_data);
    file->peer = 0;
    __u64 filesystem =
        format == S_IFIFO || format == S_IFSOCK ? 0 : BPF_CORE_READ(inode, i_sb, s_magic);
    file->key = hash_mix(hash_mix(1, (__u64)inode), BPF_CORE_READ(inode, i_ino));
    if (format == S_IFIFO) {
        file->type = FILE_PIPE;
    } else if (format == S_IFSOCK) {
        identify_socket(file, (struct socket *)file->object);
    } else if (filesystem == PID_FS_MAGIC) {
        file->type = FILE_PIDFD;
    } else if (filesystem == ANON_INODE_FS_MAGIC) {
        __u64 name = 0;
        read_kernel(&name, sizeof(name), BPF_CORE_READ(opened, f_path.dentry, d_name.name));
        file->type = name == 0x6466746e6576655bULL /* "[eventfd" */ ? FILE_EVENTFD : FILE_ANONYMOUS;
        file->key = hash_mix(hash_mix(1, file->object), name);
    } else {
        file->type = format == S_IFCHR ? FILE_DEVICE : FILE_REGULAR;
        file->key = hash_mix(file->key, BPF_CORE_READ(opened, f_path.dentry, d_name.hash));
    }
    return true;
}

// The key of an open file, which the collector can look up; 0 for none.
__noinline __u64 file_key(__u64 file_address)
{
    struct open_file file = {};
    if (identify_file(file_address, &file))
        announce_file(file_address, &file);
    return file.key;
}

// The same for a file of code, whose key also changes when it is rewritten.
static __always_inline __u64 code_file_key(__u64 file_address, bool *is_new)
{
    struct open_file file = {};
    if (!identify_file(file_address, &file) || file.type != FILE_REGULAR)
        return 0;
    file.key = hash_mix(file.key, modified_ns(BPF_CORE_READ((struct file *)file_address, f_inode)));
    *is_new = announce_file(file_address, &file);
    return file.key;
}
