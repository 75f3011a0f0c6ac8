// Gets the module into every Node that a command starts.
#pragma once

#include "collector/runtimes/adapter.h"

char **node_prepare_launch(struct host *host, char **environment);
