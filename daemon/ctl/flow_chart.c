/* The steps are drawn as a tree. One with several parents stands under the last of them to be
 * drawn, so that each comes after all that it waited for. */
#include "ctl/flow_chart.h"

#include "ctl/table.h"
#include "schedule/duration.h"

#include <inttypes.h>
#include <stdio.h>

enum { INDENTS_MOST = 12, PARENTS_NAMED = 3 };

struct node {
    const json_t *step;
    int64_t run;
    GPtrArray *followers;
    unsigned parents_left;
    struct node *above; /* in the tree */
    unsigned children, children_drawn;
    char *rails; /* what stands before its children's own branches */
};

static void link_nodes(struct node *parent, struct node *follower)
{
    if (!parent)
        return;
    g_ptr_array_add(parent->followers, follower);
    follower->parents_left++;
}

static void link_all(struct node *nodes, size_t count)
{
    g_autoptr(GHashTable) by_task = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) by_run = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = count; i-- > 0;) {
        g_hash_table_insert(by_task, (char *)wire_text(nodes[i].step, "task"), &nodes[i]);
        nodes[i].run = wire_number(nodes[i].step, "run");
        g_hash_table_insert(by_run, &nodes[i].run, &nodes[i]);
    }
    for (struct node *node = nodes; node < nodes + count; node++) {
        const json_t *after = json_object_get(node->step, "after");
        for (size_t i = 0; i < json_array_size(after); i++)
            link_nodes(g_hash_table_lookup(by_task, json_string_value(json_array_get(after, i))),
                       node);
        int64_t parent = wire_number(node->step, "parent_run");
        link_nodes(g_hash_table_lookup(by_run, &parent), node);
    }
}

/* Depth first. Reloads can leave steps that waited for each other; they come last. */
static GPtrArray *drawing_order(struct node *nodes, size_t count)
{
    GPtrArray *order = g_ptr_array_new();
    g_autoptr(GPtrArray) stack = g_ptr_array_new();
    for (size_t i = count; i-- > 0;)
        if (!nodes[i].parents_left)
            g_ptr_array_add(stack, &nodes[i]);
    while (stack->len) {
        struct node *node = g_ptr_array_steal_index(stack, stack->len - 1);
        g_ptr_array_add(order, node);
        for (unsigned i = node->followers->len; i-- > 0;) {
            struct node *follower = node->followers->pdata[i];
            if (--follower->parents_left)
                continue;
            follower->above = node;
            node->children++;
            g_ptr_array_add(stack, follower);
        }
    }
    for (size_t i = 0; i < count; i++)
        if (nodes[i].parents_left)
            g_ptr_array_add(order, &nodes[i]);
    return order;
}

static char *draw_branch(struct node *node)
{
    struct node *above = node->above;
    if (!above) {
        node->rails = g_strdup("");
        return g_strdup("");
    }
    bool is_last = ++above->children_drawn == above->children;
    bool may_indent = style_width(above->rails) < (size_t)3 * INDENTS_MOST;
    node->rails = g_strconcat(above->rails, !may_indent ? "" : is_last ? "   " : "│  ", NULL);
    return g_strconcat(above->rails, is_last ? "└─ " : "├─ ", NULL);
}

static char *label_of(struct node *node)
{
    g_autofree char *branch = draw_branch(node);
    g_autofree char *name = style_run_name(node->step);
    GString *label = g_string_append(g_string_new(branch), name);
    const json_t *after = json_object_get(node->step, "after");
    size_t count = json_array_size(after);
    if (count > PARENTS_NAMED)
        g_string_append_printf(label, " (after %zu steps)", count);
    for (size_t i = 0; count > 1 && count <= PARENTS_NAMED && i < count; i++)
        g_string_append_printf(label, "%s%s%s", i ? ", " : " (after ",
                               json_string_value(json_array_get(after, i)),
                               i == count - 1 ? ")" : "");
    return g_string_free(label, false);
}

static void add_step(struct table *table, struct node *node)
{
    const json_t *step = node->step;
    const char *live = wire_text(step, "state"), *state = live ? live : style_result(step);
    usec_t started = wire_number(step, "started_usec");
    usec_t took = live ? MAX(g_get_real_time() - started, 0) : wire_number(step, "duration_usec");
    g_autofree char *obstacle = live ? style_obstacle(step) : NULL;
    table_take(table, TONE_PLAIN, label_of(node));
    table_add_field(table, TONE_PLAIN, step, "run");
    table_add(table, tone_of(state), state);
    table_take(table, TONE_PLAIN, style_local(started));
    table_take(table, TONE_PLAIN, started ? duration_format_rough(took) : NULL);
    table_take(table, TONE_PLAIN,
               obstacle ? g_strconcat("waits for ", obstacle, NULL) : style_detail(step));
}

static void print_heading(const json_t *flow, const json_t *first)
{
    const char *state = wire_text(flow, "state");
    g_autofree char *due = style_moment(wire_number(first, "scheduled_usec"));
    print_field("Flow", tone_of(state), "%" PRId64 ", %s", wire_number(flow, "flow"), state);
    if (due)
        print_field("Due", TONE_PLAIN, "%s", due);
    if (wire_text(first, "params"))
        print_field("Parameters", TONE_PLAIN, "%s", wire_text(first, "params"));
    putchar('\n');
}

void flow_chart_print(const json_t *flow)
{
    static const struct column columns[] = {
        { "STEP", .may_cut = true },
        { "RUN", .is_number = true },
        { .title = "STATE" },
        { .title = "STARTED" },
        { "TOOK", .is_number = true },
        { "DETAIL", .may_cut = true },
        { 0 },
    };
    const json_t *steps = json_object_get(flow, "steps");
    size_t count = json_array_size(steps);
    g_autofree struct node *nodes = g_new(struct node, count);
    for (size_t i = 0; i < count; i++)
        nodes[i] = (struct node){ json_array_get(steps, i), .followers = g_ptr_array_new() };
    link_all(nodes, count);

    print_heading(flow, json_array_get(steps, 0));
    struct table *table = table_new(columns);
    g_autoptr(GPtrArray) order = drawing_order(nodes, count);
    for (unsigned i = 0; i < order->len; i++)
        add_step(table, order->pdata[i]);
    table_finish(table, "");
    for (size_t i = 0; i < count; i++) {
        g_ptr_array_unref(nodes[i].followers);
        g_free(nodes[i].rails);
    }
}
