/* Makes one HTTP request, and fails unless the answer is as expected. It also sends the daemon's
 * webhooks. The URL and the headers may be secrets, so no message quotes any part of them. */
#include <tpoold_plugin.h>

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_TIMEOUT_USEC = 30000000, MOST_REDIRECTS = 10, SEARCHED_BYTES = 1024 * 1024 };

static const struct tpoold_arg args[] = {
    { .name = "url", .type = TPOOLD_STRING, .required = true },
    { .name = "method", .type = TPOOLD_STRING },
    { .name = "headers", .type = TPOOLD_STRINGS },
    { .name = "body", .type = TPOOLD_STRING },
    { .name = "send_input", .type = TPOOLD_BOOLEAN },
    { .name = "status", .type = TPOOLD_INTEGER },
    { .name = "contains", .type = TPOOLD_STRING },
    { .name = "follow", .type = TPOOLD_BOOLEAN },
    { .name = "ca_file", .type = TPOOLD_STRING },
    { .name = "timeout", .type = TPOOLD_DURATION },
    { 0 },
};

struct answer {
    char *start; /* NULL if nothing is looked for in it */
    size_t length;
};

static bool is_web_url(const char *text)
{
    CURLU *url = curl_url();
    char *scheme = NULL;
    bool is_web = url && curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK &&
                  curl_url_get(url, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
                  (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0);
    curl_free(scheme);
    curl_url_cleanup(url);
    return is_web;
}

static bool check(struct tpoold_call *call)
{
    const char *method = tpoold_string(call, "method", "GET");
    int64_t status = tpoold_integer(call, "status", 200);
    if (!is_web_url(tpoold_string(call, "url", "")))
        return tpoold_fail(call, "url must be a whole URL that starts with https:// or http://");
    if (!*method || method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")])
        return tpoold_fail(call, "method must be a word in capitals, such as \"POST\"");
    for (const char *const *header = tpoold_strings(call, "headers"); *header; header++)
        if (!strchr(*header, ':') || strpbrk(*header, "\r\n"))
            return tpoold_fail(call, "each of headers must be one line, \"Name: value\"");
    if (tpoold_string(call, "body", NULL) && tpoold_boolean(call, "send_input", false))
        return tpoold_fail(call, "body does not go with send_input");
    if (status < 100 || status > 599)
        return tpoold_fail(call, "status must be from 100 to 599");
    if (tpoold_duration(call, "timeout", DEFAULT_TIMEOUT_USEC) < 1000)
        return tpoold_fail(call, "timeout must be at least 1ms");
    return true;
}

static bool setup(struct tpoold_call *call)
{
    CURLcode code = curl_global_init(CURL_GLOBAL_DEFAULT);
    return code == CURLE_OK ||
           tpoold_fail(call, "cannot set up libcurl: %s", curl_easy_strerror(code));
}

static void teardown(struct tpoold_call *call)
{
    (void)call;
    curl_global_cleanup();
}

static size_t receive(const char *bytes, size_t size, size_t count, void *context)
{
    struct answer *answer = context;
    size_t length = size * count, room = SEARCHED_BYTES - answer->length;
    if (answer->start) {
        size_t kept = length < room ? length : room;
        memcpy(answer->start + answer->length, bytes, kept);
        answer->length += kept;
    }
    return length;
}

/* libcurl calls it at least once a second. */
static int asks_to_stop(void *call, curl_off_t expected, curl_off_t received, curl_off_t to_send,
                        curl_off_t sent)
{
    (void)expected, (void)received, (void)to_send, (void)sent;
    return tpoold_stop_requested(call);
}

static void set_request(struct tpoold_call *call, CURL *curl)
{
    const char *method = tpoold_string(call, "method", NULL);
    const char *body = tpoold_string(call, "body", NULL);
    size_t length = body ? strlen(body) : 0;
    if (tpoold_boolean(call, "send_input", false)) {
        body = call->input_length ? call->input : "";
        length = call->input_length;
    }
    bool is_post = method && strcmp(method, "POST") == 0;
    if (body || is_post) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)length);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body ? body : "");
    }
    if (method && strcmp(method, "HEAD") == 0)
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    else if (!is_post)
        curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_URL, tpoold_string(call, "url", ""));
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "tpoold");
}

static void set_conduct(struct tpoold_call *call, CURL *curl)
{
    const char *ca_file = tpoold_string(call, "ca_file", NULL);
    if (ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
#else
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, (long)tpoold_boolean(call, "follow", false));
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                     (long)(tpoold_duration(call, "timeout", DEFAULT_TIMEOUT_USEC) / 1000));
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, asks_to_stop);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, call);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

static bool perform(struct tpoold_call *call, CURL *curl, struct answer *answer)
{
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
    CURLcode code = curl_easy_perform(curl);
    long status = 0, cause = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(curl, CURLINFO_OS_ERRNO, &cause);

    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return tpoold_fail(call, "the server's certificate is not trusted, has expired, or is for "
                                 "another name");
    if (code == CURLE_COULDNT_CONNECT && cause)
        return tpoold_fail(call, "cannot connect: %s", strerror((int)cause));
    if (code != CURLE_OK)
        return tpoold_fail(call, "%s", curl_easy_strerror(code));

    int64_t expected = tpoold_integer(call, "status", 0);
    if (expected ? status != expected : status / 100 != 2)
        return tpoold_fail(call, "the server answered with status %ld%s", status,
                           status / 100 == 3 ? ", a redirect" : "");
    return true;
}

static bool add_headers(struct tpoold_call *call, struct curl_slist **list)
{
    for (const char *const *header = tpoold_strings(call, "headers"); *header; header++) {
        struct curl_slist *longer = curl_slist_append(*list, *header);
        if (!longer)
            return false;
        *list = longer;
    }
    return true;
}

static bool run(struct tpoold_call *call)
{
    const char *wanted = tpoold_string(call, "contains", NULL);
    struct answer answer = { .start = wanted ? malloc(SEARCHED_BYTES) : NULL };
    struct curl_slist *headers = NULL;
    CURL *curl = curl_easy_init();
    bool ok = (curl && (answer.start || !wanted) && add_headers(call, &headers)) ||
              tpoold_fail(call, "out of memory");
    if (ok) {
        set_request(call, curl);
        set_conduct(call, curl);
        curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
        ok = perform(call, curl, &answer);
    }
    if (ok && wanted && answer.start &&
        !memmem(answer.start, answer.length, wanted, strlen(wanted)))
        ok = tpoold_fail(call, "the answer does not contain \"%s\"", wanted);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    free(answer.start);
    return ok;
}

TPOOLD_PLUGIN = {
    .abi = TPOOLD_PLUGIN_ABI,
    .args = args,
    .check = check,
    .setup = setup,
    .run = run,
    .teardown = teardown,
};
