#include "cloud/rsa.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdbool.h>
#include <string.h>

EVP_PKEY *rsa_key_read(const char *pem, const char *passphrase, struct error *err)
{
    BIO *input = BIO_new_mem_buf(pem, -1);
    /* Given NULL, OpenSSL would ask the terminal. */
    EVP_PKEY *key =
        PEM_read_bio_PrivateKey(input, NULL, NULL, (char *)(passphrase ? passphrase : ""));
    BIO_free(input);
    ERR_clear_error();
    if (key && EVP_PKEY_base_id(key) == EVP_PKEY_RSA)
        return key;
    EVP_PKEY_free(key);
    if (strstr(pem, "-----BEGIN") &&
        !g_regex_match_simple("-----END[^-]*-----", pem, G_REGEX_RAW, 0))
        error_set(err, ERROR_INVALID, "the key is cut off before its END line");
    else if (strstr(pem, "ENCRYPTED"))
        error_set(err, ERROR_INVALID, "the key's passphrase is missing or wrong");
    else
        error_set(err, ERROR_INVALID, "it is not an RSA private key in PEM form");
    return NULL;
}

char *rsa_sign_base64(EVP_PKEY *key, const char *text, struct error *err)
{
    size_t size = (size_t)EVP_PKEY_size(key);
    guchar *signature = g_malloc(size);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool made = EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
                EVP_DigestSign(context, signature, &size, (const guchar *)text, strlen(text)) == 1;
    EVP_MD_CTX_free(context);
    ERR_clear_error();
    char *base64 = made ? g_base64_encode(signature, size) : NULL;
    g_free(signature);
    if (!made)
        error_set(err, ERROR_INVALID, "OpenSSL cannot sign with this key");
    return base64;
}
