/* The folder that holds this command's bin/, and so its lib/, include/ and share/. */
#pragma once

#include "base/file.h"

/* "" if the command cannot find itself. */
const char *install_prefix(void);

/* Finds a program as a shell would. False leaves errno. */
bool find_program(const char *name, char path[PATH_MAX]);
