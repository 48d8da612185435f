#include "blocks.h"

#include <opscope/opscope.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

enum { MAX_DEVICES = 64 };

struct node {
    struct block block; /* first, as it is the key */
    LIST_ENTRY(node) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;
static LIST_HEAD(, node) nodes;

/* Blocks that overlap are equal. */
static int compare(const void *left, const void *right)
{
    const struct block *a = left, *b = right;
    if (a->start < b->start)
        return b->start - a->start >= a->size ? -1 : 0;
    return a->start - b->start >= b->size;
}

static struct node *find(uintptr_t start, size_t size)
{
    struct node **found = tfind(&(struct block){.start = start, .size = size}, &tree, compare);
    return found ? *found : NULL;
}

/* Samples, and not opscope_allocated(): a caching allocator reports the tensors within these
 * blocks, and the bytes of layers and of the GPU memory table would count them twice. */
static void count(const struct block *block, int sign)
{
    static struct {
        opscope_name name;
        int64_t bytes;
    } counters[MAX_DEVICES];
    if (block->kind == BLOCK_PINNED || block->device >= MAX_DEVICES)
        return;
    if (!counters[block->device].name) {
        char device[32];
        snprintf(device, sizeof device, "gpu/%u (CUDA)", block->device);
        counters[block->device].name = opscope_intern_memory(device);
    }
    counters[block->device].bytes += sign * (int64_t)block->size;
    opscope_sample(counters[block->device].name, counters[block->device].bytes);
}

static void remove_node(struct node *node)
{
    count(&node->block, -1);
    tdelete(node, &tree, compare);
    LIST_REMOVE(node, link);
    free(node);
}

void blocks_remove(uintptr_t start, size_t size)
{
    pthread_mutex_lock(&lock);
    for (struct node *node; size && (node = find(start, size));)
        remove_node(node);
    pthread_mutex_unlock(&lock);
}

void blocks_add(struct block block)
{
    blocks_remove(block.start, block.size); /* freed in a way that we do not see */
    struct node *node = block.start && block.size ? malloc(sizeof *node) : NULL;
    if (!node)
        return;
    node->block = block;
    pthread_mutex_lock(&lock);
    struct node **added = tsearch(node, &tree, compare);
    if (added && *added == node) {
        LIST_INSERT_HEAD(&nodes, node, link);
        count(&block, 1);
    } else {
        free(node);
    }
    pthread_mutex_unlock(&lock);
}

/* Pools and mappings belong to the device, and outlive a context. */
void blocks_remove_context(const void *context)
{
    pthread_mutex_lock(&lock);
    for (struct node *node = LIST_FIRST(&nodes), *next; node; node = next) {
        next = LIST_NEXT(node, link);
        if (node->block.context == context && node->block.kind != BLOCK_POOLED)
            remove_node(node);
    }
    pthread_mutex_unlock(&lock);
}

bool blocks_find(uintptr_t address, enum block_kind *kind)
{
    pthread_mutex_lock(&lock);
    const struct node *node = find(address, 1);
    if (node)
        *kind = node->block.kind;
    pthread_mutex_unlock(&lock);
    return node != NULL;
}
