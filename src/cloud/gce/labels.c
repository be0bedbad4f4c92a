#include "cloud/gce/labels.h"

#include "cloud/gce/json.h"

#define LABEL_BYTES 63

static GString *escape(const char *text)
{
    GString *out = g_string_new(NULL);
    for (; *text; text++) {
        if (g_ascii_islower(*text) || g_ascii_isdigit(*text) || *text == '-')
            g_string_append_c(out, *text);
        else
            g_string_append_printf(out, "_%02x", (unsigned char)*text);
    }
    return out;
}

/* What escape() cannot have written was set by someone else, and is given as it stands. */
static char *unescape(const char *label)
{
    g_autofree char *percents = g_strdelimit(g_strdup(label), "_", '%');
    g_autofree char *text = g_uri_unescape_string(percents, NULL);
    g_autoptr(GString) again = text && g_utf8_validate(text, -1, NULL) ? escape(text) : NULL;
    return g_strdup(again && strcmp(again->str, label) == 0 ? text : label);
}

static char *part_key(const char *key, size_t part)
{
    return part == 0 ? g_strdup(key) : g_strdup_printf("%s-%zu", key, part + 1);
}

/* The last part is never full, even if that makes it empty, so older parts are never read. */
void gce_labels_put(json_t *labels, const char *key, const char *value)
{
    g_autoptr(GString) text = escape(value);
    for (size_t start = 0; start <= text->len; start += LABEL_BYTES) {
        g_autofree char *name = part_key(key, start / LABEL_BYTES);
        json_object_set_new(labels, name,
                            json_stringn(text->str + start, MIN(LABEL_BYTES, text->len - start)));
    }
}

char *gce_labels_get(const json_t *labels, const char *key)
{
    if (!json_is_string(json_object_get(labels, key)))
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t part = 0;; part++) {
        g_autofree char *name = part_key(key, part);
        const char *piece = gce_text(labels, name);
        g_string_append(text, piece);
        if (strlen(piece) != LABEL_BYTES)
            break;
    }
    return unescape(text->str);
}

static const char *const tag_keys[] = {TAG_CLUSTER, TAG_OWNER, TAG_NODESET, TAG_POOL, TAG_LAUNCH};

void gce_labels_put_tags(json_t *labels, const struct cloud_tags *tags)
{
    const char *values[] = {tags->cluster, tags->owner, tags->nodeset, tags->pool, tags->launch};
    for (size_t i = 0; i < G_N_ELEMENTS(tag_keys); i++) {
        if (values[i])
            gce_labels_put(labels, tag_keys[i], values[i]);
    }
}

void gce_labels_get_tags(const json_t *labels, struct cloud_tags *tags)
{
    for (size_t i = 0; i < G_N_ELEMENTS(tag_keys); i++) {
        g_autofree char *value = gce_labels_get(labels, tag_keys[i]);
        cloud_tags_set(tags, tag_keys[i], value);
    }
}
