#ifndef CLI_TOOL_H
#define CLI_TOOL_H

/* Runs a command line, once in a process, and gives the exit code. */
int tool_main(int argc, char **argv);

#endif
