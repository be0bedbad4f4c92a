/* The INI files in which the clouds' own tools keep credentials. */
#pragma once

#include "base/error.h"

/* `text` is from file_read_text(). Sets `*settings` to the profile's, with their keys in lower
 * case, for the caller to free; or to NULL if there is no such profile. Fails, naming the line but
 * not quoting it, where passing over a mistake could lead to another identity. */
int ini_profile(const char *text, const char *profile, GHashTable **settings, struct error *err);
