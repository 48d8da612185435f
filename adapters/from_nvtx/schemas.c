#include "schemas.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SCHEMAS = 1024, MAX_FIELDS = 64 /* as many as a span has arguments */ };

enum form { FORM_NONE, FORM_NUMBER, FORM_CHARS, FORM_WIDE_CHARS, FORM_POINTER, FORM_REGISTERED };

struct type {
    enum form form;
    enum number_kind kind;
    size_t bytes; /* and its alignment. 0 if it is not known */
};

struct field {
    struct type type;
    size_t offset, count;
    bool is_message;
    char name[64];
};

/* The symbol's owner is its domain, and its text the id. A library that is loaded in another's
 * place may use an id for another layout, and a reader may still be in the earlier one. */
struct schema {
    struct symbol symbol;
    _Atomic(const struct symbol *) layout;
};

DEFINE_SYMBOLS(schemas, struct schema, MAX_SCHEMAS, NULL);

/* The text of each is its fields. */
DEFINE_SYMBOLS(layouts, struct symbol, MAX_SCHEMAS, NULL);

#define TYPE(name) [NVTX_PAYLOAD_ENTRY_TYPE_##name]
#define SIGNED(bytes)                     \
    {                                     \
        FORM_NUMBER, NUMBER_SIGNED, bytes \
    }
#define UNSIGNED(bytes)                     \
    {                                       \
        FORM_NUMBER, NUMBER_UNSIGNED, bytes \
    }
#define REAL(bytes)                     \
    {                                   \
        FORM_NUMBER, NUMBER_REAL, bytes \
    }

static struct type type_numbered(uint64_t number)
{
    // clang-format off
    static const struct type types[] = {
        TYPE(CHAR) = SIGNED(1),     TYPE(UCHAR) = UNSIGNED(1),
        TYPE(SHORT) = SIGNED(2),    TYPE(USHORT) = UNSIGNED(2),
        TYPE(INT) = SIGNED(4),      TYPE(UINT) = UNSIGNED(4),
        TYPE(LONG) = SIGNED(8),     TYPE(ULONG) = UNSIGNED(8),
        TYPE(LONGLONG) = SIGNED(8), TYPE(ULONGLONG) = UNSIGNED(8),
        TYPE(INT8) = SIGNED(1),     TYPE(UINT8) = UNSIGNED(1),
        TYPE(INT16) = SIGNED(2),    TYPE(UINT16) = UNSIGNED(2),
        TYPE(INT32) = SIGNED(4),    TYPE(UINT32) = UNSIGNED(4),
        TYPE(INT64) = SIGNED(8),    TYPE(UINT64) = UNSIGNED(8),
        TYPE(SIZE) = UNSIGNED(8),   TYPE(ADDRESS) = UNSIGNED(8),
        TYPE(BYTE) = UNSIGNED(1),   TYPE(CATEGORY) = UNSIGNED(4),
        TYPE(FLOAT) = REAL(4),      TYPE(DOUBLE) = REAL(8),
        TYPE(FLOAT32) = REAL(4),    TYPE(FLOAT64) = REAL(8),
        TYPE(FLOAT16) = {.bytes = 2},
        TYPE(COLOR_ARGB) = {.bytes = 4},
        TYPE(CSTRING) = {.form = FORM_CHARS, .bytes = 1},
        TYPE(CSTRING_UTF8) = {.form = FORM_CHARS, .bytes = 1},
        TYPE(CSTRING_UTF32) = {.form = FORM_WIDE_CHARS, .bytes = 4},
        TYPE(NVTX_REGISTERED_STRING_HANDLE) = {.form = FORM_REGISTERED, .bytes = 8},
    };
    // clang-format on
    return number < sizeof types / sizeof *types ? types[number] : (struct type){0};
}

/* Returns how many fields it has: 0 if it is not registered. */
static size_t fields_of(const struct domain *domain, uint64_t id, const struct field **fields)
{
    const struct schema *schema = symbols_find(&schemas, domain, &id, sizeof id);
    const struct symbol *layout = schema ? schema->layout : NULL;
    *fields = layout ? (const void *)layout->text : NULL;
    return layout ? layout->size / sizeof **fields : 0;
}

/* How much room an entry takes, and how to read it if we can. */
static void describe(struct field *field, const nvtxPayloadSchemaEntry_t *entry)
{
    const uint64_t relative =
        NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE | NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE;
    struct type type = type_numbered(entry->type);
    uint64_t array = NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_TYPE(entry->flags) |
                     (entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX);
    uint64_t length = entry->arrayOrUnionDetail;
    bool is_string = type.form == FORM_CHARS || type.form == FORM_WIDE_CHARS;
    bool is_fixed = length && length <= UINT32_MAX &&
                    (array == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE || (is_string && !array));
    bool is_pointer = entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_POINTER;
    bool is_terminated =
        !length && (!array || array == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED);

    field->count = 1;
    if (entry->flags & relative) {
        type = (struct type){0};
    } else if (is_pointer || (is_string && !length && !array)) {
        type.form = type.form == FORM_CHARS && is_terminated ? FORM_POINTER : FORM_NONE;
        type.bytes = sizeof(void *);
    } else if (is_fixed) {
        field->count = length;
        type.form = is_string ? type.form : FORM_NONE;
    } else if (array) {
        type.form = FORM_NONE;
        type.bytes = 0;
    }
    field->type.form = entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_HIDE ? FORM_NONE : type.form;
    field->type.kind = type.kind;
    field->type.bytes = type.bytes;
    field->is_message = entry->flags & NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE;
    if (entry->name)
        memcpy(field->name, entry->name, text_size(entry->name, sizeof field->name - 1));
}

/* Python's nvtx gives each member a schema of its own, with that one value in it. */
static bool unwrap(struct field *field, const struct domain *domain,
                   const nvtxPayloadSchemaEntry_t *entry)
{
    const struct field *inner;
    if (entry->flags || fields_of(domain, entry->type, &inner) != 1 || inner->offset)
        return false;
    memcpy(&field->type, &inner->type, sizeof field->type);
    field->count = inner->count;
    return true;
}

/* An entry with no offset follows the one before, so it is lost if that one's size is unknown. */
static size_t lay_out(struct field *fields, const struct domain *domain,
                      const nvtxPayloadSchemaAttr_t *attributes)
{
    bool is_counted = attributes->fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES;
    bool is_packed = attributes->fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT;
    size_t packing = is_packed ? attributes->packAlign : 0, count = 0, end = 0;
    bool is_end_known = true;
    for (size_t i = 0; count < MAX_FIELDS && (!is_counted || i < attributes->numEntries); i++) {
        const nvtxPayloadSchemaEntry_t *entry = &attributes->entries[i];
        if (entry->type == NVTX_PAYLOAD_ENTRY_TYPE_INVALID)
            break;
        struct field *field = memset(&fields[count], 0, sizeof *field);
        describe(field, entry);
        bool is_nested = unwrap(field, domain, entry);
        size_t bytes = field->type.bytes, align = packing && packing < bytes ? packing : bytes;
        bool is_placed = bytes && (entry->offset || is_end_known);
        is_end_known = is_placed && !is_nested;
        if (!is_placed)
            continue;
        field->offset = entry->offset ? entry->offset : (end + align - 1) / align * align;
        end = field->offset + field->count * bytes;
        count += field->type.form != FORM_NONE;
    }
    return count;
}

uint64_t schema_register(nvtxDomainHandle_t domain, const nvtxPayloadSchemaAttr_t *attributes)
{
    static _Atomic uint64_t next_id = NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START;
    if (!attributes || !attributes->entries)
        return 0;
    bool has_id =
        attributes->fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID && attributes->schemaId;
    uint64_t id = has_id ? attributes->schemaId : next_id++;
    struct schema *schema = symbols_get(&schemas, domain_of(domain), &id, sizeof id);
    struct field *fields = schema ? malloc(MAX_FIELDS * sizeof *fields) : NULL;
    if (fields) {
        size_t count = attributes->type == NVTX_PAYLOAD_SCHEMA_TYPE_STATIC
                           ? lay_out(fields, domain_of(domain), attributes)
                           : 0;
        schema->layout = symbols_get(&layouts, NULL, fields, count * sizeof *fields);
    }
    free(fields);
    return id;
}

static const char *text_at(const struct field *field, const char *data, struct narrow *room)
{
    void *pointer;
    if (field->type.form == FORM_CHARS) {
        size_t size =
            strnlen(data, field->count < SYMBOL_MAX_BYTES ? field->count : SYMBOL_MAX_BYTES);
        *(char *)mempcpy(room->text, data, size) = '\0';
        return room->text;
    }
    if (field->type.form == FORM_WIDE_CHARS) {
        wchar_t aligned[SYMBOL_MAX_BYTES];
        size_t count = field->count < SYMBOL_MAX_BYTES ? field->count : SYMBOL_MAX_BYTES;
        return narrow(room, memcpy(aligned, data, count * sizeof *aligned), count);
    }
    memcpy(&pointer, data, sizeof pointer);
    if (field->type.form == FORM_REGISTERED)
        return registered_text(pointer);
    return pointer ? pointer : "";
}

void payload_read(const struct domain *domain, const nvtxPayloadData_t *payload,
                  void (*visit)(const struct value *value, void *context), void *context)
{
    struct field bare = {.type = type_numbered(payload->schemaId), .count = 1};
    const struct field *fields = &bare;
    size_t count = bare.type.form == FORM_NUMBER || bare.type.form == FORM_CHARS;
    if (bare.type.form == FORM_CHARS)
        bare.count = payload->size;
    if (!count && !(count = fields_of(domain, payload->schemaId, &fields)))
        return;
    for (const struct field *field = fields; payload->payload && field < fields + count; field++) {
        if (field->offset > payload->size ||
            field->count * field->type.bytes > payload->size - field->offset)
            continue;
        const char *data = (const char *)payload->payload + field->offset;
        struct narrow room;
        struct value value = {.name = field->name[0] ? field->name : NULL,
                              .is_alone = count == 1,
                              .is_message = field->is_message};
        if (field->type.form == FORM_NUMBER)
            value.number = number_read(field->type.kind, field->type.bytes, data);
        else
            value.text = text_at(field, data, &room);
        visit(&value, context);
    }
}

static void add_value(const struct value *value, void *span)
{
    if (value->is_message)
        return;
    opscope_name key = label_key(value->name ? value->name : "payload");
    if (value->text)
        opscope_arg_string(*(opscope_span *)span, key, value->text);
    else
        number_add(*(opscope_span *)span, key, value->number);
}

void payloads_add(opscope_span span, const struct domain *domain, const nvtxPayloadData_t *payloads,
                  size_t count)
{
    for (size_t i = 0; span.opaque[0] && payloads && i < count; i++)
        payload_read(domain, &payloads[i], add_value, &span);
}
