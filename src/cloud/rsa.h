/* RSA signatures over SHA-256 (PKCS #1 v1.5), as in RS256 and rsa-sha256. */
#pragma once

#include <openssl/evp.h>

#include "base/error.h"

/* Reads a private key in PEM, PKCS #1 or #8. `passphrase` may be NULL; none is ever prompted for.
 * An error never quotes the key. The caller frees it with EVP_PKEY_free(). */
EVP_PKEY *rsa_key_read(const char *pem, const char *passphrase, struct error *err);
/* The signature in base64 with padding, or NULL. The caller frees it. */
char *rsa_sign_base64(EVP_PKEY *key, const char *text, struct error *err);
