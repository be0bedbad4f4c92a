/* A console holds any bytes, and a reply holds text. */
#pragma once

#include "contract/cloud_io.h"

/* Makes the end of `bytes` the reply's console. A NUL, or what is not UTF-8, becomes U+FFFD. */
void console_text_set(struct cloud_reply *reply, const char *bytes, size_t size);
void console_text_set_base64(struct cloud_reply *reply, const char *base64);
