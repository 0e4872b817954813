/* Each command fills `report`, which is its JSON, and prints for people unless o->json is set. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "options.h"

exit_code command_help(const options *o, json_t *report);
exit_code command_info(const options *o, json_t *report);
exit_code command_inspect(const options *o, json_t *report);
exit_code command_run(const options *o, json_t *report);

#endif
