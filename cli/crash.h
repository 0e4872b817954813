/* LASzip overflows the stack on some damaged points. The tool then at least names the file. */
#ifndef CLI_CRASH_H
#define CLI_CRASH_H

/* Until it is called with NULL, a crash of this thread ends the process as a bad input does. */
void blame_crash_on(const char *path);

#endif
