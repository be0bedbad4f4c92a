/* Makes a boot script that is too long for a cloud's user data shorter. */
#pragma once

#include <glib.h>

/* A script that unpacks this one and runs it. The caller frees it. */
char *boot_script_pack(const GString *script);
