/* The reader of EC2's XML, with each document cut into pieces of every size. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>
#include <string.h>

#include "cloud/ec2/xml.h"

static const struct xml_path roots[] = {{"r", 0, XML_CHILDREN({"a", 1}, {"ab", 2})}, {0}};

static void note_field(int field, const char *text, void *fields)
{
    g_string_append_printf(fields, "%d[%s]", field, text);
}

/* The fields, or NULL if the document is refused. */
static char *read_in_pieces(const char *xml, size_t size, size_t piece)
{
    GString *fields = g_string_new(NULL);
    struct xml_reader *reader = xml_reader_new(roots, note_field, fields);
    for (size_t at = 0; at < size; at += piece)
        xml_reader_feed(reader, xml + at, MIN(piece, size - at));
    bool whole = xml_reader_finish(reader);
    xml_reader_free(reader);
    return g_string_free(fields, !whole);
}

static void expect(const char *xml, const char *fields)
{
    for (size_t piece = 1; piece <= MAX(strlen(xml), 1); piece++) {
        g_autofree char *read = read_in_pieces(xml, strlen(xml), piece);
        if (g_strcmp0(read, fields) != 0)
            fail_msg("%s in pieces of %zu gave %s", xml, piece, read ? read : "a refusal");
    }
}

static void reads_what_is_wanted(void **state G_GNUC_UNUSED)
{
    expect("<?xml version='1.0'?>\n<r xmlns=\"x>/\" b='\"'>\n <a>1</a >\n <ab/><ab />\n</r>\n",
           "1[1]2[]2[]");
    expect("<r><abc>no</abc><b><a>no</a></b><a>x<b>no</b>y</a></r>", "1[xy]");
    expect("<r><!-- <a>no</a> --><a>1<!-- > -->2<?p > ?>3</a></r>", "1[123]");
    expect("<r><a>&lt;&gt;&amp;lt;&quot;&apos;&#65;&#xe9;&#x1F600;é\n</a></r>",
           "1[<>&lt;\"'Aé😀é\n]");
    expect("<r><a>&amp;<![CDATA[<b>&amp;]]]></a><b><![CDATA[</b>]]></b></r>", "1[&<b>&amp;]]");
    expect("<other><a>no</a></other>", "");
}

static void refuses_what_is_not_one_whole_document(void **state G_GNUC_UNUSED)
{
    static const char *const cases[] = {
        "",
        " ",
        "text",
        "<r>",
        "<r></r",
        "<r/><r/>",
        "<r/>x",
        "<r/><",
        "</r>",
        "</>",
        "<r></>",
        "<r><></></r>",
        "<r><a></ab></r>",
        "<r><ab></a></r>",
        "<r><b><c></b></c></r>",
        "<r><b <c>></b></r>",
        "<r b='></r>",
        "<r><!-- </r>",
        "<r><![CDATA[</r>",
        "<!DOCTYPE r><r/>",
        "<r><!ENTITY a 'b'></r>",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        expect(cases[i], NULL);
    assert_null(read_in_pieces("<r>\0</r>", 8, 8));
}

static void refuses_text_that_is_not_valid(void **state G_GNUC_UNUSED)
{
    static const char *const texts[] = {"&",    "&amp",  "&b;",      "&;",         "&#;",
                                        "&#0;", "&#27;", "&#xd800;", "&#x110000;", "&#-1;",
                                        "\033", "\xff",  "\xc3"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autofree char *xml = g_strdup_printf("<r><a>%s</a></r>", texts[i]);
        expect(xml, NULL);
    }
}

static void refuses_what_is_of_unreasonable_size(void **state G_GNUC_UNUSED)
{
    static const char *const around[][2] = {
        {"<r><a>", "</a></r>"}, {"<r><", "/></r>"}, {"<r b='", "'/>"}, {"<r><!--", "--></r>"}};
    for (size_t i = 0; i < G_N_ELEMENTS(around); i++) {
        for (size_t size = 100; size <= 1000000; size *= 10000) {
            g_autofree char *filling = g_strnfill(size, 'x');
            g_autofree char *xml = g_strconcat(around[i][0], filling, around[i][1], NULL);
            g_autofree char *read = read_in_pieces(xml, strlen(xml), 16384);
            assert_int_equal(read != NULL, size == 100);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_what_is_wanted),
        cmocka_unit_test(refuses_what_is_not_one_whole_document),
        cmocka_unit_test(refuses_text_that_is_not_valid),
        cmocka_unit_test(refuses_what_is_of_unreasonable_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
