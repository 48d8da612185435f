#include "line_table.h"

#include <stdatomic.h>
#include <stdlib.h>

/* The numbers are those of DWARF 5, sections 7.5.6 and 7.22. */
enum {
    OP_EXTENDED = 0,
    OP_COPY = 1,
    OP_ADVANCE_PC = 2,
    OP_ADVANCE_LINE = 3,
    OP_SET_FILE = 4,
    OP_CONST_ADD_PC = 8,
    OP_FIXED_ADVANCE_PC = 9,
    EXTENDED_END_SEQUENCE = 1,
    EXTENDED_SET_ADDRESS = 2,
    CONTENT_PATH = 1,
    FORM_DATA2 = 0x05,
    FORM_DATA4 = 0x06,
    FORM_DATA8 = 0x07,
    FORM_STRING = 0x08,
    FORM_BLOCK = 0x09,
    FORM_DATA1 = 0x0b,
    FORM_STRP = 0x0e,
    FORM_UDATA = 0x0f,
    FORM_DATA16 = 0x1e,
    FORM_LINE_STRP = 0x1f,
};

/* One source file's part of the table. */
struct unit {
    uint64_t version;
    size_t offset_bytes;
    uint64_t instruction_bytes;
    int64_t line_base;
    uint64_t line_range;
    struct bytes operand_counts; /* of the standard opcodes, from 1 */
    struct bytes folders_and_files;
    struct bytes program;
};

struct row {
    uint64_t address;
    uint64_t file;
    uint64_t line;
    bool ends_sequence;
};

struct extent {
    uint64_t low;
    uint64_t high;
};

/* The addresses that each unit of a file covers. It is never freed. */
struct index {
    struct index *next;
    uint64_t identity;
    size_t count;
    struct extent units[];
};

static struct index *_Atomic indexes;

/* ---- Taking from the front. Past the end there are zeros. ---- */

static struct bytes take(struct bytes *from, uint64_t size)
{
    struct bytes taken = {from->data, size < from->size ? size : from->size};
    *from = (struct bytes){from->data + taken.size, from->size - taken.size};
    return taken;
}

static uint64_t take_fixed(struct bytes *from, size_t size)
{
    struct bytes taken = take(from, size);
    uint64_t value = 0;
    while (taken.size--)
        value = value << 8 | taken.data[taken.size];
    return value;
}

static uint64_t take_leb128(struct bytes *from, bool is_signed)
{
    uint64_t value = 0, byte = 0x80;
    unsigned shift = 0;
    for (; byte & 0x80 && shift < 64; shift += 7) {
        byte = take_fixed(from, 1);
        value |= (byte & 0x7f) << shift;
    }
    return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static uint64_t take_number(struct bytes *from)
{
    return take_leb128(from, false);
}

static const char *take_string(struct bytes *from)
{
    const char *string = string_at(*from, 0);
    while (take_fixed(from, 1)) {
    }
    return string ? string : "";
}

/* A unit that cannot be understood has no program. */
static struct unit take_unit(struct bytes *table)
{
    struct unit unit = {.offset_bytes = 4};
    uint64_t size = take_fixed(table, 4);
    if (size == UINT32_MAX)
        size = take_fixed(table, unit.offset_bytes = 8);
    if (!size) /* or a run of zeros would be a unit for every four */
        take(table, table->size);
    unit.program = take(table, size);
    unit.version = take_fixed(&unit.program, 2);
    take(&unit.program, unit.version >= 5 ? 2 : 0); /* the sizes of an address and a segment */
    struct bytes header = take(&unit.program, take_fixed(&unit.program, unit.offset_bytes));
    unit.instruction_bytes = take_fixed(&header, 1);
    take(&header, unit.version >= 4 ? 2 : 1); /* operations an instruction, and is_stmt */
    uint64_t line_base = take_fixed(&header, 1);
    unit.line_base = (int64_t)line_base - (line_base & 0x80 ? 0x100 : 0);
    unit.line_range = take_fixed(&header, 1);
    unit.operand_counts = take(&header, take_fixed(&header, 1) - 1);
    unit.folders_and_files = header;
    if (unit.version < 2 || unit.version > 5 || !unit.line_range || !header.size)
        unit.program.size = 0;
    return unit;
}

/* ---- A unit's program ---- */

/* Each returns whether the opcode makes a row. */

static bool run_extended(struct unit *unit, struct row *row)
{
    struct bytes operands = take(&unit->program, take_number(&unit->program));
    uint64_t opcode = take_fixed(&operands, 1);
    if (opcode == EXTENDED_SET_ADDRESS)
        row->address = take_fixed(&operands, sizeof row->address);
    return row->ends_sequence = opcode == EXTENDED_END_SEQUENCE;
}

static bool run_opcode(struct unit *unit, struct row *row)
{
    struct bytes *program = &unit->program;
    uint64_t opcode = take_fixed(program, 1), first_special = unit->operand_counts.size + 1;
    if (opcode >= first_special) {
        row->address += (opcode - first_special) / unit->line_range * unit->instruction_bytes;
        row->line += (uint64_t)unit->line_base + (opcode - first_special) % unit->line_range;
        return true;
    }
    switch (opcode) {
    case OP_EXTENDED:
        return run_extended(unit, row);
    case OP_ADVANCE_PC:
        row->address += take_number(program) * unit->instruction_bytes;
        break;
    case OP_ADVANCE_LINE:
        row->line += take_leb128(program, true);
        break;
    case OP_SET_FILE:
        row->file = take_number(program);
        break;
    case OP_CONST_ADD_PC:
        row->address += (UINT8_MAX - first_special) / unit->line_range * unit->instruction_bytes;
        break;
    case OP_FIXED_ADVANCE_PC:
        row->address += take_fixed(program, 2);
        break;
    default:
        for (uint8_t left = unit->operand_counts.data[opcode - 1]; left; left--)
            take_number(program);
    }
    return opcode == OP_COPY;
}

/* Returns what the unit covers. `found` gets the row for `address`, if there is one. */
static struct extent run_program(struct unit unit, uint64_t address, struct row *found)
{
    struct extent extent = {UINT64_MAX, 0};
    struct row row = {.file = 1, .line = 1}, before = {.ends_sequence = true};
    bool is_discarded = false; /* the linker moves the code that it drops to 0 or to the top */
    while (unit.program.size) {
        if (!run_opcode(&unit, &row))
            continue;
        if (before.ends_sequence) {
            is_discarded = row.address == 0 || row.address > INT64_MAX;
        } else if (!is_discarded) {
            extent.low = before.address < extent.low ? before.address : extent.low;
            extent.high = row.address > extent.high ? row.address : extent.high;
            if (before.address <= address && address < row.address)
                *found = before;
        }
        before = row;
        if (row.ends_sequence)
            row = (struct row){.file = 1, .line = 1};
    }
    return extent;
}

/* ---- A unit's files ---- */

/* Returns it if it is a string. */
static const char *take_field(const struct elf_file *file, const struct unit *unit,
                              struct bytes *from, uint64_t form)
{
    static const uint8_t sizes[] = {
        [FORM_DATA1] = 1, [FORM_DATA2] = 2, [FORM_DATA4] = 4, [FORM_DATA8] = 8, [FORM_DATA16] = 16};
    if (form == FORM_STRING)
        return take_string(from);
    if (form == FORM_STRP || form == FORM_LINE_STRP)
        return string_at(elf_section(file, form == FORM_STRP ? ".debug_str" : ".debug_line_str"),
                         take_fixed(from, unit->offset_bytes));
    if (form == FORM_UDATA)
        take_number(from);
    else if (form == FORM_BLOCK)
        take(from, take_number(from));
    else
        take(from, form < sizeof sizes && sizes[form] ? sizes[form] : from->size);
    return NULL;
}

/* DWARF 5's list of folders or of files. Returns the path of the entry `wanted`. */
static const char *take_list(const struct elf_file *file, const struct unit *unit,
                             struct bytes *from, uint64_t wanted)
{
    uint64_t field_count = take_fixed(from, 1);
    struct bytes layout = *from;
    for (uint64_t i = 0; i < 2 * field_count; i++)
        take_number(from);
    uint64_t count = take_number(from);
    for (uint64_t entry = 0; entry < count && field_count && from->size; entry++) {
        struct bytes fields = layout;
        for (uint64_t i = 0; i < field_count; i++) {
            uint64_t content = take_number(&fields);
            const char *text = take_field(file, unit, from, take_number(&fields));
            if (entry == wanted && content == CONTENT_PATH)
                return text;
        }
    }
    return NULL;
}

static const char *file_numbered(const struct elf_file *file, const struct unit *unit,
                                 uint64_t number)
{
    struct bytes lists = unit->folders_and_files;
    if (unit->version >= 5) {
        take_list(file, unit, &lists, UINT64_MAX);
        return take_list(file, unit, &lists, number);
    }
    while (take_string(&lists)[0]) {
    }
    for (const char *path; (path = take_string(&lists))[0];) {
        if (--number == 0)
            return path;
        for (int i = 0; i < 3; i++) /* its folder, time and size */
            take_number(&lists);
    }
    return NULL;
}

/* ---- The search ---- */

static const struct index *index_of(const struct elf_file *file, struct bytes table)
{
    for (const struct index *index = indexes; index; index = index->next)
        if (index->identity == file->identity)
            return index;
    size_t count = 0;
    for (struct bytes rest = table; rest.size; count++)
        take_unit(&rest);
    struct index *index = malloc(sizeof *index + count * sizeof *index->units);
    if (!index)
        return NULL;
    *index = (struct index){indexes, file->identity, count};
    for (size_t i = 0; i < count; i++)
        index->units[i] = run_program(take_unit(&table), 0, &(struct row){0});
    while (!atomic_compare_exchange_weak(&indexes, &index->next, index)) {
    }
    return index;
}

struct source_line line_table_find(const struct elf_file *file, uint64_t address)
{
    struct bytes table = elf_section(file, ".debug_line");
    const struct index *index = table.size ? index_of(file, table) : NULL;
    for (size_t i = 0; index && i < index->count; i++) {
        struct unit unit = take_unit(&table);
        struct row row = {0};
        if (index->units[i].low <= address && address < index->units[i].high)
            run_program(unit, address, &row);
        if (row.line)
            return (struct source_line){file_numbered(file, &unit, row.file), row.line};
    }
    return (struct source_line){0};
}
