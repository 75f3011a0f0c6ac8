#pragma once

// Gives SQLite a quicker heap than ASan's, where reading schemas took half of a search's time. What
// SQLite has freed is still poisoned. Call it before SQLite is used, in a program with one thread.
void use_quick_sqlite_heap(void);
