/* This may run as root on a file that the daemon's user wrote, so no count in it is trusted. */
#include "run/order.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_ORDER_BYTES (64 << 20)

struct cursor {
    char *at;
    const char *end; /* just after a zero byte */
};

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        abort();
    return memory;
}

static char *take_text(struct cursor *cursor)
{
    if (cursor->at == cursor->end)
        return NULL;
    char *text = cursor->at;
    cursor->at += strlen(text) + 1;
    return text;
}

static int take_list(struct cursor *cursor, size_t count, char ***list)
{
    if (count > (size_t)(cursor->end - cursor->at))
        return -1;
    *list = allocate(count, sizeof(char *));
    for (size_t i = 0; i < count; i++) {
        (*list)[i] = take_text(cursor);
        if (!(*list)[i])
            return -1;
    }
    return 0;
}

static int parse_id(const char *word, id_t *id)
{
    char *end;
    unsigned long long number = strtoull(word, &end, 10);
    *id = (id_t)number;
    return end == word || *end || number >= (id_t)-1 ? -1 : 0;
}

static int read_identity(struct order *order, char *const *words, size_t count)
{
    order->as_other_user = count > 0;
    if (count == 0)
        return 0;
    if (count < 2 || parse_id(words[0], &order->uid) < 0 || parse_id(words[1], &order->gid) < 0)
        return -1;
    order->group_count = count - 2;
    order->groups = allocate(order->group_count, sizeof(gid_t));
    for (size_t i = 0; i < order->group_count; i++)
        if (parse_id(words[i + 2], &order->groups[i]) < 0)
            return -1;
    return 0;
}

int order_read(struct order *order, int file, char *const *identity, size_t word_count)
{
    struct order_header *header = &order->header;
    struct stat status;
    if (fstat(file, &status) < 0 || status.st_size <= (off_t)sizeof *header ||
        status.st_size > MAX_ORDER_BYTES ||
        pread(file, header, sizeof *header, 0) != sizeof *header)
        return -1;
    size_t size = (size_t)status.st_size - sizeof *header;
    char *texts = order->texts = allocate(size, 1);
    order->text_bytes = size;
    if (pread(file, texts, size, sizeof *header) != (ssize_t)size || texts[size - 1] != '\0')
        return -1;
    struct cursor cursor = {texts, texts + size};
    order->directory = take_text(&cursor);
    order->output = take_text(&cursor);
    order->cpus = take_text(&cursor);
    order->input = take_text(&cursor);
    order->error = take_text(&cursor);
    order->input_path = take_text(&cursor);
    order->script = take_text(&cursor);
    order->attachment = take_text(&cursor);
    if (header->argument_count == 0 ||
        take_list(&cursor, header->argument_count, &order->argv) < 0 ||
        take_list(&cursor, header->variable_count, &order->environment) < 0)
        return -1;
    return read_identity(order, identity, word_count);
}

void order_clear(struct order *order)
{
    if (order->texts)
        explicit_bzero(order->texts, order->text_bytes);
    free(order->texts);
    free(order->argv);
    free(order->environment);
    free(order->groups);
}
