/* Files in $TMPDIR that have no name, and so are gone however the process ends. */
#pragma once

#include "base/error.h"

/* Open to read and write. -1 leaves errno. */
int temporary_file_open(void);

/* Says that one could not be made or written, and what to do. `cause` is an errno value. */
bool temporary_file_error(struct error *error, int cause);
