/* Records gather in a batch, which is sorted through small entries so that each record moves once.
 * A full batch becomes a run in the file, and runs are merged with a heap: in one pass, unless
 * there are so many that each would get too small a share of the budget to read into. */
#include "base/sorter.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "base/temporary_file.h"

enum {
    LEAST_RECORDS = 4,
    FIRST_BATCH_RECORDS = 256,
    LEAST_STRETCH = 16, /* a shorter one is lengthened by insertion */
    FEW_WORDS = 16,
    TRANSFER_BYTES = 32 << 10,
};

struct entry {
    uint64_t first_word;
    uint64_t second_word; /* 0 if the key has none */
    const uint64_t *record;
};

/* Sorted records in a file. */
struct run {
    uint64_t offset;
    uint64_t size;
};

struct spill {
    int fd; /* -1 until the first write */
    uint64_t size;
    struct run *runs;
    size_t run_count;
    size_t run_capacity;
};

struct reader {
    const char *at;
    const char *end;
    char *buffer;
    struct run unread;
};

struct merge {
    struct reader *readers; /* in the order of their runs, which settles ties */
    struct reader **heap;
    size_t count;
    char *buffers;
    size_t buffer_size;
    bool has_lent; /* the top reader's record is with the caller */
};

struct sorter {
    size_t record_size;
    size_t key_words;
    size_t batch_limit; /* in records */
    size_t merge_bytes;

    char *batch;
    size_t batch_count;
    size_t batch_capacity;
    struct entry *entries; /* twice the batch's count: the sort goes back and forth */
    const struct entry *sorted;
    size_t next_entry;

    struct spill spill;
    char *pending; /* on its way to the file. Its last record outlasts the write */
    size_t pending_size;
    size_t pending_capacity;
    const void *last_written;

    struct merge merge;
    bool is_reading;
    int failure; /* an errno value */
};

static bool fail(struct sorter *sorter, int cause)
{
    if (!sorter->failure)
        sorter->failure = cause ? cause : EIO;
    return false;
}

static ALWAYS_INLINE int compare_keys(const uint64_t *a, const uint64_t *b, size_t words)
{
    for (size_t i = 0; i < words; i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

/* ---- Sorting a batch ---- */

static ALWAYS_INLINE bool precedes(struct entry a, struct entry b, size_t key_words)
{
    if (a.first_word != b.first_word)
        return a.first_word < b.first_word;
    if (LIKELY(a.second_word != b.second_word))
        return a.second_word < b.second_word;
    return compare_keys(a.record + 1, b.record + 1, key_words - 1) < 0;
}

/* Returns the end of the sorted stretch that it finds or makes at `start`. */
static size_t take_stretch(struct entry *entries, size_t start, size_t count, size_t key_words)
{
    size_t end = start + 1;
    for (; end < count; end++) {
        struct entry entry = entries[end];
        if (!precedes(entry, entries[end - 1], key_words))
            continue;
        size_t furthest = end - MIN(end - start, LEAST_STRETCH), at = end;
        if (furthest > start && precedes(entry, entries[furthest - 1], key_words))
            break;
        for (; at > furthest && precedes(entry, entries[at - 1], key_words); at--)
            entries[at] = entries[at - 1];
        entries[at] = entry;
    }
    return end;
}

static void merge_stretches(const struct entry *left, const struct entry *middle,
                            const struct entry *end, struct entry *out, size_t key_words)
{
    const struct entry *right = middle;
    while (left < middle && right < end) {
        bool takes_right = precedes(*right, *left, key_words);
        *out++ = *(takes_right ? right : left);
        right += takes_right;
        left += !takes_right;
    }
    const struct entry *rest = left < middle ? left : right;
    memcpy(out, rest, (size_t)((middle - left) + (end - right)) * sizeof *out);
}

struct tally {
    uint64_t word;
    size_t count;
};

/* Where it is in the sorted list, or would go. */
static size_t place_among(const struct tally *tallies, size_t count, uint64_t word)
{
    size_t at = 0;
    for (size_t i = 0; i < count; i++)
        at += tallies[i].word < word;
    return at;
}

/* A first word with few values, such as a thread, often takes turns with the others, which would
 * break every stretch. Dealing the entries out by it mends them. False if it has many values. */
static bool deal_by_first_word(const struct entry *from, struct entry *to, size_t count)
{
    struct tally tallies[FEW_WORDS];
    size_t words = 0;
    for (size_t i = 0; i < count; i++) {
        size_t at = place_among(tallies, words, from[i].first_word);
        if (at == words || tallies[at].word != from[i].first_word) {
            if (words == FEW_WORDS)
                return false;
            memmove(tallies + at + 1, tallies + at, (words++ - at) * sizeof *tallies);
            tallies[at] = (struct tally){from[i].first_word, 0};
        }
        tallies[at].count++;
    }
    size_t next[FEW_WORDS] = {0};
    for (size_t at = 1; at < words; at++)
        next[at] = next[at - 1] + tallies[at - 1].count;
    for (size_t i = 0; i < count; i++)
        to[next[place_among(tallies, words, from[i].first_word)]++] = from[i];
    return true;
}

static bool sort_batch(struct sorter *sorter)
{
    size_t count = sorter->batch_count, key_words = sorter->key_words, stretches = 0;
    /* No later batch is larger than the first. */
    if (!sorter->entries)
        sorter->entries = reallocarray(NULL, 2 * count + 1, sizeof *sorter->entries);
    size_t *ends = reallocarray(NULL, count / LEAST_STRETCH + 1, sizeof *ends);
    if (!sorter->entries || !ends) {
        free(ends);
        return fail(sorter, ENOMEM);
    }
    struct entry *from = sorter->entries, *to = from + count;
    for (size_t i = 0; i < count; i++) {
        const uint64_t *record = (const void *)(sorter->batch + i * sorter->record_size);
        from[i] = (struct entry){record[0], key_words > 1 ? record[1] : 0, record};
    }
    if (deal_by_first_word(from, to, count)) {
        to = from;
        from += count;
    }
    for (size_t start = 0; start < count; start = ends[stretches++])
        ends[stretches] = take_stretch(from, start, count, key_words);
    for (; stretches > 1; stretches = (stretches + 1) / 2) {
        for (size_t i = 0, start = 0; i < stretches; i += 2) {
            size_t end = ends[MIN(i + 1, stretches - 1)];
            merge_stretches(from + start, from + ends[i], from + end, to + start, key_words);
            start = ends[i / 2] = end;
        }
        struct entry *emptied = from;
        from = to;
        to = emptied;
    }
    free(ends);
    sorter->sorted = from;
    return true;
}

static void free_batch(struct sorter *sorter)
{
    free(sorter->batch);
    free(sorter->entries);
    sorter->batch = NULL;
    sorter->entries = NULL;
    sorter->batch_count = sorter->batch_capacity = 0;
}

/* ---- Writing runs ---- */

static void free_spill(struct spill *spill)
{
    if (spill->fd >= 0)
        close(spill->fd);
    free(spill->runs);
    *spill = (struct spill){.fd = -1};
}

static bool flush(struct sorter *sorter, struct spill *spill)
{
    if (spill->fd < 0)
        spill->fd = temporary_file_open();
    if (spill->fd < 0 ||
        !file_write_at(spill->fd, spill->size, sorter->pending, sorter->pending_size))
        return fail(sorter, errno);
    spill->size += sorter->pending_size;
    spill->runs[spill->run_count - 1].size += sorter->pending_size;
    sorter->pending_size = 0;
    return true;
}

static bool start_run(struct sorter *sorter, struct spill *spill)
{
    if (!sorter->pending)
        sorter->pending = malloc(sorter->pending_capacity);
    if (!sorter->pending || !ARRAY_RESERVE(spill->runs, spill->run_capacity, spill->run_count + 1))
        return fail(sorter, ENOMEM);
    spill->runs[spill->run_count++] = (struct run){spill->size, 0};
    return true;
}

static bool write_record(struct sorter *sorter, struct spill *spill, const void *record)
{
    if (sorter->pending_size == sorter->pending_capacity && !flush(sorter, spill))
        return false;
    sorter->last_written =
        memcpy(sorter->pending + sorter->pending_size, record, sorter->record_size);
    sorter->pending_size += sorter->record_size;
    return true;
}

static bool spill_batch(struct sorter *sorter)
{
    if (!sort_batch(sorter))
        return false;
    bool continues_run =
        sorter->last_written &&
        compare_keys(sorter->sorted[0].record, sorter->last_written, sorter->key_words) >= 0;
    bool ok = continues_run || start_run(sorter, &sorter->spill);
    for (size_t i = 0; ok && i < sorter->batch_count; i++)
        ok = write_record(sorter, &sorter->spill, sorter->sorted[i].record);
    sorter->batch_count = 0;
    return ok && flush(sorter, &sorter->spill);
}

/* ---- Merging runs ---- */

static bool refill(struct sorter *sorter, struct reader *reader)
{
    size_t size = (size_t)MIN(reader->unread.size, sorter->merge.buffer_size);
    if (!file_read_at(sorter->spill.fd, reader->unread.offset, reader->buffer, size))
        return fail(sorter, errno);
    reader->unread.offset += size;
    reader->unread.size -= size;
    reader->at = reader->buffer;
    reader->end = reader->buffer + size;
    return true;
}

static ALWAYS_INLINE bool is_ahead(const struct reader *a, const struct reader *b, size_t key_words)
{
    int order = compare_keys((const void *)a->at, (const void *)b->at, key_words);
    return order ? order < 0 : a < b;
}

static void sift_down(struct merge *merge, size_t at, size_t key_words)
{
    struct reader **heap = merge->heap, *moved = heap[at];
    for (size_t child = 2 * at + 1; child < merge->count; at = child, child = 2 * at + 1) {
        child += child + 1 < merge->count && is_ahead(heap[child + 1], heap[child], key_words);
        if (is_ahead(moved, heap[child], key_words))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

static void free_merge(struct merge *merge)
{
    free(merge->readers);
    free(merge->heap);
    free(merge->buffers);
    *merge = (struct merge){0};
}

static bool start_merge(struct sorter *sorter, const struct run *runs, size_t count)
{
    struct merge *merge = &sorter->merge;
    free_merge(merge);
    /* A larger buffer would only fall out of the cache between the read and its use. */
    size_t share = MIN(sorter->merge_bytes / count, 8 * sorter->pending_capacity);
    merge->buffer_size = share - share % sorter->record_size;
    merge->readers = calloc(count, sizeof *merge->readers);
    merge->heap = calloc(count, sizeof(struct reader *));
    merge->buffers = reallocarray(NULL, count, merge->buffer_size);
    if (!merge->readers || !merge->heap || !merge->buffers)
        return fail(sorter, ENOMEM);
    for (size_t i = 0; i < count; i++) {
        struct reader *reader = merge->heap[i] = &merge->readers[i];
        reader->buffer = merge->buffers + i * merge->buffer_size;
        reader->unread = runs[i];
        if (!refill(sorter, reader))
            return false;
    }
    merge->count = count;
    for (size_t i = count / 2; i-- > 0;)
        sift_down(merge, i, sorter->key_words);
    return true;
}

static const void *next_merged(struct sorter *sorter)
{
    struct merge *merge = &sorter->merge;
    if (merge->count && merge->has_lent) {
        struct reader *top = merge->heap[0];
        top->at += sorter->record_size;
        if (UNLIKELY(top->at == top->end)) {
            if (!top->unread.size)
                merge->heap[0] = merge->heap[--merge->count];
            else if (!refill(sorter, top))
                return NULL;
        }
        sift_down(merge, 0, sorter->key_words);
    }
    merge->has_lent = true;
    return merge->count ? merge->heap[0]->at : NULL;
}

/* Merges neighbours, `width` at a time, into a new file. */
static bool merge_into_fewer_runs(struct sorter *sorter, size_t width)
{
    struct spill fewer = {.fd = -1}, *spill = &sorter->spill;
    bool ok = true;
    for (size_t first = 0; ok && first < spill->run_count; first += width) {
        ok = start_merge(sorter, spill->runs + first, MIN(width, spill->run_count - first)) &&
             start_run(sorter, &fewer);
        for (const void *record; ok && (record = next_merged(sorter));)
            ok = write_record(sorter, &fewer, record);
        ok = ok && !sorter->failure && flush(sorter, &fewer);
    }
    free_spill(spill);
    *spill = fewer;
    return ok;
}

static bool start_reading(struct sorter *sorter)
{
    sorter->is_reading = true;
    if (!sorter->spill.run_count)
        return sort_batch(sorter);
    bool ok = spill_batch(sorter);
    free_batch(sorter);
    size_t width = sorter->merge_bytes / sorter->pending_capacity;
    while (ok && sorter->spill.run_count > width)
        ok = merge_into_fewer_runs(sorter, width);
    return ok && start_merge(sorter, sorter->spill.runs, sorter->spill.run_count);
}

/* ---- The whole ---- */

struct sorter *sorter_create(size_t record_size, size_t key_words, size_t budget_bytes)
{
    struct sorter *sorter = calloc(1, sizeof *sorter);
    if (!sorter)
        return NULL;
    size_t cost = record_size + 2 * sizeof(struct entry) + 1; /* the last for a stretch's end */
    size_t transfer_records = MAX(MIN(TRANSFER_BYTES, budget_bytes / 8) / record_size, 1);
    sorter->record_size = record_size;
    sorter->key_words = key_words;
    sorter->pending_capacity = transfer_records * record_size;
    sorter->merge_bytes = MAX(budget_bytes, (LEAST_RECORDS + 1) * cost) - sorter->pending_capacity;
    sorter->batch_limit = sorter->merge_bytes / cost;
    sorter->spill.fd = -1;
    return sorter;
}

void sorter_destroy(struct sorter *sorter)
{
    if (!sorter)
        return;
    free_batch(sorter);
    free_spill(&sorter->spill);
    free_merge(&sorter->merge);
    free(sorter->pending);
    free(sorter);
}

static NOINLINE bool make_room(struct sorter *sorter)
{
    if (sorter->batch_capacity == sorter->batch_limit)
        return spill_batch(sorter);
    size_t wanted = MAX(sorter->batch_capacity * 2, FIRST_BATCH_RECORDS);
    size_t capacity = MIN(wanted, sorter->batch_limit);
    char *batch = reallocarray(sorter->batch, capacity, sorter->record_size);
    if (!batch)
        return fail(sorter, ENOMEM);
    sorter->batch = batch;
    sorter->batch_capacity = capacity;
    return true;
}

void sorter_add(struct sorter *sorter, const void *record)
{
    if (sorter->failure || (sorter->batch_count == sorter->batch_capacity && !make_room(sorter)))
        return;
    memcpy(sorter->batch + sorter->batch_count++ * sorter->record_size, record,
           sorter->record_size);
}

const void *sorter_next(struct sorter *sorter)
{
    if (sorter->failure || (!sorter->is_reading && !start_reading(sorter)))
        return NULL;
    if (sorter->spill.run_count)
        return next_merged(sorter);
    if (sorter->next_entry == sorter->batch_count)
        return NULL;
    return sorter->sorted[sorter->next_entry++].record;
}

bool sorter_check(const struct sorter *sorter, struct error *error)
{
    return !sorter->failure || temporary_file_error(error, sorter->failure);
}
