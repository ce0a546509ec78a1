/* Chooses the provider that runs a model, and opens devices. */
#ifndef SESSION_PROVIDERS_H
#define SESSION_PROVIDERS_H

#include "session/model.h"

/* Loads a model that has its providers. After a failure it may be called again, with others. */
typedef sard_status provider_loader(sard_model *model, void *user, sard_error *error);

/* Gives the model the first provider of the options' list on which `load` succeeds. Only a failure
 * of a GPU leads on to the next, with a warning. No provider after the chosen one is opened. */
sard_status providers_choose(const sard_options *options, sard_model *model, provider_loader *load,
                             void *user, sard_error *error);

/* The device of a provider that is named; NULL for the CPU. */
sard_status providers_open_device(provider_choice choice, int number, const device **result,
                                  sard_error *error);

/* Whether `auto` could take it. The description names device 0, or says what is missing. */
bool provider_is_available(provider_choice choice, sard_error *description);

/* Loads the libraries that an available provider can use, and adds them to its description. */
void provider_describe_libraries(provider_choice choice, sard_error *description);

#endif
