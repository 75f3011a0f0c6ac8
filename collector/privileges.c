#include "collector/privileges.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct __user_cap_header_struct own_capabilities = {_LINUX_CAPABILITY_VERSION_3, 0};

bool has_capability(int capability)
{
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &own_capabilities, sets);
    return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

static bool id_from_sudo(const char *variable, guint64 *id)
{
    const char *text = g_getenv(variable);
    return text && g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX - 1, id, NULL);
}

unsigned invoking_user(void)
{
    guint64 uid;
    return getuid() == 0 && id_from_sudo("SUDO_UID", &uid) ? uid : getuid();
}

bool become_invoking_user(bool with_environment, GError **error)
{
    guint64 uid, gid;
    if (getuid() != 0 || !id_from_sudo("SUDO_UID", &uid) || !uid)
        return true;
    const struct passwd *user = getpwuid(uid);
    if (!id_from_sudo("SUDO_GID", &gid))
        gid = user ? user->pw_gid : uid;
    if (user && with_environment) {
        g_setenv("HOME", user->pw_dir, true);
        g_setenv("USER", user->pw_name, true);
        g_setenv("LOGNAME", user->pw_name, true);
    }
    if ((user ? initgroups(user->pw_name, gid) : setgroups(0, NULL)) < 0 ||
        setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
        return fail(error, "cannot become user %u: %s", (unsigned)uid, g_strerror(errno));
    return true;
}

char *make_users_folder(const char *pattern, GError **error)
{
    g_autofree char *folder = g_dir_make_tmp(pattern, error);
    guint64 uid;
    if (folder && getuid() == 0 && id_from_sudo("SUDO_UID", &uid) && lchown(folder, uid, -1) < 0) {
        fail(error, "cannot give %s to user %u: %s", folder, (unsigned)uid, g_strerror(errno));
        rmdir(folder);
        return NULL;
    }
    return g_steal_pointer(&folder);
}

bool drop_privileges(GError **error)
{
    if (!become_invoking_user(false, error))
        return false;
    // Root expects to write its trace in anyone's folder.
    uint32_t kept =
        getuid() == 0 && has_capability(CAP_DAC_OVERRIDE) ? CAP_TO_MASK(CAP_DAC_OVERRIDE) : 0;
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{kept, kept, 0}};
    // Not dumpable, so that the traced program cannot reach the broker through this process.
    if (syscall(SYS_capset, &own_capabilities, sets) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail(error, "cannot drop privileges: %s", g_strerror(errno));
    return true;
}
