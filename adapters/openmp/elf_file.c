#include "elf_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Empty unless all of it is there. */
static struct bytes part_of(struct bytes whole, uint64_t offset, uint64_t size)
{
    if (offset > whole.size || size > whole.size - offset)
        return (struct bytes){whole.data, 0};
    return (struct bytes){whole.data + offset, size};
}

/* By copying, as the file may align nothing. */
static bool read_entry(struct bytes table, size_t index, void *entry, size_t size)
{
    struct bytes part = part_of(table, index * size, size);
    if (part.size)
        memcpy(entry, part.data, size);
    return part.size;
}

const char *string_at(struct bytes table, uint64_t offset)
{
    bool is_whole = offset < table.size && memchr(table.data + offset, 0, table.size - offset);
    return is_whole ? (const char *)table.data + offset : NULL;
}

static bool has_at(const struct elf_file *file, uint64_t offset, const void *loaded, size_t size)
{
    struct bytes part = part_of(file->whole, offset, size);
    return part.size == size && memcmp(part.data, loaded, size) == 0;
}

static bool is_in_memory(const struct object *object, const ElfW(Phdr) * part)
{
    for (const ElfW(Phdr) *at = object->segments; at < object->segments + object->segment_count;
         at++)
        if (at->p_type == PT_LOAD && at->p_flags & PF_R && part->p_filesz <= at->p_filesz &&
            part->p_vaddr - at->p_vaddr <= at->p_filesz - part->p_filesz)
            return true;
    return false;
}

/* The notes hold the build id. */
static bool is_what_was_loaded(const struct elf_file *file, const ElfW(Ehdr) * header,
                               const struct object *object)
{
    const ElfW(Phdr) *first = object->segments, *end = first + object->segment_count;
    for (const ElfW(Phdr) *at = first; at < end; at++)
        if (at->p_type == PT_NOTE && is_in_memory(object, at) &&
            !has_at(file, at->p_offset, (const void *)(object->bias + at->p_vaddr), at->p_filesz))
            return false;
    return has_at(file, header->e_phoff, first, object->segment_count * sizeof *first);
}

bool elf_open(struct elf_file *file, const struct object *object)
{
    struct stat status;
    int fd = open(object->path[0] ? object->path : "/proc/self/exe",
                  O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return false;
    void *data = fstat(fd, &status) == 0 && S_ISREG(status.st_mode)
                     ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                     : MAP_FAILED;
    close(fd);
    if (data == MAP_FAILED)
        return false;
    uint64_t changed_ns = (uint64_t)status.st_ctim.tv_sec * 1000000000 + status.st_ctim.tv_nsec;
    *file = (struct elf_file){{data, (size_t)status.st_size},
                              .identity = status.st_ino * 0x9e3779b97f4a7c15 + changed_ns};
    ElfW(Ehdr) header;
    if (!read_entry(file->whole, 0, &header, sizeof header) ||
        !is_what_was_loaded(file, &header, object)) {
        elf_close(file);
        return false;
    }
    file->section_headers =
        part_of(file->whole, header.e_shoff, header.e_shnum * sizeof(ElfW(Shdr)));
    file->section_names = header.e_shstrndx;
    return true;
}

void elf_close(struct elf_file *file)
{
    munmap((void *)file->whole.data, file->whole.size);
}

static struct bytes section_numbered(const struct elf_file *file, size_t index)
{
    ElfW(Shdr) section;
    if (!read_entry(file->section_headers, index, &section, sizeof section) ||
        section.sh_type == SHT_NOBITS || section.sh_flags & SHF_COMPRESSED)
        return part_of(file->whole, 0, 0);
    return part_of(file->whole, section.sh_offset, section.sh_size);
}

struct bytes elf_section(const struct elf_file *file, const char *name)
{
    struct bytes names = section_numbered(file, file->section_names);
    ElfW(Shdr) section;
    for (size_t i = 0; read_entry(file->section_headers, i, &section, sizeof section); i++) {
        const char *its_name = string_at(names, section.sh_name);
        if (its_name && strcmp(its_name, name) == 0)
            return section_numbered(file, i);
    }
    return part_of(file->whole, 0, 0);
}

static const char *function_in(struct bytes symbols, struct bytes names, uint64_t address)
{
    ElfW(Sym) symbol;
    for (size_t i = 0; read_entry(symbols, i, &symbol, sizeof symbol); i++)
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
            address - symbol.st_value < symbol.st_size)
            return string_at(names, symbol.st_name);
    return NULL;
}

const char *elf_function_at(const struct elf_file *file, uint64_t address)
{
    const char *name =
        function_in(elf_section(file, ".symtab"), elf_section(file, ".strtab"), address);
    return name ? name
                : function_in(elf_section(file, ".dynsym"), elf_section(file, ".dynstr"), address);
}
