/* The file of a loaded object, for what the loader leaves out: static functions, and lines.
 * Nothing in it is trusted. libdw would do this too, but it would bring five libraries into the
 * host, in versions that the host did not choose. */
#pragma once

#include <stdint.h>

#include "objects.h"

struct bytes {
    const uint8_t *data;
    size_t size;
};

struct elf_file {
    struct bytes whole;
    struct bytes section_headers;
    size_t section_names; /* the number of that section */
    uint64_t identity;    /* differs between files, and between versions of one */
};

/* False if it cannot be read, or has been replaced since it was loaded. */
bool elf_open(struct elf_file *file, const struct object *object);
void elf_close(struct elf_file *file);

/* Empty if there is none, or it is compressed. */
struct bytes elf_section(const struct elf_file *file, const char *name);

/* Each is NULL if there is none. */
const char *elf_function_at(const struct elf_file *file, uint64_t address);
const char *string_at(struct bytes table, uint64_t offset);
