// What the commands share: flags, errors and safe output.
#pragma once

#include <stdio.h>

#include "causal/analysis.h"
#include "store/progress.h"

enum { EXIT_USAGE = 2 };

struct command {
    const char *name;
    const char *usage;   // after the name
    const char *summary; // one line
    const char *help;    // details and examples, or NULL
    int (*run)(const struct command *command, char **arguments);
};

extern const struct command record_command, report_command, path_command, requests_command,
    locks_command, serve_command, sql_command, export_command, whatif_command, experiment_command,
    diff_command, finish_command, doctor_command;

// options.c

// Removes the flags from *arguments, a copy for g_strfreev() whose first word is the command's
// name. With `subject`, also takes --actor, --request, --from and --to. Exits after --help.
// With `stop_at_operand`, whatever follows the first operand is left alone.
bool parse_options(const struct command *command, const GOptionEntry *entries,
                   struct subject_choice *subject, bool stop_at_operand, char ***arguments,
                   GError **error);
void subject_choice_clear(struct subject_choice *choice);

// analysis_open(), with advice if the user had to wait for an unfinished trace.
struct analysis *open_trace(const char *path, GError **error);
// For commands of the form `FILE [SUBJECT] [flags]`.
struct analysis *open_subject(const struct command *command, const GOptionEntry *entries,
                              char **arguments, struct subject *subject, GError **error);

// delays.c

// An array of struct delay, which frees their names. `lists` may be NULL.
GArray *parse_delays(char **lists, GError **error);

// terminal.c

// Control characters are written as escapes, so text from a trace cannot drive the terminal.
char *printable(const char *text);
void print_text(FILE *out, const char *text);
// Prints the text and a newline, and empties it.
void flush_line(FILE *out, GString *text);
// Right-aligned in ten columns; `-` if it is negative.
void print_duration_cell(FILE *out, int64_t ns);
// One line on standard error.
void tell(const char *message);
// Prints the error, and returns the exit status that it calls for.
int complain(const struct command *command, const GError *error);
// The exit status after writing results to `out`, which this flushes.
int finish_output(const struct command *command, FILE *out, struct analysis *analysis);

// long_work.c

// From now on phases are shown on standard error, if that is a terminal.
void progress_to_terminal(void);
// Before anything else is written there.
void progress_erase(void);
// Whether any work has taken long enough for that.
bool progress_was_shown(void);
// As nohup arranges for SIGHUP.
bool is_ignored(int signal);
// From now on a signal that ends the process first removes its temporary files.
void stop_cleanly_at_signals(void);
// What to say then; NULL for nothing.
void tell_if_stopped(const char *message);

// serve.c

// Prints the URL, and returns at Ctrl-C. `baselines` may be NULL.
bool serve_until_stopped(const char *path, char **baselines, unsigned port, bool in_browser,
                         FILE *url_out, GError **error);

// report_text.c

// `file` is the trace, for the commands that the report suggests.
void print_report(FILE *out, const char *report_document, const char *file);
// A space, then the word as a shell would need it.
void print_word(FILE *out, const char *word);

typedef struct subject_choice subject_choice_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(subject_choice_t, subject_choice_clear)
