/* Makes what an instance has written safe to store and to show. */
#pragma once

#include "base/span.h"
#include "engine/boot_failure.h"

/* Lines of valid UTF-8, with no escape sequence, no control character and no known secret. If the
 * bytes were `cut` from more, their first line goes, since it may hold the end of a secret. The
 * caller frees it. */
char *boot_output_clean(const struct config *config, struct span bytes, bool cut);
/* Does that to the reply's console, if it has one. */
void boot_output_clean_console(const struct config *config, struct cloud_reply *reply);

/* Fills all but the output from a request's headers, which it borrows. Any may be NULL. */
int boot_report_read(struct boot_report *report, const char *step, const char *status,
                     const char *proof, struct error *err);
