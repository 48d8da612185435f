#include "format/trace_share.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/hash.h"
#include "format/ops/ops_index.h"
#include "format/trace_read.h"

struct dealer {
    size_t *parents; /* by file: an earlier one that it must go with, or itself */
    struct first_sight {
        uint64_t stream_id;
        size_t file;
    } * sights;
    size_t sight_count;
    size_t sight_capacity;
    struct hash_index sight_index;
};

static size_t root_of(size_t *parents, size_t file)
{
    while (parents[file] != file)
        file = parents[file] = parents[parents[file]];
    return file;
}

static bool see_stream(struct dealer *dealer, uint64_t stream_id, size_t file)
{
    uint64_t hash = hash_mix(0, stream_id);
    struct hash_search search = hash_search_for(hash);
    for (uint32_t at; hash_index_next(&dealer->sight_index, &search, &at);) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): what is indexed exists */
        if (dealer->sights[at].stream_id != stream_id)
            continue;
        size_t a = root_of(dealer->parents, file);
        size_t b = root_of(dealer->parents, dealer->sights[at].file);
        dealer->parents[MAX(a, b)] = MIN(a, b);
        return true;
    }
    if (!ARRAY_RESERVE(dealer->sights, dealer->sight_capacity, dealer->sight_count + 1))
        return false;
    dealer->sights[dealer->sight_count] = (struct first_sight){stream_id, file};
    return hash_index_add(&dealer->sight_index, hash, (uint32_t)dealer->sight_count++);
}

/* Only the blocks' headers are read. The file's own reader will tell of its faults. */
static bool see_file(struct dealer *dealer, const char *path, size_t file)
{
    struct ops_index index = {.skip_payload_check = true};
    bool ok = true;
    dealer->parents[file] = file;
    warnings_mute(true);
    if (trace_is_ops(path))
        ops_index_add(&index, path, NULL);
    warnings_mute(false);
    for (size_t i = 0; ok && i < index.block_count; i++)
        ok = see_stream(dealer, index.blocks[i].header.stream_id, file);
    ops_index_free(&index);
    return ok;
}

bool trace_share(const struct path_list *files, size_t number, size_t count,
                 struct path_list *share)
{
    struct dealer dealer = {.parents = calloc(files->count + 1, sizeof *dealer.parents)};
    bool ok = dealer.parents != NULL;
    for (size_t i = 0; ok && i < files->count; i++)
        ok = see_file(&dealer, files->paths[i], i);
    for (size_t i = 0; ok && i < files->count; i++)
        ok = root_of(dealer.parents, i) % count != number ||
             path_list_add(share, text_of(files->paths[i]));
    free(dealer.parents);
    free(dealer.sights);
    hash_index_free(&dealer.sight_index);
    return ok;
}
