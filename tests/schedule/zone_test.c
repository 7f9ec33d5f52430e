#include "fixture.h"

#include "schedule/calendar.h"
#include "schedule/zone_table.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define BERLIN_FILE "/usr/share/zoneinfo/Europe/Berlin"

START_TEST(calendar_agrees_with_the_c_library)
{
    int64_t last = CALENDAR_LAST_SECOND / SECONDS_PER_DAY;
    for (int64_t day = CALENDAR_FIRST_SECOND / SECONDS_PER_DAY; day <= last;
         day += day >= 0 && day < 146097 ? 1 : 29) {
        struct tm tm;
        gmtime_r(&(time_t){ day * SECONDS_PER_DAY }, &tm);
        struct date date = calendar_date(day);
        if (date.year != tm.tm_year + 1900 || date.month != tm.tm_mon + 1 ||
            date.day != tm.tm_mday || calendar_weekday(day) != tm.tm_wday ||
            calendar_day(date.year, date.month, date.day) != day)
            ck_abort_msg("day %lld", (long long)day);
    }
}
END_TEST

static const char *const spellings[][2] = {
    { "2027-03-01 09:00", "2027-03-01T09:00:00+01:00" },
    { " 2027-03-01  9:00 ", "2027-03-01T09:00:00+01:00" },
    { "2027-07-01T09:00:30", "2027-07-01T09:00:30+02:00" },
    { "2027-03-01t09:00:00.250z", "2027-03-01T10:00:00+01:00" },
    { "2027-03-01 09:00 UTC", "2027-03-01T10:00:00+01:00" },
    { "2027-03-01T09:00-05:00", "2027-03-01T15:00:00+01:00" },
    { "2027-03-01 09:00:00 +0530", "2027-03-01T04:30:00+01:00" },
    { "2027-03-01 09:00+03", "2027-03-01T07:00:00+01:00" },
    { "20270301T090000Z", "2027-03-01T10:00:00+01:00" },
    { "2027/3/1 9:00 PM", "2027-03-01T21:00:00+01:00" },
    { "2027-03-01 12:15am", "2027-03-01T00:15:00+01:00" },
    { "2028-02-29", "2028-02-29T00:00:00+01:00" },
    { "2027-03-28 03:00", "2027-03-28T03:00:00+02:00" },
    { "2027-10-31 01:59:59", "2027-10-31T01:59:59+02:00" },
    { "2027-10-31 02:30+01:00", "2027-10-31T02:30:00+01:00" },
    { "2027-10-31 03:00", "2027-10-31T03:00:00+01:00" },
    { "2999-07-01 12:00", "2999-07-01T12:00:00+02:00" },
};

START_TEST(reads_a_time)
{
    g_autoptr(Zone) zone = open_zone("Europe/Berlin");
    char *error = NULL;
    usec_t time = 0;
    ck_assert_msg(zone_parse_time(zone, spellings[_i][0], &time, &error), "%s", error);
    assert_time(zone, time, spellings[_i][1]);
}
END_TEST

static const char *const bad_times[][2] = {
    { "03/01/2027", "ambiguous" },
    { "1.3.2027 09:00", "ambiguous" },
    { "27-03-01 09:00", "ambiguous" },
    { "", "not a date" },
    { "tomorrow", "not a date" },
    { "09:00", "not a date" },
    { "1803891600", "not a date" },
    { "2027-03-01 9", "not a date" },
    { "2027-03-01 13:00 pm", "not a date" },
    { "2027-03-01 09:00+25:00", "not a date" },
    { "2027-03-01 09:00 CST", "unexpected \"CST\"" },
    { "2027-03-01 09:00 UTC+2", "unexpected \"+2\"" },
    { "2027-13-01", "no month 13" },
    { "2027-02-29", "2027-02 has no day 29" },
    { "2027-03-01 24:00", "23:59:59" },
    { "2027-03-28 02:00", "skips 02:00" },
    { "2027-10-31 02:00", "\"+02:00\" for the first or \"+01:00\"" },
};

START_TEST(refuses_a_time)
{
    g_autoptr(Zone) zone = open_zone("Europe/Berlin");
    g_autofree char *error = NULL;
    usec_t time;
    ck_assert(!zone_parse_time(zone, bad_times[_i][0], &time, &error));
    assert_contains(error, bad_times[_i][1]);
}
END_TEST

START_TEST(a_date_is_its_first_instant)
{
    g_autoptr(Zone) zone = open_zone("America/Havana");
    char *error = NULL;
    usec_t time = 0;
    ck_assert(zone_parse_time(zone, "2024-03-10", &time, &error));
    assert_time(zone, time, "2024-03-10T01:00:00-04:00");
    ck_assert(zone_parse_time(zone, "2024-11-03", &time, &error));
    assert_time(zone, time, "2024-11-03T00:00:00-04:00");
}
END_TEST

START_TEST(a_date_as_an_end_is_its_last_instant)
{
    g_autoptr(Zone) zone = open_zone("America/Santiago"); /* 23:59 came twice on that day */
    char *error = NULL;
    usec_t time = 0;
    ck_assert(zone_parse_end_time(zone, " 2024-04-06 ", &time, &error));
    assert_time(zone, time + 1, "2024-04-07T00:00:00-04:00");
    ck_assert(zone_parse_end_time(zone, "2024-04-06 12:00", &time, &error));
    assert_time(zone, time, "2024-04-06T12:00:00-03:00");
}
END_TEST

static const char *const bad_names[][2] = {
    { "europe/berlin", "did you mean \"Europe/Berlin\"" },
    { "New York", "did you mean \"America/New_York\"" },
    { "", "unknown time zone" },
    { "Europe", "unknown time zone" },
    { "FOO3", "unknown time zone" },
    { "UTC+2", "unknown time zone" },
    { "zone.tab", "unknown time zone" },
    { "../zoneinfo/Europe/Berlin", "unknown time zone" },
    { BERLIN_FILE, "unknown time zone" },
    { "a\nb", "\"a\\nb\"" },
    { "leapseconds", "not a zone file" },
};

START_TEST(refuses_a_name)
{
    g_autofree char *error = NULL;
    ck_assert_ptr_null(zone_open(bad_names[_i][0], &error));
    assert_contains(error, bad_names[_i][1]);
}
END_TEST

static const char *const host_settings[][3] = {
    { "Asia/Tokyo", "Asia/Tokyo", "2027-07-01T09:00:00+09:00" },
    { ":" BERLIN_FILE, "Europe/Berlin", "2027-07-01T02:00:00+02:00" },
    { "", "UTC", "2027-07-01T00:00:00+00:00" },
    { "XST3XDT,J60,300/1:30", "XST3XDT,J60,300/1:30", "2027-06-30T22:00:00-02:00" },
    { "XST3XDT,0/0,J365/25", "XST3XDT,0/0,J365/25", "2027-06-30T22:00:00-02:00" },
};

START_TEST(the_host_zone_follows_tz)
{
    setenv("TZ", host_settings[_i][0], 1);
    g_autoptr(Zone) zone = open_zone(NULL);
    ck_assert_str_eq(zone_name(zone), host_settings[_i][1]);
    assert_time(zone, instant("2027-07-01"), host_settings[_i][2]);
}
END_TEST

START_TEST(a_misspelt_tz_is_not_utc)
{
    setenv("TZ", "Europe/Berlim", 1);
    g_autofree char *error = NULL;
    ck_assert_ptr_null(zone_open(NULL, &error));
    assert_contains(error, "the TZ variable: unknown time zone");
}
END_TEST

START_TEST(a_replaced_file_is_read_afresh)
{
    g_autofree char *folder = g_dir_make_tmp("tpoold-zones-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "Here", NULL);
    setenv("TZDIR", folder, 1);
    ck_assert_int_eq(symlink(BERLIN_FILE, path), 0);
    g_autoptr(Zone) old = open_zone("Here");
    unlink(path);
    ck_assert_int_eq(symlink("/usr/share/zoneinfo/Asia/Tokyo", path), 0);
    g_autoptr(Zone) new = open_zone("Here");
    g_autoptr(Zone) utc = open_zone("UTC");
    unlink(path);
    rmdir(folder);

    assert_time(old, 0, "1970-01-01T01:00:00+01:00");
    assert_time(new, 0, "1970-01-01T09:00:00+09:00");
    assert_time(utc, 0, "1970-01-01T00:00:00+00:00");
}
END_TEST

START_TEST(a_damaged_file_is_refused_or_harmless)
{
    g_autofree char *data = NULL;
    size_t size;
    ck_assert(g_file_get_contents(BERLIN_FILE, &data, &size, NULL));
    const char *problem;
    for (size_t i = 0; i < size; i++) {
        g_autofree char *cut = g_memdup2(data, i + 1);
        ck_assert_ptr_null(zone_from_data("cut", cut, i, &problem));

        data[i] ^= 0x41;
        g_autoptr(Zone) zone = zone_from_data("changed", data, size, &problem);
        if (zone) {
            struct zone_span span = zone_span_at(zone, INT32_MAX);
            ck_assert(span.start <= INT32_MAX && span.end > INT32_MAX);
        }
        data[i] ^= 0x41;
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("zone");
    TCase *tcase = tcase_create("zone");
    tcase_add_test(tcase, calendar_agrees_with_the_c_library);
    tcase_add_loop_test(tcase, reads_a_time, 0, G_N_ELEMENTS(spellings));
    tcase_add_loop_test(tcase, refuses_a_time, 0, G_N_ELEMENTS(bad_times));
    tcase_add_test(tcase, a_date_is_its_first_instant);
    tcase_add_test(tcase, a_date_as_an_end_is_its_last_instant);
    tcase_add_loop_test(tcase, refuses_a_name, 0, G_N_ELEMENTS(bad_names));
    tcase_add_loop_test(tcase, the_host_zone_follows_tz, 0, G_N_ELEMENTS(host_settings));
    tcase_add_test(tcase, a_misspelt_tz_is_not_utc);
    tcase_add_test(tcase, a_replaced_file_is_read_afresh);
    tcase_add_test(tcase, a_damaged_file_is_refused_or_harmless);
    suite_add_tcase(suite, tcase);
    return suite;
}
