/* Compresses standard input to gzip on every CPU, and writes the blocks in order.
 *
 *     cc compress.c $(pkg-config --cflags --libs tpool zlib) -o compress
 *     ./compress <big >big.gz
 *
 * A block is written once it is compressed and the one before has been written. The reader waits
 * for a block's last write before it fills that block again, which bounds the memory. */
#include <errno.h>
#include <stdio.h>
#include <tpool.h>
#include <zlib.h>

enum { BLOCK_SIZE = 128 * 1024, BLOCKS = 32, GZIP_WINDOW = 15 + 16, MEMORY_LEVEL = 8 };

static struct block {
    unsigned char in[BLOCK_SIZE], out[2 * BLOCK_SIZE];
    size_t in_size, out_size;
    struct tpool_future *written;
} blocks[BLOCKS];

static int compress_block(void *arg)
{
    struct block *block = arg;
    z_stream stream = { .next_in = block->in,
                        .avail_in = block->in_size,
                        .next_out = block->out,
                        .avail_out = sizeof block->out };
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return -ENOMEM;
    int status = deflate(&stream, Z_FINISH);
    block->out_size = stream.total_out;
    deflateEnd(&stream);
    return status == Z_STREAM_END ? 0 : tpool_fail(-EIO, "deflate gave %d", status);
}

static int write_block(void *arg)
{
    const struct block *block = arg;
    if (fwrite(block->out, block->out_size, 1, stdout) != 1 || fflush(stdout) != 0)
        return tpool_fail(-errno, "cannot write");
    return 0;
}

/* `previous` is the write before, or NULL. */
static int start_block(struct tpool *pool, struct block *block, struct tpool_future *previous)
{
    struct tpool_task write = { .fn = write_block, .arg = block };
    struct tpool_future *needs[] = { NULL, previous }, *ready = NULL;
    int r = tpool_submit(pool, compress_block, block, &needs[0]);
    if (r == 0)
        r = tpool_all_of(pool, needs, previous ? 2 : 1, &ready);
    if (r == 0)
        r = tpool_then(pool, ready, &write, &block->written);
    tpool_future_release(needs[0]);
    tpool_future_release(ready);
    return r;
}

int main(void)
{
    struct tpool_config config = tpool_fixed(0);
    struct tpool *pool;
    int r = tpool_create(&config, &pool);
    if (r < 0)
        return 1;

    struct tpool_future *last = NULL;
    for (size_t i = 0; r == 0 && !feof(stdin) && !ferror(stdin); i++) {
        struct block *block = &blocks[i % BLOCKS];
        if (block->written && tpool_future_get(block->written, NULL) != 0)
            break; /* the failure goes on down the chain, to `last` */
        tpool_future_release(block->written);
        block->written = NULL;
        block->in_size = fread(block->in, 1, sizeof block->in, stdin);
        r = start_block(pool, block, last);
        last = block->written;
    }

    struct tpool_outcome outcome = { .code = r, .message = "out of memory or threads" };
    if (r == 0 && last)
        tpool_future_wait(last, TPOOL_FOREVER, &outcome);
    if (outcome.code || ferror(stdin))
        fprintf(stderr, "compress: %s\n", outcome.code ? outcome.message : "cannot read");
    tpool_destroy(pool);
    for (int i = 0; i < BLOCKS; i++)
        tpool_future_release(blocks[i].written);
    return outcome.code || ferror(stdin);
}
