#include "daemon/boot_output.h"

#include <string.h>

#include "base/text.h"
#include "daemon/known_secrets.h"

#define ESCAPE '\033'
#define MAX_STEP_BYTES 32
#define PROOF_DIGITS 32
/* A cloud's console is cut at a whole character, so a full one may be this much shorter. */
#define LONGEST_CHARACTER_BYTES 4

static const char *skip_between(const char *at, const char *end, char low, char high)
{
    while (at < end && *at >= low && *at <= high)
        at++;
    return at;
}

/* From just after the escape character. Of a sequence that carries text, the text stays. */
static const char *skip_escape(const char *at, const char *end)
{
    if (at < end && *at == '[')
        at = skip_between(at + 1, end, '0', '?');
    at = skip_between(at, end, ' ', '/');
    return at < end && *at >= '0' && *at <= '~' ? at + 1 : at;
}

static void end_line(GString *text, GString *line)
{
    g_autofree char *printable = text_printable(line->str, G_MAXSIZE);
    g_string_append(text, printable);
    g_string_append_c(text, '\n');
    g_string_truncate(line, 0);
}

static GString *plain_lines(struct span bytes)
{
    GString *text = g_string_new(NULL);
    g_autoptr(GString) line = g_string_new(NULL);
    for (const char *at = bytes.start; at < bytes.end;) {
        char byte = *at++;
        bool more_of_line_end = at < bytes.end && (*at == '\n' || *at == '\r');
        if (byte == ESCAPE)
            at = skip_escape(at, bytes.end);
        else if (byte == '\n' || (byte == '\r' && !more_of_line_end && line->len > 0))
            end_line(text, line);
        else if (byte != '\r' && byte != '\0')
            g_string_append_c(line, byte);
    }
    if (line->len > 0)
        end_line(text, line);
    return text;
}

char *boot_output_clean(const struct config *config, struct span bytes, bool cut)
{
    GString *text = plain_lines(bytes);
    struct secrets *secrets = known_secrets(config);
    secrets_scrub_output(secrets, text);
    secrets_free(secrets);
    /* Where the first line is the only one, its first word has to do. */
    size_t first = strcspn(text->str, "\n");
    if (cut && text->len > 0)
        g_string_erase(text, 0,
                       (gssize)(first + 1 < text->len ? first : strcspn(text->str, " \n")) + 1);
    return g_string_free(text, FALSE);
}

void boot_output_clean_console(const struct config *config, struct cloud_reply *reply)
{
    g_autofree char *raw = reply->console;
    if (raw)
        reply->console =
            boot_output_clean(config, span_of(raw),
                              strlen(raw) + LONGEST_CHARACTER_BYTES > (size_t)MAX_CONSOLE_BYTES);
}

static bool consists_of(const char *text, const char *letters, size_t least, size_t most)
{
    size_t length = text ? strspn(text, letters) : 0;
    return length >= least && length <= most && !text[length];
}

int boot_report_read(struct boot_report *report, const char *step, const char *status,
                     const char *proof, struct error *err)
{
    guint64 number = 0;
    if (!consists_of(step, G_CSET_a_2_z G_CSET_DIGITS "-", 1, MAX_STEP_BYTES))
        return error_set(err, ERROR_INVALID,
                         "Freshet-Step must have 1 to %d lower-case letters, digits and dashes",
                         MAX_STEP_BYTES);
    if (!status || !g_ascii_string_to_unsigned(status, 10, 1, 255, &number, NULL))
        return error_set(err, ERROR_INVALID, "Freshet-Status must be an exit status from 1 to 255");
    if (proof && !consists_of(proof, G_CSET_DIGITS "abcdef", PROOF_DIGITS, PROOF_DIGITS))
        return error_set(err, ERROR_INVALID, "Freshet-Proof must have %d lower-case hex digits",
                         PROOF_DIGITS);
    *report = (struct boot_report){(char *)step, (int)number, .proof = (char *)proof};
    return 0;
}
