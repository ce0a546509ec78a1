/* `sard pull` belongs to the Python package, whose own `sard` command does not pass it on to this
 * program. Here it is only listed, and says where to find it. */
#include "arguments.h"
#include "base/error.h"

static sard_status run(const arguments *given, sard_error *error) {
    (void)given;
    return fail(error, SARD_UNSUPPORTED,
                "this command is in Sard's Python package. Install that with pip install '.[hub]' "
                "in a checkout, and run its sard, or python -m sard pull");
}

static const flag flags[] = {
    {.name = "--revision",
     .placeholder = "REVISION",
     .help = "A branch, a tag or a commit, in place of main"},
    {.name = "--list", .help = "List the models, and fetch none"},
    {0},
};

const command command_pull = {
    .name = "pull",
    .summary = "Fetch a model from Hugging Face (in the Python package)",
    .usage = "OWNER/NAME [FILE] [--revision REVISION] [--list]",
    .details = "It fetches an ONNX model and its data, and prints the model's path. It works in\n"
               "the sard command that the Python package installs, and as python -m sard pull.\n",
    .example = "sard pull Xenova/all-MiniLM-L6-v2",
    .flags = flags,
    .operands = {"OWNER/NAME"},
    .repeats_last_operand = true,
    .run = run,
};
