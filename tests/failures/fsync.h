/* Waiting for the disk would be nearly all the time of a sweep that saves files. */
#ifndef VOXCONV_TESTS_FSYNC_H
#define VOXCONV_TESTS_FSYNC_H

/* This thread's fsync() does nothing until the scope unwinds. */
void skip_fsync(void);

#endif
