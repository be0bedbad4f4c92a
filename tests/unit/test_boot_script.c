/* What goes into the script. tests/test_boot_script.py runs it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib/gstdio.h>
#include <string.h>

#include "config/boot_script.h"
#include "config/descriptor.h"

#define STEP "step setup 'boot.setup failed' "

static char *generate_with_setup(const char *setup, gssize length, struct error *err)
{
    g_autofree char *path = NULL;
    g_close(g_file_open_tmp("freshet-setup-XXXXXX", &path, NULL), NULL);
    g_file_set_contents(path, setup ? setup : "", length, NULL);
    if (!setup)
        g_unlink(path);
    g_autoptr(GPtrArray) clouds = g_ptr_array_new();
    struct config config = {.boot = {.url = "http://head:1/", .setup = path}, .clouds = clouds};
    char *script = boot_script_generate(&config, NULL, err);
    g_unlink(path);
    return script;
}

static void setups_as_people_save_them(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"true", "<<'END_OF_SETUP'\ntrue\nEND_OF_SETUP\n" STEP "sh \"$work/setup\""},
        {"", "<<'END_OF_SETUP'\n\nEND_OF_SETUP\n" STEP "sh "},
        {"\xef\xbb\xbf#!/bin/bash\r\ntrue\r\n",
         "'\n#!/bin/bash\ntrue\nEND_OF_SETUP\n" STEP "'/bin/bash' \""},
        {"#! /usr/bin/env  python3 \n", STEP "'/usr/bin/env' 'python3' \"$work/setup\""},
        {"END_OF_SETUP\n", "<<'END_OF_SETUP_'\nEND_OF_SETUP\nEND_OF_SETUP_\n"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *script = generate_with_setup(cases[i][0], -1, NULL);
        if (!strstr(script, cases[i][1]))
            fail_msg("case %zu:\n%s", i, script);
    }
}

static void what_cannot_be_embedded_is_named(void **state G_GNUC_UNUSED)
{
    struct error err;
    assert_null(generate_with_setup("t\0r\0", 4, &err));
    assert_non_null(strstr(err.text, "NUL"));
    assert_null(generate_with_setup(NULL, 0, &err));
    assert_non_null(strstr(err.text, "freshet-setup-"));
    assert_null(boot_script_generate(&(struct config){0}, NULL, &err));
    assert_non_null(strstr(err.text, "boot.listen"));
}

static void each_metadata_service_is_asked_once(void **state G_GNUC_UNUSED)
{
    struct cloud_config east = {.provider = &ec2_descriptor,
                                .metadata_endpoint = "http://127.0.0.1/"};
    struct cloud_config twin = east;
    struct cloud_config west = {.provider = &ec2_descriptor,
                                .metadata_endpoint = "http://127.0.0.2"};
    g_autoptr(GPtrArray) clouds = g_ptr_array_new();
    g_ptr_array_add(clouds, &east);
    g_ptr_array_add(clouds, &twin);
    g_ptr_array_add(clouds, &west);
    struct config config = {.boot.url = "http://head/it's", .clouds = clouds};

    g_autofree char *all = boot_script_generate(&config, NULL, NULL);
    assert_non_null(strstr(all, "{ ec2_id 'http://127.0.0.1' || ec2_id 'http://127.0.0.2'; }"));
    assert_non_null(strstr(all, "\nurl='http://head/it'\\''s'\n"));
    g_autofree char *one = boot_script_generate(&config, &west, NULL);
    assert_non_null(strstr(one, "{ ec2_id 'http://127.0.0.2'; }"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(setups_as_people_save_them),
        cmocka_unit_test(what_cannot_be_embedded_is_named),
        cmocka_unit_test(each_metadata_service_is_asked_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
