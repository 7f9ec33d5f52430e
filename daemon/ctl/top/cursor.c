#include "ctl/top/state.h"

static const GArray *items_of(const struct top *top, enum panel_kind panel)
{
    return top->board->panels[panel].items;
}

static const struct item *item_at(const struct top *top, enum panel_kind panel, unsigned index)
{
    const GArray *items = items_of(top, panel);
    return index < items->len ? &g_array_index(items, struct item, index) : NULL;
}

static void choose(struct top *top, enum panel_kind panel, unsigned index)
{
    g_free(top->cursor.key);
    top->cursor = (struct cursor){ panel, index, g_strdup(item_at(top, panel, index)->key) };
}

const struct item *cursor_item(const struct top *top)
{
    const struct item *item =
        top->board ? item_at(top, top->cursor.panel, top->cursor.index) : NULL;
    return item && g_strcmp0(item->key, top->cursor.key) == 0 ? item : NULL;
}

void cursor_follow(struct top *top)
{
    const struct item *item;
    for (unsigned i = 0; (item = item_at(top, top->cursor.panel, i)); i++)
        if (g_strcmp0(item->key, top->cursor.key) == 0)
            top->cursor.index = i;
    if (!top->cursor.key)
        cursor_move(top, 0);
}

void cursor_move(struct top *top, int rows)
{
    if (!top->board)
        return;
    int64_t place = MIN(top->cursor.index, items_of(top, top->cursor.panel)->len), total = 0;
    for (enum panel_kind panel = 0; panel < PANEL_COUNT; panel++) {
        place += panel < top->cursor.panel ? items_of(top, panel)->len : 0;
        total += items_of(top, panel)->len;
    }
    if (!total)
        return;

    /* One step down from an item that is gone leads to the one that took its place. */
    place += rows - (rows > 0 && !cursor_item(top));
    place = CLAMP(place, 0, total - 1);
    enum panel_kind panel = 0;
    for (; place >= items_of(top, panel)->len; panel++)
        place -= items_of(top, panel)->len;
    choose(top, panel, place);
}

void cursor_to_panel(struct top *top, int direction)
{
    for (int step = 1; top->board && step <= PANEL_COUNT; step++) {
        enum panel_kind panel = (top->cursor.panel + PANEL_COUNT + step * direction) % PANEL_COUNT;
        if (items_of(top, panel)->len) {
            choose(top, panel, 0);
            return;
        }
    }
}
