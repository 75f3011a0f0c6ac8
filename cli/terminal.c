#include <errno.h>

#include "causal/units.h"
#include "cli/cli.h"

// These reorder the text around them.
static bool is_direction_override(gunichar character)
{
    return (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

char *printable(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *safe = g_string_new(NULL);
    for (const char *next = valid; *next; next = g_utf8_next_char(next)) {
        gunichar character = g_utf8_get_char(next);
        if (character == '\n' || character == '\t')
            g_string_append(safe, character == '\n' ? "\\n" : "\\t");
        else if (g_unichar_iscntrl(character) || is_direction_override(character))
            g_string_append_printf(safe, character > 0xff ? "\\u%04x" : "\\x%02x", character);
        else
            g_string_append_unichar(safe, character);
    }
    return g_string_free(safe, false);
}

void print_text(FILE *out, const char *text)
{
    g_autofree char *safe = printable(text);
    fputs(safe, out);
}

void flush_line(FILE *out, GString *text)
{
    print_text(out, text->str);
    fputc('\n', out);
    g_string_truncate(text, 0);
}

void print_duration_cell(FILE *out, int64_t ns)
{
    struct short_text time = ns < 0 ? (struct short_text){"-"} : format_duration(ns);
    fprintf(out, "%*s%s", (int)MAX(10 - g_utf8_strlen(time.text, -1), 0), "", time.text);
}

void tell(const char *message)
{
    g_autofree char *safe = printable(message);
    progress_erase();
    fprintf(stderr, "whywait: %s\n", safe);
}

int complain(const struct command *command, const GError *error)
{
    tell(error->message);
    if (!g_error_matches(error, WHYWAIT_ERROR, ERROR_USAGE))
        return EXIT_FAILURE;
    fprintf(stderr, "Usage: whywait %s %s\n", command->name, command->usage);
    return EXIT_USAGE;
}

int finish_output(const struct command *command, FILE *out, struct analysis *analysis)
{
    g_autoptr(GError) error = NULL;
    if (fflush(out) || ferror(out))
        fail(&error, "cannot write the output: %s", g_strerror(errno));
    else if (!db_check(analysis->db, &error))
        g_prefix_error(&error, "%s is damaged: ", analysis->source);
    return error ? complain(command, error) : EXIT_SUCCESS;
}
