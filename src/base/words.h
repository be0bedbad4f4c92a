/* Lists of byte strings, such as a command's arguments, as text that JSON carries unchanged. */
#pragma once

/* `words` ends with NULL. The caller frees the result. */
char *words_pack(const char *const *words);
/* For g_strfreev(). NULL if `text` is NULL, or not what words_pack() makes. */
char **words_unpack(const char *text);
