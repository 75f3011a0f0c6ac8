// Temporary files and folders, listed so that a signal handler can remove them.
#pragma once

#include <glib.h>

// As g_mkstemp_full(), private to the user.
int temporary_file(char *name_template);
// As g_dir_make_tmp().
char *temporary_folder(GError **error);
// For a file that is about to be made in such a folder.
void temporary_expect(const char *path);
// Takes it off the list, with whatever is inside it, once it has been removed or renamed.
void temporary_forget(const char *path);

// Safe in a signal handler, while no other thread is changing the list.
void temporaries_remove(void);
