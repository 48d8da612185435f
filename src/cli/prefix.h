/* The folder that holds this command's bin/, and so its lib/, include/ and share/. */
#pragma once

#include "base/file.h"

/* "" if the command cannot find itself. */
const char *install_prefix(void);

/* Finds a program as a shell would. False leaves errno. */
bool find_program(const char *name, char path[PATH_MAX]);

/* Whether it is an ELF file with this text near its start, where linkers put the names of the
 * libraries and the symbols that it needs. */
bool program_mentions(const char *program, const char *text);
