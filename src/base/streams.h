/* The standard descriptors, for programs that may be started without them. */
#pragma once

/* Opens /dev/null on whichever of 0, 1 and 2 is closed. Otherwise the next file or socket would get
 * that number, and every message meant for it. */
void streams_open_standard(void);
