/* Changed bytes seldom leave JSON valid, and so seldom get past the library to our own code. Half
 * of the time, this changes one value in the JSON that ends one of the input's lines instead. */
#include <jansson.h>

#include "support.h"

#define TEXT_GROWTH 16

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

struct slot {
    json_t *parent, *value;
    const char *key; /* NULL in an array */
    size_t index;
};

static void collect_slots(json_t *parent, GArray *slots)
{
    struct slot slot = {parent};
    json_array_foreach (parent, slot.index, slot.value) {
        g_array_append_val(slots, slot);
        collect_slots(slot.value, slots);
    }
    json_object_foreach (parent, slot.key, slot.value) {
        g_array_append_val(slots, slot);
        collect_slots(slot.value, slots);
    }
}

static json_t *changed_scalar(const json_t *value)
{
    if (!json_is_string(value)) {
        json_int_t number = json_integer_value(value);
        LLVMFuzzerMutate((uint8_t *)&number, sizeof number, sizeof number);
        return json_integer(number);
    }
    size_t length = json_string_length(value);
    g_autofree char *text = g_malloc0(length + TEXT_GROWTH);
    memcpy(text, json_string_value(value), length);
    return json_stringn(text, LLVMFuzzerMutate((uint8_t *)text, length, length + TEXT_GROWTH));
}

static json_t *edge_value(unsigned *seed)
{
    json_auto_t *edges = json_loads("[null, true, false, \"\", \"\\r\\n\\u001b\", [], {}, [null],"
                                    "0, 1, -1, 0.5, 1e308, 2147483647, 2147483648, 4294967296,"
                                    "9223372036854775807, -9223372036854775808]",
                                    0, NULL);
    return json_incref(json_array_get(edges, rand_r(seed) % json_array_size(edges)));
}

static void change_value(json_t *root, unsigned *seed)
{
    enum { EDGE, COPY, REPEAT, REMOVE, SCALAR, CHOICES = SCALAR + 3 };
    g_autoptr(GArray) slots = g_array_new(FALSE, FALSE, sizeof(struct slot));
    collect_slots(root, slots);
    if (slots->len == 0)
        return;
    struct slot slot = g_array_index(slots, struct slot, rand_r(seed) % slots->len);
    const json_t *other = g_array_index(slots, struct slot, rand_r(seed) % slots->len).value;
    int choice = rand_r(seed) % CHOICES;
    json_t *value = choice == EDGE     ? edge_value(seed)
                    : choice == COPY   ? json_deep_copy(other)
                    : choice >= SCALAR ? changed_scalar(slot.value)
                                       : NULL;
    if (choice == REPEAT)
        json_array_append(slot.value, json_array_get(slot.value, 0));
    else if (choice == REMOVE && slot.key)
        json_object_del(slot.parent, slot.key);
    else if (choice == REMOVE)
        json_array_remove(slot.parent, slot.index);
    else if (slot.key)
        json_object_set_new(slot.parent, slot.key, value);
    else
        json_array_set_new(slot.parent, slot.index, value);
}

/* From the first bracket to the end of the line that `at` is in. */
static struct span json_around(struct span input, const char *at)
{
    const char *before = span_find_last((struct span){input.start, at}, "\n");
    struct span rest = {before ? before + 1 : input.start, input.end}, line;
    span_cut(&rest, "\n", &line);
    while (line.start < line.end && *line.start != '{' && *line.start != '[')
        line.start++;
    return line;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    struct span input = fuzz_span(data, size);
    struct span old = json_around(input, input.start + rand_r(&seed) % (size + 1));
    json_auto_t *root = rand_r(&seed) % 2 ? json_loadb(old.start, span_length(old), 0, NULL) : NULL;
    if (root)
        change_value(root, &seed);
    g_autofree char *text = root ? json_dumps(root, JSON_COMPACT) : NULL;
    size_t length = text ? strlen(text) : 0;
    if (!text || size - span_length(old) + length > max_size)
        return LLVMFuzzerMutate(data, size, max_size);
    uint8_t *start = data + (old.start - input.start);
    memmove(start + length, old.end, (size_t)(input.end - old.end));
    memcpy(start, text, length); /* NOLINT(bugprone-not-null-terminated-result): it is bytes */
    return size - span_length(old) + length;
}
