#include "check.h"

#include "daemon/boot_output.h"

static void assert_cleaned(const char *bytes, size_t size, bool cut, const char *expected)
{
    g_autoptr(GPtrArray) nodesets = g_ptr_array_new();
    g_autofree char *text = boot_output_clean(&(struct config){.nodesets = nodesets},
                                              (struct span){bytes, bytes + size}, cut);
    assert_string_equal(text, expected);
}

static void output_stays_text_and_loses_its_secrets(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"one\r\n\r\ntwo\r\r\nthree", "one\n\ntwo\nthree\n"},
        {"10%\r20%\r", "10%\n20%\n"},
        {"[\033[0;1;31mFAILED\033[0m] mount\033[2J\033c\033(B\033", "[FAILED] mount\n"},
        {"\033]0;title\a\xc2\x9b\xe2\x80\xae\b\tx", "0;title     x\n"},
        {"caf\xc3\xa9 \xff", "caf\xc3\xa9 \xef\xbf\xbd\n"},
        {"uses hunter2-of\033[1m-the-daemon", "uses (removed)\n"},
        {"+ mount -o user=a,password=abc,ro //h/x",
         "+ mount -o user=a,password=(removed),ro //h/x\n"},
        {"+ export API_TOKEN='a b' X=1", "+ export API_TOKEN=(removed)' X=1\n"},
        {"\"SecretAccessKey\": \"abc\",", "\"SecretAccessKey\": (removed)\",\n"},
        {"curl -H 'Authorization: Bearer abc' https://u:p@h/x?sig=1",
         "curl -H 'Authorization: Bearer (removed)' https://(removed)@h/x?(removed)\n"},
        {"-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----\nnext",
         "-----BEGIN RSA PRIVATE KEY-----(removed)-----END RSA PRIVATE KEY-----\nnext\n"},
        {"munged: Error: Failed to find keyfile \"/etc/munge/munge.key\": No such file",
         "munged: Error: Failed to find keyfile \"/etc/munge/munge.key\": No such file\n"},
    };
    g_setenv("MY_PASSWORD", "hunter2-of-the-daemon", TRUE);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_cleaned(cases[i][0], strlen(cases[i][0]), false, cases[i][1]);
    assert_cleaned("a\0b", 3, false, "ab\n");
}

static void what_was_cut_loses_its_beginning(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {{"the-daemon and more\nwhole\n", "whole\n"},
                                           {"the-daemon and more", "and more\n"},
                                           {"", ""}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_cleaned(cases[i][0], strlen(cases[i][0]), true, cases[i][1]);
}

static void a_wrong_header_is_named(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][4] = {
        {NULL, "1", NULL, "Freshet-Step"},       {"set up", "1", NULL, "Freshet-Step"},
        {"setup", NULL, NULL, "Freshet-Status"}, {"setup", "256", NULL, "Freshet-Status"},
        {"setup", "1", "", "Freshet-Proof"},     {"setup", "1", "abc", "Freshet-Proof"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct boot_report report;
        struct error err;
        assert_int_equal(boot_report_read(&report, cases[i][0], cases[i][1], cases[i][2], &err),
                         -1);
        assert_contains(err.text, cases[i][3]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(output_stays_text_and_loses_its_secrets),
        cmocka_unit_test(what_was_cut_loses_its_beginning),
        cmocka_unit_test(a_wrong_header_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
