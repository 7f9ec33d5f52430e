/* A graph of futures: the price of an order.
 *
 *     cc graph.c $(pkg-config --cflags --libs tpool) -o graph
 *
 *     look up the goods ----------------------------+
 *                                                   +-- all of --> print the total
 *     a carrier's quote --+-- any of --> or a flat -+
 *     a time limit -------+              rate
 *
 * The quote is a promise, as a reply from the network would be. The second order gets none. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <tpool.h>

struct order {
    int items, goods, shipping;
};

static void need(int status)
{
    if (status < 0) {
        fprintf(stderr, "graph: error %d\n", status);
        exit(1);
    }
}

static int look_up_goods(void *arg)
{
    struct order *order = arg;
    order->goods = 12 * order->items;
    return order->items > 0 ? 0 : tpool_fail(-EINVAL, "the order is empty");
}

static int time_out(void *unused)
{
    (void)unused;
    return tpool_fail(-ETIMEDOUT, "no quote in time");
}

static int choose_shipping(void *arg)
{
    struct order *order = arg;
    const struct tpool_outcome *quote = tpool_previous();
    order->shipping = quote->code ? 9 : *(const int *)quote->result;
    return 0;
}

static int print_total(void *arg)
{
    const struct order *order = arg;
    printf("%d items cost %d + %d\n", order->items, order->goods, order->shipping);
    return 0;
}

static void price(struct tpool *pool, struct order order, int *quote, int64_t patience)
{
    enum { QUOTE, LIMIT, EITHER, GOODS, SHIPPING, BOTH, TOTAL, FUTURES };
    struct tpool_future *futures[FUTURES];
    struct tpool_promise *reply;
    struct tpool_task limit = { .fn = time_out };
    struct tpool_task choose = { .fn = choose_shipping, .arg = &order };
    struct tpool_task print = { .fn = print_total, .arg = &order };

    need(tpool_promise_create(pool, &reply, &futures[QUOTE]));
    need(tpool_schedule(pool, &limit, &(struct tpool_timing){ .delay = patience }, NULL,
                        &futures[LIMIT]));
    need(tpool_any_of(pool, &futures[QUOTE], 2, &futures[EITHER]));
    need(tpool_after(pool, futures[EITHER], &choose, &futures[SHIPPING]));
    need(tpool_submit(pool, look_up_goods, &order, &futures[GOODS]));
    need(tpool_all_of(pool, &futures[GOODS], 2, &futures[BOTH]));
    need(tpool_then(pool, futures[BOTH], &print, &futures[TOTAL]));
    if (quote)
        tpool_promise_complete(reply, 0, quote, NULL);

    struct tpool_outcome outcome;
    need(tpool_future_wait(futures[TOTAL], TPOOL_FOREVER, &outcome));
    if (outcome.code)
        printf("failed: %s\n", outcome.message);

    for (int i = 0; i < FUTURES; i++) {
        tpool_future_cancel(futures[i], false); /* the loser of the race */
        tpool_future_release(futures[i]);
    }
    if (!quote)
        tpool_promise_complete(reply, -ECANCELED, NULL, NULL);
}

int main(void)
{
    struct tpool_config config = tpool_fixed(0);
    struct tpool *pool;
    int quote = 4;
    need(tpool_create(&config, &pool));
    price(pool, (struct order){ .items = 2 }, &quote, 60 * TPOOL_SEC);
    price(pool, (struct order){ .items = 3 }, NULL, 10 * TPOOL_MSEC);
    price(pool, (struct order){ .items = 0 }, &quote, 60 * TPOOL_SEC);
    return tpool_destroy(pool);
}
