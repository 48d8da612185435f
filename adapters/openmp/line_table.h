/* Source lines, from the .debug_line of DWARF 2 to 5. */
#pragma once

#include "elf_file.h"

struct source_line {
    const char *file; /* within the ELF file; NULL if the line is not known */
    uint64_t number;
};

/* The first search of a file reads its whole table, and later ones a unit or a few. */
struct source_line line_table_find(const struct elf_file *file, uint64_t address);
