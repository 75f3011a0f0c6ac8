// Who the recorder and its command run as.
#pragma once

#include "store/db.h"

bool has_capability(int capability);

// The user that become_invoking_user() makes a process.
unsigned invoking_user(void);

// Becomes the user who ran sudo, if it was sudo that made this process root.
// `with_environment` also restores that user's HOME, USER and LOGNAME.
bool become_invoking_user(bool with_environment, GError **error);

// A new temporary folder that belongs to that user. `pattern` ends in XXXXXX.
char *make_users_folder(const char *pattern, GError **error);

// Becomes the invoking user, and gives up every capability that writing the trace does not need.
bool drop_privileges(GError **error);
