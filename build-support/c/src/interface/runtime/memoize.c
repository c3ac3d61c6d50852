
/* The cache of memoised stages. An entry holds the whole of its keys, so it is never stale. */

/* Its data is each block's length and then its bytes: the keys, and then the results. */
struct Entry {
    struct Entry *older;
    halide_rt_entry *owner;
    size_t blocks, size;
    unsigned char data[];
};

enum { DEFAULT_CACHE_BYTES = 256 << 20, MOST_ENTRIES = 1024 };

static Lock cache_lock = UNLOCKED;
static struct Entry *newest_entry;
static uint64_t cache_bytes = DEFAULT_CACHE_BYTES;

/* Keeps the newest entries that fit. The caller holds the lock. */
static void trim_cache(uint64_t room) {
    struct Entry **link = &newest_entry;
    for (int kept = 0; *link && (*link)->size <= room && kept < MOST_ENTRIES; kept++) {
        room -= (*link)->size;
        link = &(*link)->older;
    }
    while (*link) {
        struct Entry *dropped = *link;
        *link = dropped->older;
        free(dropped);
    }
}

WEAK void halide_memoization_cache_set_size(int64_t bytes) {
    lock(&cache_lock);
    cache_bytes = bytes > 0 ? (uint64_t)bytes : DEFAULT_CACHE_BYTES;
    trim_cache(cache_bytes);
    unlock(&cache_lock);
}

WEAK void halide_memoization_cache_cleanup(void) {
    lock(&cache_lock);
    trim_cache(0);
    unlock(&cache_lock);
}

static bool entry_matches(const struct Entry *entry, const struct hl_bytes *blocks, size_t keys) {
    const unsigned char *at = entry->data;
    for (size_t i = 0; i < entry->blocks; i++) {
        size_t length = blocks[i].length;
        if (memcmp(at, &length, sizeof length) != 0) return false;
        at += sizeof length;
        if (i < keys && length > 0 && memcmp(at, blocks[i].start, length) != 0) return false;
        at += length;
    }
    return true;
}

static bool cache_recall(halide_rt_entry *owner, const struct hl_bytes *blocks, size_t keys,
                         size_t count) {
    lock(&cache_lock);
    struct Entry **link = &newest_entry, *entry;
    while ((entry = *link) && !(entry->owner == owner && entry->blocks == count &&
                                entry_matches(entry, blocks, keys))) {
        link = &entry->older;
    }
    if (entry) {
        const unsigned char *at = entry->data;
        for (size_t i = 0; i < count; at += blocks[i++].length) {
            at += sizeof(size_t);
            if (i >= keys && blocks[i].length > 0) memcpy(blocks[i].start, at, blocks[i].length);
        }
        *link = entry->older;
        entry->older = newest_entry;
        newest_entry = entry;
    }
    unlock(&cache_lock);
    return entry != NULL;
}

/* With no room, the stage is computed again next time. */
static void cache_remember(halide_rt_entry *owner, const struct hl_bytes *blocks, size_t count) {
    uint64_t size = sizeof(struct Entry);
    for (size_t i = 0; i < count; i++) size += sizeof(size_t) + (uint64_t)blocks[i].length;
    lock(&cache_lock);
    struct Entry *entry = size <= cache_bytes && size == (size_t)size ? malloc((size_t)size) : NULL;
    if (entry) {
        *entry = (struct Entry){newest_entry, owner, count, (size_t)size};
        unsigned char *at = entry->data;
        for (size_t i = 0; i < count; at += blocks[i++].length) {
            memcpy(at, &blocks[i].length, sizeof(size_t));
            at += sizeof(size_t);
            if (blocks[i].length > 0) memcpy(at, blocks[i].start, blocks[i].length);
        }
        newest_entry = entry;
        trim_cache(cache_bytes);
    }
    unlock(&cache_lock);
}
